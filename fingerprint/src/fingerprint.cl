/* The device's version of `HashKey::fingerprint`. One work-group takes one block. BLOCK and GROUP come as options. */

ulong products(uint4 words) { return (ulong)words.x * words.y + (ulong)words.z * words.w; }

ulong4 lanes(uint4 words, global const uint4 *key) {
    return (ulong4)(products(words + key[0]), products(words + key[1]), products(words + key[2]),
                    products(words + key[3]));
}

kernel void clreplay_fingerprint(global const uchar *bytes, ulong offset, global const uint4 *key,
                                 global ulong4 *results, ulong first_result, ulong salt) {
    local ulong4 sums[GROUP];
    const uint item = get_local_id(0);
    global const uchar *block = bytes + offset + (ulong)get_group_id(0) * BLOCK;
    ulong4 sum = 0;
    if ((size_t)block % 16 == 0) {
        for (uint at = 0; at < BLOCK / 16; at += GROUP)
            sum += lanes(((global const uint4 *)block)[at + item], key + at + item);
    } else {
        for (uint at = 0; at < BLOCK / 16; at += GROUP)
            sum += lanes(as_uint4(vload16(at + item, block)), key + at + item);
    }
    sums[item] = sum;
    for (uint step = GROUP / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < step) sums[item] += sums[item + step];
    }
    if (item == 0) results[first_result + get_group_id(0)] = sums[0] + salt;
}

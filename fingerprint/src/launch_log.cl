/* The device's version of `whole_fingerprint`. It adds the two halves to a slot of the log. */

kernel void clreplay_log_fingerprint(global const uint *words, ulong first, ulong count, global uint *log, ulong slot) {
    local uint sums[2];
    if (get_local_id(0) == 0) sums[0] = sums[1] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint low = 0, high = 0;
    for (ulong at = get_global_id(0); at < count; at += get_global_size(0)) {
        ulong mixed = (at << 32 | words[first + at]) * FIRST_FACTOR;
        mixed = (mixed ^ mixed >> 32) * SECOND_FACTOR;
        mixed ^= mixed >> 32;
        low += (uint)mixed;
        high += (uint)(mixed >> 32);
    }
    atomic_add(&sums[0], low);
    atomic_add(&sums[1], high);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        atomic_add(&log[2 * slot], sums[0]);
        atomic_add(&log[2 * slot + 1], sums[1]);
    }
}

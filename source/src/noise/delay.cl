// Holds up each work-group for a time of its own, so that groups which run together reach atomic functions in another
// order. `run.z` is 0 for no delay, and `run.w` is random.
//
// It always gives false. A compiler cannot know that, and so keeps the loop, which it may drop even if it is volatile.

bool clreplay_delay(uint4 run) {
    if (run.z == 0) return false;
    size_t groups = get_num_groups(0) * get_num_groups(1) * get_num_groups(2);
    size_t items = get_global_size(0) * get_global_size(1) * get_global_size(2);
    uint group = get_group_id(0) + get_num_groups(0) * (get_group_id(1) + get_num_groups(1) * get_group_id(2));
    uint hash = (group ^ run.w) * 0x9E3779B9u;
    hash = (hash ^ hash >> 15) * 0x85EBCA6Bu;
    // The longest delay varies from run to run, since no one length suits every kernel. Large launches get short ones.
    uint longest = min((ulong)(0x20000 >> run.w % 3 * 3), 0x100000000ul / (items + 32 * groups));
    uint state = hash | 1;
    for (uint left = mul_hi(hash, longest); left; left--) state = (state ^ state >> 15) * 0x85EBCA6Bu;
    return state == 0;
}

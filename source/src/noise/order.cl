// The ids that a work-item takes in place of its own, so that work-items reach atomic functions in another order.
// `run.z` is 0 for no change, 1 for the reverse, or else a prime. generated_functions.rs fills in IN_GROUPS and MOVES_ITEMS.

size_t clreplay_permuted(size_t index, size_t count, uint4 run) {
    if (run.z == 0 || count >= run.z && run.z > 1) return index;
    return run.z == 1 ? count - 1 - index : ((ulong)index * run.z + run.w) % count;
}

size_t clreplay_get_local_id(uint dimension, uint4 run) {
    size_t id = get_local_id(dimension);
    return MOVES_ITEMS ? clreplay_permuted(id, get_local_size(dimension), run) : id;
}

// A last work-group that is smaller than the others cannot stand in for one.
size_t clreplay_get_group_id(uint dimension, uint4 run) {
    size_t id = get_group_id(dimension), count = get_num_groups(dimension);
    return count * get_local_size(dimension) == get_global_size(dimension) ? clreplay_permuted(id, count, run) : id;
}

size_t clreplay_get_global_id(uint dimension, uint4 run) {
    size_t id = get_global_id(dimension), offset = get_global_offset(dimension);
    if (!IN_GROUPS) return offset + clreplay_permuted(id - offset, get_global_size(dimension), run);
    size_t groups = clreplay_get_group_id(dimension, run) - get_group_id(dimension);
    return id + groups * get_local_size(dimension) + clreplay_get_local_id(dimension, run) - get_local_id(dimension);
}

size_t clreplay_get_local_linear_id(uint4 run) {
    size_t row = clreplay_get_local_id(2, run) * get_local_size(1) + clreplay_get_local_id(1, run);
    return row * get_local_size(0) + clreplay_get_local_id(0, run);
}

size_t clreplay_get_global_linear_id(uint4 run) {
    size_t id = 0;
    for (uint dimension = 3; dimension--;)
        id = id * get_global_size(dimension) + clreplay_get_global_id(dimension, run) - get_global_offset(dimension);
    return id;
}

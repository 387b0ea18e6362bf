// The log that probes write to. log.rs has its layout. Every name has a prefix, since an app's -D can define any other.

// A function that has no probes passes this on, as a null pointer.
enum { clreplay_log };

// The part of the log that belongs to this work-item, or null if it has none.
global void *clreplay_begin(global void *clreplay_all) {
    global uint *clreplay_head = (global uint *)clreplay_all;
    if (!clreplay_head) return 0;
    uint clreplay_index = 0;
    for (int clreplay_axis = 2; clreplay_axis >= 0; clreplay_axis--) {
        size_t clreplay_id = get_global_id(clreplay_axis) - get_global_offset(clreplay_axis);
        clreplay_id -= clreplay_head[2 * clreplay_axis];
        if (clreplay_id >= clreplay_head[2 * clreplay_axis + 1]) return 0;
        clreplay_index = clreplay_index * clreplay_head[2 * clreplay_axis + 1] + clreplay_id;
    }
    global void *clreplay_log = clreplay_head + 8 + clreplay_index * clreplay_head[6];
    CLREPLAY_MACROS
    return clreplay_log;
}

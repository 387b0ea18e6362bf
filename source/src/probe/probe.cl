// The log that probes write to; log.rs reads it. Every name has a prefix, since an app's -D can define any other.

// A function that has no probes passes this on, as a null pointer.
enum { clreplay_log };

// The head of the log: the first work-item that has a part, and how many do along each axis. The last lane of that is
// the number of words in a part.
typedef struct { uint4 clreplay_first, clreplay_size; } clreplay_log_head;

// The head of a part: how many words are used, and how many there are, or none once a step did not fit.
typedef struct { uint clreplay_used, clreplay_words; } clreplay_part_head;

CLREPLAY_FUNCTIONS
#define CLREPLAY_ID(axis) (uint)(get_global_id(axis) - get_global_offset(axis))

// The part of the log that belongs to this work-item, or null if it has none.
global void *clreplay_begin(global void *clreplay_all) {
    global clreplay_log_head *clreplay_head = (global clreplay_log_head *)clreplay_all;
    if (!clreplay_head) return clreplay_all;
    const uint4 clreplay_size = clreplay_head->clreplay_size;
    const uint3 clreplay_id = (uint3)(CLREPLAY_ID(0), CLREPLAY_ID(1), CLREPLAY_ID(2)) - clreplay_head->clreplay_first.xyz;
    if (any(clreplay_id >= clreplay_size.xyz)) return (global void *)clreplay_log;
    const uint clreplay_part = (clreplay_id.z * clreplay_size.y + clreplay_id.y) * clreplay_size.x + clreplay_id.x;
    global void *clreplay_log = (global uint *)++clreplay_head + clreplay_part * clreplay_size.w;
    CLREPLAY_MACROS
    return clreplay_log;
}

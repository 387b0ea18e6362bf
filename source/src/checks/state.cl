// What a checked kernel keeps for each work-item. checked_kernel.rs fills in the capitals.

typedef struct {
    ulong start, size;
    uint is_local;
} clreplay_object;

typedef struct {
    global ulong *log;
    uint item, group, is_in_last_group, sub_group;
    clreplay_object objects[OBJECTS];
    // Where an access goes that is out of bounds. That for global memory is in the log.
    local uint *local_spare;
    private uint *private_spare;
    uint faults;

    // The barriers that fence local memory. Those of the sub-group count from the last of the work-group.
    uint barriers, sub_group_barriers;
    // For each site that may race: how many accesses it has noted, and a hash of the latest one's address and barriers.
    uint counts[LOCAL_SITES], latest[LOCAL_SITES];
    // Whether a store since the last barrier was not noted.
    uint has_dropped_store;
    // Where the value of the latest store is to be noted.
    global uint *stored;

    // The record of the barriers that it reaches: its id plus 1, its work-group, the first barrier, then the number of
    // those that are counted, a hash of them, the first few, and the latest.
    global uint *path;
    uint has_synchronised, waits;
} clreplay_state;

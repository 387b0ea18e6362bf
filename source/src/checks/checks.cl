// The hooks that check accesses and note barriers. log.rs describes the log, and defines the capitals.

#define CLREPLAY_WORDS ((volatile global uint *)run->log)

// A copy of the rare paths at every access would take several times as long to build. PoCL inlines any function that
// asks for an id, so those are kept in the state. With NVIDIA's driver 580, a function that is not inlined finds wrong
// addresses in the state if the kernel also calls async_work_group_copy.
#ifdef __NV_CL_C_VERSION
#define CLREPLAY_RARE
#else
#define CLREPLAY_RARE __attribute__((noinline))
#endif

void clreplay_start(clreplay_state *run) {
    run->item = min(clreplay_item(), (ulong)UINT_MAX - 1);
    run->group = get_group_id(0) + get_num_groups(0) * (get_group_id(1) + get_num_groups(1) * get_group_id(2));
    run->is_in_last_group = run->group + 1 == get_num_groups(0) * get_num_groups(1) * get_num_groups(2);
    run->sub_group = CLREPLAY_SUB_GROUP;
}

// The next record of a list, or 0 if the list is full.
global uint *clreplay_append(clreplay_state *run, uint counter, uint start, uint capacity, uint words) {
    if (CLREPLAY_WORDS[counter] >= capacity) return 0;
    uint at = atomic_inc(CLREPLAY_WORDS + counter);
    return at < capacity ? (global uint *)run->log + start + at * words : 0;
}

// PoCL has no vstore8 for OpenCL C 2.0.
void clreplay_fill(global uint *record, uint8 words) { *(global uint8 *)record = words; }

void clreplay_set(clreplay_state *run, uint slot, ulong start, ulong size, uint is_local) {
    run->objects[slot].start = start;
    run->objects[slot].size = size;
    run->objects[slot].is_local = is_local;
}

// A loop that runs away ends when this is false. Nothing that the work-item does afterwards is reported.
bool clreplay_goes_on(clreplay_state *run) { return run->faults < CLREPLAY_MAX_FAULTS; }

// A record is added only by a work-item that is the lowest so far at its site.
CLREPLAY_RARE void clreplay_fault(clreplay_state *run, uint site, uint detail, long offset, ulong size) {
    if (!clreplay_goes_on(run)) return;
    if (++run->faults == CLREPLAY_MAX_FAULTS && run->path) run->path[0] = 0;
    uint item = run->item;
    volatile global uint *lowest = CLREPLAY_WORDS + CLREPLAY_LOWEST + site;
    if (*lowest >= ~item || atomic_max(lowest, ~item) >= ~item) return;
    global uint *record = clreplay_append(run, CLREPLAY_FAULT_COUNT, CLREPLAY_FAULTS, CLREPLAY_FAULT_CAPACITY, 8);
    if (record) clreplay_fill(record, (uint8)(site, item, detail, 0, as_uint2(offset), as_uint2(size)));
}

// How many bytes of an access lie outside an object, or beyond them.
ulong clreplay_distance(clreplay_object object, ulong at, ulong size) {
    long offset = at - object.start;
    if (object.start == 0 && object.size == 0) return ULONG_MAX;
    return offset < 0 ? -(ulong)offset : offset + size > object.size ? offset + size - object.size : 0;
}

// Of the `count` objects from `first` on, the one that an access is in or nearest to.
clreplay_object clreplay_nearest(clreplay_state *run, uint first, uint count, ulong at, ulong size, uint *member) {
    clreplay_object nearest = run->objects[first];
    *member = 0;
    for (uint other = 1; other < count; other++) {
        if (clreplay_distance(run->objects[first + other], at, size) < clreplay_distance(nearest, at, size)) {
            nearest = run->objects[first + other];
            *member = other;
        }
    }
    return nearest;
}

// Adds an access to local memory to the list of its work-group. The first and the last have lists of their own.
void clreplay_note_local(clreplay_state *run, uint site, uint flags, uint counter, uint member, uint offset, uint size, uint mask) {
    uint key = ~(offset ^ member << 24 ^ run->barriers * 0x9E3779B1u ^ run->sub_group_barriers * 0x85EBCA6Bu);
    if (run->latest[counter] == key || !clreplay_goes_on(run)) return;
    run->latest[counter] = key;
    if (run->counts[counter] == CLREPLAY_MAX_PER_SITE) {
        run->has_dropped_store |= (flags & CLREPLAY_STORES) != 0;
        return;
    }
    run->counts[counter]++;
    uint list = run->group == 0 ? 0 : run->is_in_last_group ? 1 : 2;
    uint capacity = CLREPLAY_WORDS[CLREPLAY_LOCAL_CAPACITY], start = CLREPLAY_WORDS[CLREPLAY_LOCAL_START];
    global uint *record = clreplay_append(run, CLREPLAY_LOCAL_COUNTS + list, start + list * capacity * 8, capacity, 8);
    if (!record) return;
    uint4 what = (uint4)(site << 8 | member, offset << 1 | run->has_dropped_store, size << 16 | mask, 0);
    uint sub_group = run->sub_group << 20 | (run->sub_group_barriers & 0xFFFFF);
    clreplay_fill(record, (uint8)(what, run->item, run->group, run->barriers, sub_group));
    run->stored = record + 3;
}

// Adds a hash of the value to the record of the store that was just noted.
CLREPLAY_RARE void clreplay_note_value(clreplay_state *run, const private uchar *bytes, uint size) {
    if (!run->stored) return;
    uint hash = 0x811C9DC5u;
    for (uint at = 0; at < size; at++) hash = (hash ^ bytes[at]) * 0x01000193u;
    *run->stored = hash ? hash : 1;
    run->stored = 0;
}

// Whether an access may be made where the kernel wants it. A read that is partly inside its object must be, since the
// kernel may use just that part.
CLREPLAY_RARE bool clreplay_allows(clreplay_state *run, uint site, uint flags, uint first, uint count, uint counter, ulong at, uint size, uint mask) {
    ulong skipped = (ulong)size * (31 - clz(mask & -mask)), extent = (ulong)size * (32 - clz(mask)) - skipped;
    uint member;
    clreplay_object object = clreplay_nearest(run, first, count, at + skipped, extent, &member);
    ulong offset = at + skipped - object.start;
    if (flags & CLREPLAY_MAY_RACE) run->stored = 0;
    if (offset <= object.size && extent <= object.size - offset) {
        if ((flags & CLREPLAY_MAY_RACE) && object.is_local && at >= object.start && size <= 0xFFFF)
            clreplay_note_local(run, site, flags, counter, member, at - object.start, size, mask);
        return true;
    }
    if (!(flags & CLREPLAY_IS_BOUNDED)) return true;
    bool is_made = !(flags & CLREPLAY_WRITES) && (offset < object.size || (-offset < extent && object.size));
    clreplay_fault(run, site, member << 8 | (is_made ? CLREPLAY_MADE : CLREPLAY_REDIRECTED), offset, extent);
    return is_made;
}

// The common case, in which there is nothing to note.
bool clreplay_is_plainly_inside(clreplay_state *run, uint flags, uint first, ulong at, ulong extent) {
    ulong offset = at - run->objects[first].start, size = run->objects[first].size;
    return !(flags & CLREPLAY_MAY_RACE) && (offset <= size) & (extent <= size - offset);
}

// Without a generic space, a private address may equal that of an object in another space.
#define CLREPLAY_ACCESS(SPACE, MASK, IS_CHECKED, SPARE) \
    CLREPLAY_OVERLOADED SPACE void *clreplay_access(clreplay_state *run, uint site, uint flags, uint first, uint count, \
                                                    uint counter, const volatile SPACE void *p, uint size, MASK mask) { \
        ulong at = clreplay_address(p), extent = (ulong)size * (32 - clz((uint)mask)); \
        uint low_bits = flags >> CLREPLAY_ALIGNMENT_SHIFT; \
        if ((IS_CHECKED) && (at & low_bits)) { \
            clreplay_fault(run, site, CLREPLAY_MISALIGNED, at & low_bits, low_bits + 1); \
            return (SPACE void *)(SPARE); \
        } \
        if (!(IS_CHECKED) || clreplay_is_plainly_inside(run, flags, first, at, extent)) return (SPACE void *)p; \
        bool is_allowed = clreplay_allows(run, site, flags, first, count, counter, at, size, mask); \
        return is_allowed || extent > CLREPLAY_SPARE_SIZE ? (SPACE void *)p : (SPACE void *)(SPARE); \
    }
CLREPLAY_ACCESS(global, uint, true, (global uint *)run->log + CLREPLAY_SPARE)
CLREPLAY_ACCESS(local, uint, true, run->local_spare)
CLREPLAY_ACCESS(private, uint, flags & CLREPLAY_IS_BOUNDED, run->private_spare)
#ifdef CLREPLAY_READS_CONSTANTS
CLREPLAY_ACCESS(constant, uint, true, clreplay_constant_spare + (CLREPLAY_WORDS[CLREPLAY_SPARE] ? CLREPLAY_SPARE_SIZE / 4 : 0))
#endif
CLREPLAY_ACCESS(, ulong, true, (size_t)clreplay_address((global uint *)run->log + CLREPLAY_SPARE))

// A copy that reads only a little past its object is made, as a vector's load is.
CLREPLAY_RARE size_t clreplay_copy(clreplay_state *run, uint site, uint flags, uint first, uint count, uint counter,
                     ulong at, ulong size, size_t elements, size_t stride) {
    if (elements == 0 || !(flags & CLREPLAY_IS_BOUNDED)) return elements;
    ulong extent = min(min((ulong)elements - 1, (ulong)UINT_MAX) * min((ulong)stride, (ulong)INT_MAX) + 1, 1ul << 48) * size;
    uint member;
    clreplay_object object = clreplay_nearest(run, first, count, at, extent, &member);
    ulong distance = clreplay_distance(object, at, extent);
    if (distance == 0) return elements;
    bool is_made = !(flags & CLREPLAY_WRITES) && !object.is_local && distance <= 4096;
    clreplay_fault(run, site, member << 8 | (is_made ? CLREPLAY_MADE : CLREPLAY_DROPPED), at - object.start, extent);
    return is_made ? elements : 0;
}

int4 clreplay_any_pixel(clreplay_state *run, uint site, int4 size, int4 at) {
    int4 inside = clamp(at, (int4)0, size - 1);
    if (any(inside != at)) clreplay_fault(run, site, CLREPLAY_DROPPED, as_long(at.xy), (uint)at.z);
    return inside;
}

// Gives the work-items of evenly spaced work-groups a record of the barriers that they reach.
CLREPLAY_RARE bool clreplay_start_path(clreplay_state *run) {
    if (run->group % CLREPLAY_WORDS[CLREPLAY_PATH_SPACING] != 0 && !run->is_in_last_group) return false;
    uint capacity = CLREPLAY_WORDS[CLREPLAY_PATH_CAPACITY], start = CLREPLAY_WORDS[CLREPLAY_PATH_START];
    run->path = clreplay_append(run, CLREPLAY_PATH_COUNT, start, capacity, CLREPLAY_PATH_WORDS);
    if (run->path) clreplay_fill(run->path, (uint8)(run->item + 1, run->group, (uint2)0, (uint4)0));
    return true;
}

// A barrier `is_counted` unless, with the barriers skipped, a work-item may reach it by mistake.
CLREPLAY_RARE void clreplay_barrier(clreplay_state *run, uint site, uint is_counted, uint fences) {
    if (fences & CLK_LOCAL_MEM_FENCE) {
        run->barriers++;
        run->sub_group_barriers = run->has_dropped_store = 0;
    }
    global uint *path = run->path;
    if (path && !run->has_synchronised) path[2] = site + 1;
    run->has_synchronised = 1;
    if (!path || !is_counted) return;
    uint count = path[3]++;
    path[4] = (path[4] ^ (site + 1)) * 0x01000193u;
    path[5 + min(count, CLREPLAY_PATH_WORDS - 6)] = site + 1;
}

void clreplay_sub_group_barrier(clreplay_state *run, uint fences) {
    run->sub_group_barriers += (fences & CLK_LOCAL_MEM_FENCE) != 0;
}

// With the barriers skipped, a loop that waits for other work-items may never end.
bool clreplay_keeps_waiting(clreplay_state *run) { return !run->has_synchronised || run->waits++ < 256; }

// These stand for a skipped work_group_ function of that many arguments.
#define CLREPLAY_FIRST_OF_1(a) (a)
#define CLREPLAY_FIRST_OF_2(a, b) ((void)(b), (a))
#define CLREPLAY_FIRST_OF_3(a, b, c) ((void)(b), (void)(c), (a))
#define CLREPLAY_FIRST_OF_4(a, b, c, d) ((void)(b), (void)(c), (void)(d), (a))

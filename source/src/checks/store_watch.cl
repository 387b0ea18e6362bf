// The hooks that note the last store to some bytes. store_watch.rs describes the log.

void clreplay_note(clreplay_state *run, uint site) {
    // One store, so that the work-item and the site belong together.
    ((volatile global ulong *)run->log)[0] = clreplay_item() << SITE_BITS | (site + 1);
}

// The part of `size` bytes at `at` overlaps the watched bytes.
bool clreplay_overlaps(clreplay_state *run, ulong at, ulong size) {
    return at < run->start + run->size && run->start < at + size;
}

void clreplay_watch(clreplay_state *run, uint site, ulong at, uint size, uint mask) {
    if (!clreplay_overlaps(run, at, (ulong)size * (32 - clz(mask)))) return;
    for (; mask; mask >>= 1, at += size)
        if ((mask & 1) && clreplay_overlaps(run, at, size)) clreplay_note(run, site);
}

#define CLREPLAY_ACCESS(SPACE, MASK, MAY_BE_GLOBAL) \
    CLREPLAY_OVERLOADED SPACE void *clreplay_access( \
        clreplay_state *run, uint site, const volatile SPACE void *p, uint size, MASK mask) { \
        if (MAY_BE_GLOBAL) clreplay_watch(run, site, clreplay_address(p), size, mask); \
        return (SPACE void *)p; \
    }
CLREPLAY_ACCESS(global, uint, true)
CLREPLAY_ACCESS(local, uint, false)
CLREPLAY_ACCESS(private, uint, false)
CLREPLAY_ACCESS(, ulong, true)

// All work-items of a group make a copy together. The first stands for them.
size_t clreplay_copy(clreplay_state *run, uint site, ulong at, ulong size, size_t count, size_t stride) {
    ulong nearest = run->start > at ? (run->start - at) / (size * max(stride, (size_t)1)) : 0;
    for (ulong element = nearest; element < min((ulong)count, nearest + 2); element++)
        if (clreplay_overlaps(run, at + element * size * stride, size))
            if (get_local_id(0) + get_local_id(1) + get_local_id(2) == 0) clreplay_note(run, site);
    return count;
}

int4 clreplay_any_pixel(clreplay_state *run, uint site, int4 size, int4 at) {
    if (at.x == run->log[1] && at.y == run->log[2] && at.z == run->log[3]) clreplay_note(run, site);
    return at;
}

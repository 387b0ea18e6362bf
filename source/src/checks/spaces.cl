// What all hooks need to take pointers of any address space.

#define CLREPLAY_OVERLOADED __attribute__((overloadable))

// Addresses in different spaces can be compared only as generic ones. No macro says whether there are such: PoCL defines
// that of the feature without having it. So this asks whether a global pointer converts to a plain one.
#if __OPENCL_C_VERSION__ >= 200
CLREPLAY_OVERLOADED char clreplay_converts(void *p);
CLREPLAY_OVERLOADED long clreplay_converts(bool p);
#define CLREPLAY_COMPARABLE(SPACE) __typeof__(__builtin_choose_expr(sizeof(clreplay_converts((global void *)1)) == 1, \
    (const volatile void *)1, (const volatile SPACE void *)1))
#else
#define CLREPLAY_COMPARABLE(SPACE) const volatile SPACE void *
#endif
CLREPLAY_OVERLOADED ulong clreplay_address(const volatile global void *p) { return (size_t)(CLREPLAY_COMPARABLE(global))p; }
CLREPLAY_OVERLOADED ulong clreplay_address(const volatile local void *p) { return (size_t)(CLREPLAY_COMPARABLE(local))p; }
CLREPLAY_OVERLOADED ulong clreplay_address(const volatile constant void *p) { return (size_t)p; }
CLREPLAY_OVERLOADED ulong clreplay_address(const volatile void *p) { return (size_t)p; }

// Each copy defines clreplay_access for each space, and for a plain pointer. Without a generic space that is a private
// pointer too, so its mask has another type, and the overload for the private space is chosen.

// The work-item's position among all of the launch.
ulong clreplay_item(void) {
    ulong x = get_global_id(0) - get_global_offset(0);
    ulong y = get_global_id(1) - get_global_offset(1);
    ulong z = get_global_id(2) - get_global_offset(2);
    return x + get_global_size(0) * (y + get_global_size(1) * z);
}

// Each form of an image's coordinates is handled as four.
int4 clreplay_any_pixel(clreplay_state *run, uint site, int4 size, int4 at);
CLREPLAY_OVERLOADED int clreplay_pixel(clreplay_state *run, uint site, int4 size, int at) {
    return clreplay_any_pixel(run, site, size, (int4)(at, 0, 0, 0)).x;
}
CLREPLAY_OVERLOADED int2 clreplay_pixel(clreplay_state *run, uint site, int4 size, int2 at) {
    return clreplay_any_pixel(run, site, size, (int4)(at, 0, 0)).xy;
}
CLREPLAY_OVERLOADED int4 clreplay_pixel(clreplay_state *run, uint site, int4 size, int4 at) {
    return clreplay_any_pixel(run, site, size, (int4)(at.xyz, 0));
}

// What all hooks need to take pointers of any address space.

#define CLREPLAY_OVERLOADED __attribute__((overloadable))

// Addresses in different spaces can be compared only where there is a generic one to convert them to.
#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_generic_address_space)
#define CLREPLAY_GENERIC 1
CLREPLAY_OVERLOADED ulong clreplay_address(const volatile void *p) { return (size_t)p; }
#else
#define CLREPLAY_GENERIC 0
CLREPLAY_OVERLOADED ulong clreplay_address(const volatile global void *p) { return (size_t)p; }
CLREPLAY_OVERLOADED ulong clreplay_address(const volatile local void *p) { return (size_t)p; }
CLREPLAY_OVERLOADED ulong clreplay_address(const volatile private void *p) { return (size_t)p; }
#endif
CLREPLAY_OVERLOADED ulong clreplay_address(const volatile constant void *p) { return (size_t)p; }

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

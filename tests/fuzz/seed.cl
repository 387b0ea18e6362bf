#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma once
#include "self.h"
#define JOIN(a, b) a##b
#define NAME(x) #x
#define SUM(first, ...) (first + add(__VA_ARGS__))
#if defined(WIDTH) && WIDTH > (1 << 2) || __OPENCL_VERSION__ >= 200
#define T JOIN(float, 4)
#elif !defined cl_khr_fp16
#define T double
#else
#error "no type"
#endif
#line 40 "other.cl"
enum kind { FIRST = 'a', SECOND = FIRST * 2 + sizeof(int) };
typedef struct __attribute__((packed)) { uchar tag; T value[SECOND % 3 + 1]; union { int i; half h; } as; } item;
constant sampler_t nearest = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
static inline float add(float a, global const float *restrict b) { return a + b[0] / 0x1p-3f; } // a comment \
   that goes on
__kernel __attribute__((reqd_work_group_size(8, 1, 1)))
void mix(global item *items, global float *out, local int *shared, read_only image2d_t in, volatile global uint *n) {
    size_t at = get_global_id(0);
    float4 pixel = read_imagef(in, nearest, (int2)(at, 0)), copy[2] = {{0}, vload4(at, out)};
    for (int i = 0; i < 4; ++i) shared[get_local_id(0)] += i ? as_int(pixel.x) : (int)items[i].as.h;
    barrier(CLK_LOCAL_MEM_FENCE); /* wait */
    switch (items->tag) { case FIRST: goto done; default: break; }
    do { out[atomic_inc(n)] = native_sin(SUM(pixel.s1, out)); } while (*n < 3u);
    vstore_half(copy[1].w, 0, (global half *)(out + 1));
done:
    printf("%s\n", NAME(at));
}

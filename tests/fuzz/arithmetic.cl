#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define LERP(a, b, t) ((a) + ((b) - (a)) * (t))
typedef struct { float3 at; double mass[2]; union { half h; ushort bits; } small; } body;
constant float scale[2] = {1.0f / 3, 0.1};
float unit(void);
__attribute__((overloadable)) float twice(float x) { return x * 2 + unit(); }
__attribute__((overloadable)) float4 twice(float4 x) { return mad(x, x, native_exp(x)); }
float unit(void) { return M_PI_F / 3.1f; }
kernel void inner(global float *out) { local int count; out[atomic_inc(&count)] /= get_local_id(0); }
kernel void outer(read_only image2d_t in, sampler_t how, write_only image2d_t to, global body *all, global float *out) {
    int i = get_global_id(0);
    float4 pixel = read_imagef(in, how, (float2)(i * 0.5f, 1)), cosine;
    #pragma unroll 2
    for (float x = pixel.x * 2; x < 4.0f; x *= 1.5f) pixel.xy += sincos(twice(pixel), &cosine).hi * scale[i & 1];
    {
        #pragma OPENCL FP_CONTRACT OFF
        all[i++].mass[0] *= LERP(all->mass[1], 0.1, dot(all->at, cross(all->at, pixel.xyz)));
    }
    all->small.h = i ? all->small.h * 0.5h - 1 : (half)({ float t = as_float4(all->at).w; t * t; });
    write_imagef(to, (int2)(i, 0), pixel / length(all->at.hi));
    inner(out);
}

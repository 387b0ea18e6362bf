"""Miscompiles that a relaxing option or an inexact function nearby does not excuse."""

import numpy as np

from case import N, decades, fault, filled, floats, integers, normal, uniform, zeros

# A sparse row loses its last entry. Summing in another order would keep it.
fault("""
    kernel void spmv_lost_entry(global float *y, global const float *value, global const int *column,
                                global const float *x) {
        int row = get_global_id(0);
        int row_end = (row + 1) * 700;
        float sum = 0;
        for (int k = row * 700; k < row_end; k++) sum += value[k] * x[column[k]];
        y[row] = sum;
    }""", [zeros(64), uniform(0.5, 1, 64 * 700), integers(0, N, 64 * 700), uniform(0.5, 1)], 64,
      options="-cl-fast-relaxed-math", replace=("k < row_end", "k < row_end - 1"))

# A moving average gives the new sample the wrong weight.
fault("""
    kernel void average_wrong_weight(global float *average, global const float *sample) {
        int i = get_global_id(0);
        average[i] = 0.999f * average[i] + F(0.001f, 0.0009f) * sample[i];
    }""", [uniform(4, 6), uniform(4, 6)], options="-cl-fast-relaxed-math")

# The operands of a complex product are cut to bfloat16.
fault("""
    float2 bfloat(float2 x) { return as_float2(as_uint2(x) & 0xffff0000); }
    kernel void twiddle_in_bfloat(global float2 *z, global const float2 *twiddle) {
        int i = get_global_id(0);
        float2 a = z[i], w = F(twiddle[i], bfloat(twiddle[i]));
        z[i] = (float2)(a.x * w.x - a.y * w.y, a.x * w.y + a.y * w.x);
    }""", [normal(2 * N), uniform(-1, 1, 2 * N)], options="-cl-unsafe-math-optimizations")

# An affine map keeps 15 bits. The option allows only another rounding of a * b + c.
fault("""
    kernel void calibrate_short(global float *out, global const float *raw, float gain, float offset) {
        float calibrated = raw[get_global_id(0)] * gain + offset;
        out[get_global_id(0)] = calibrated;
    }""", [zeros(), uniform(1, 9), np.float32(1.037), np.float32(0.21)], options="-cl-mad-enable",
      replace=("= calibrated;", "= as_float(as_uint(calibrated) & ~0x1ff);"))

# A difference is reassociated, although the option is only about the sign of zero.
fault("""
    kernel void offset_reassociated(global float *out, global const float *position, global const float *shift,
                                    float origin) {
        int i = get_global_id(0);
        out[i] = F((position[i] - origin) + shift[i], (position[i] + shift[i]) - origin);
    }""", [zeros(), uniform(50000, 50002), uniform(0, 0.01), np.float32(50000)], options="-cl-no-signed-zeros")

# Rounding by a magic constant is folded away, although the option is only about NaN and infinity.
fault("""
    kernel void magic_round_folded(global float *out, global const float *in) {
        float unrounded = in[get_global_id(0)];
        out[get_global_id(0)] = (unrounded + 12582912.0f) - 12582912.0f;
    }""", [zeros(), uniform(-3000, 3000)], options="-cl-finite-math-only", replace=("12582912.0f", "0.0f"))

# Normal values are flushed along with the subnormal ones.
fault("""
    kernel void weight_flushed_too_far(global float *out, global const float *energy) {
        float weight = exp2(-energy[get_global_id(0)]);
        out[get_global_id(0)] = F(weight, weight < 0x1p-110f ? 0.0f : weight);
    }""", [zeros(), uniform(0, 140)], options="-cl-denorms-are-zero")

# A logarithm is off by 1e-4, far beyond even the relaxed bound.
fault("""
    kernel void entropy_coarse_log(global float *out, global const float *p) {
        float q = p[get_global_id(0)];
        out[get_global_id(0)] = -q * F(log2(q), rint(log2(q) * 4096) / 4096);
    }""", [zeros(), uniform(0.05, 0.9)], options="-cl-fast-relaxed-math")

# Whole numbers are summed with one of them twice. Every order gives the same, exact sum.
fault("""
    kernel void votes_counted_twice(global float *total, global const uchar *votes, int n) {
        global const uchar *row = votes + get_global_id(0) * n;
        float sum = F(0, row[0]);
        for (int k = 0; k < n; k++) sum += row[k];
        total[get_global_id(0)] = sum;
    }""", [zeros(8), integers(1, 4, 8 * 20000, np.uint8), np.int32(20000)], 8, options="-cl-fast-relaxed-math")

# A table is read one entry too far, where neighbouring entries are close.
fault("""
    kernel void table_off_by_one(global float *out, global const int *key, global const float *table) {
        int table_entry = key[get_global_id(0)];
        out[get_global_id(0)] = 1.3f * table[table_entry];
    }""", [zeros(), integers(0, N), floats(np.linspace(10, 10.5, N + 1))], options="-cl-fast-relaxed-math",
      replace=("[table_entry]", "[table_entry + 1]"))

# The ambient term is lost beside a native power.
fault("""
    kernel void phong_lost_ambient(global float *out, global const float *cosine) {
        float c = cosine[get_global_id(0)];
        out[get_global_id(0)] = native_powr(c, 24.0f) + 0.00035f;
    }""", [zeros(), uniform(0.1, 1)], replace=("0.00035f", "0.0f"))

# One lane is wrong, and it does not depend on the native functions of the others.
fault("""
    kernel void polar_wrong_height(global float4 *out, global const float4 *in) {
        float4 p = in[get_global_id(0)];
        out[get_global_id(0)] = (float4)(p.x * native_cos(p.y), p.x * native_sin(p.y), p.z * F(0.3048f, 0.3047f), 1);
    }""", [zeros(4 * N), uniform(0.1, 3, 4 * N)])

# A clock does not advance, in a kernel that also calls a native function.
fault("""
    kernel void decay_clock_stopped(global float *amount, global float *clock, float dt) {
        int i = get_global_id(0);
        amount[i] *= native_exp(-dt);
        clock[i] += dt;
    }""", [uniform(1, 2), uniform(100, 200), np.float32(0.004)], replace=("clock[i] += dt;", ""))

# A full-precision exp is as coarse as the half_ function beside it may be.
fault("""
    float eleven_bits(float x) { return as_float(as_uint(x) & 0xfffff000); }
    kernel void fog_coarse_exp(global float *fog, global float *glow, global const float *depth) {
        int i = get_global_id(0);
        glow[i] = half_rsqrt(depth[i]);
        fog[i] = F(exp(-depth[i]), eleven_bits(exp(-depth[i])));
    }""", [zeros(), zeros(), decades(-1, 0.5)])

# A normalised direction has two lanes swapped, which are 1% apart.
fault("""
    kernel void direction_swapped(global float4 *out, global const float4 *in) {
        float4 d = fast_normalize(in[get_global_id(0)]);
        out[get_global_id(0)] = F(d, d.xzyw);
    }""", [zeros(4 * N), normal(4 * N, 1, 0.012)])

# The nearest hit ignores the last sphere. Rays that hit nothing keep FLT_MAX.
fault("""
    kernel void ray_lost_sphere(global float *nearest, global const float4 *spheres) {
        int i = get_global_id(0);
        float3 ray = fast_normalize((float3)(i % 32 - 16, i / 32 - 16, 30));
        for (int s = 0; s < F(3, 2); s++) {
            float along = dot(ray, spheres[s].xyz);
            float inside = along * along - dot(spheres[s].xyz, spheres[s].xyz) + spheres[s].w;
            if (inside > 0) nearest[i] = fmin(nearest[i], along - native_sqrt(inside));
        }
    }""", [filled(3.4028234e38), floats([[-2, 1, 9, 2], [2, -1, 8, 1.5], [0.4, 2.5, 7, 0.9]])])

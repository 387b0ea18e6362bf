"""Miscompiled arithmetic, built without options: lost terms, lost precision and wrong rounding."""

import numpy as np

from case import N, decades, fault, filled, floats, integers, normal, uniform, zeros

# The trapezoid rule gives its last sample a whole weight instead of a half.
fault("""
    kernel void trapezoid_end_weight(global float *area, global const float *y, int n, float h) {
        global const float *row = y + get_global_id(0) * n;
        float sum = 0.5f * row[0];
        for (int k = 1; k < n - 1; k++) sum += row[k];
        area[get_global_id(0)] = h * (sum + F(0.5f, 1.0f) * row[n - 1]);
    }""", [zeros(32), uniform(2, 3, 32 * 1500), np.int32(1500), np.float32(0.01)], 32)

# A filter loses its outermost tap, which has a ten-thousandth of the weight.
fault("""
    kernel void fir_lost_tap(global float *out, global const float *in, constant float *taps) {
        int i = get_global_id(0);
        float sum = 0;
        for (int tap = 0; tap < 17; tap++) sum += taps[tap] * in[i + tap];
        out[i] = sum;
    }""", [zeros(), uniform(10, 20, N + 16), floats(np.exp(-np.arange(-8, 9) ** 2 / 8.4) / 5.14)],
      replace=("int tap = 0", "int tap = 1"))

# A polynomial for exp loses its highest power.
fault("""
    kernel void horner_lost_power(global float *out, global const float *in) {
        float x = in[get_global_id(0)];
        float p = F(1.0f / 720, 0.0f);
        p = ((p * x + 1.0f / 120) * x + 1.0f / 24) * x + 1.0f / 6;
        out[get_global_id(0)] = ((p * x + 0.5f) * x + 1) * x + 1;
    }""", [zeros(), uniform(-0.5, 0.5)])

# Kahan's compensation is simplified to zero, so the small payments vanish.
fault("""
    kernel void kahan_simplified(global float *balance, global const float *payments, int n) {
        int i = get_global_id(0);
        float sum = balance[i], lost = 0;
        for (int k = 0; k < n; k++) {
            float y = payments[i * n + k] - lost;
            float t = sum + y;
            lost = F((t - sum) - y, 0.0f);
            sum = t;
        }
        balance[i] = sum;
    }""", [uniform(7e4, 9e4, 32), uniform(0, 0.003, 32 * 2000), np.int32(2000)], 32)

# The error term of an exact sum of two floats is simplified to zero.
fault("""
    kernel void two_sum_simplified(global float2 *out, global const float *a, global const float *b) {
        int i = get_global_id(0);
        float sum = a[i] + b[i];
        float b_part = sum - a[i];
        float remainder_of_sum = (a[i] - (sum - b_part)) + (b[i] - b_part);
        out[i] = (float2)(sum, remainder_of_sum);
    }""", [zeros(2 * N), uniform(100, 900), normal()], replace=("sum, remainder_of_sum", "sum, 0.0f"))

# A product is contracted although the pragma forbids it, so the area of a flat triangle is not zero.
fault("""
    #pragma OPENCL FP_CONTRACT OFF
    kernel void contracted_against_pragma(global float *area, global const float2 *edges) {
        float2 u = edges[get_global_id(0)], v = 2 * u;
        area[get_global_id(0)] = F(u.x * v.y - u.y * v.x, fma(u.x, v.y, -(u.y * v.x)));
    }""", [zeros(), normal(2 * N)])

# A division goes through a reciprocal of 16 bits.
fault("""
    float coarse(float x) { return as_float(as_uint(x) & 0xffffff00); }
    kernel void divide_coarse(global float *density, global const float *mass, global const float *volume) {
        int i = get_global_id(0);
        density[i] = F(mass[i] / volume[i], mass[i] * coarse(1 / volume[i]));
    }""", [zeros(), decades(-2, 4), decades(-3, 1)])

# An inverse square root gets two Newton steps where it needs three.
fault("""
    kernel void rsqrt_lost_step(global float *out, global const float *in) {
        float x = in[get_global_id(0)];
        float y = as_float(0x5f3759df - (as_int(x) >> 1));
        for (int refinement = 0; refinement < 3; refinement++) y *= 1.5f - 0.5f * x * y * y;
        out[get_global_id(0)] = y;
    }""", [zeros(), decades(-3, 3)], replace=("refinement < 3", "refinement < 2"))

# log1p(x) becomes log(1 + x), which is useless for small rates.
fault("""
    kernel void interest_naive_log(global float *out, global const float *rate) {
        int i = get_global_id(0);
        out[i] = 365 * log1p(rate[i]);
    }""", [zeros(), decades(-7, -1)], replace=("log1p(", "log(1.0f + "))

# hypot becomes the textbook formula, which underflows for short vectors.
fault("""
    kernel void magnitude_underflows(global float *out, global const float2 *z) {
        float2 v = z[get_global_id(0)];
        out[get_global_id(0)] = F(hypot(v.x, v.y), sqrt(v.x * v.x + v.y * v.y));
    }""", [zeros(), np.repeat(decades(-28, 2), 2) * uniform(1, 2, 2 * N)])

# erfc(x) becomes 1 - erf(x), which loses the tail.
fault("""
    kernel void p_value_lost_tail(global float *p, global const float *z) {
        int i = get_global_id(0);
        p[i] = erfc(z[i] * M_SQRT1_2_F);
    }""", [zeros(), uniform(0, 7)], replace=("erfc(", "1.0f - erf("))

# A constant is folded to five digits.
fault("""
    kernel void degrees_short_constant(global float *out, global const float *angle) {
        int i = get_global_id(0);
        out[i] = angle[i] * 57.29577951f;
    }""", [zeros(), uniform(-3, 3)], replace=("57.29577951f", "57.296f"))

# The drag on a falling particle is lost: a small term beside a large one.
fault("""
    kernel void verlet_lost_drag(global float *next, global const float *now, global const float *speed, float dt) {
        int i = get_global_id(0);
        float acceleration = -9.81f - F(0.02f, 0.0f) * speed[i] * fabs(speed[i]);
        next[i] = now[i] + speed[i] * dt + 0.5f * acceleration * dt * dt;
    }""", [zeros(), uniform(200, 400), normal(N, 0, 20), np.float32(0.02)])

# The epsilon of an RMS norm is lost, which shows only in the quiet rows.
fault("""
    kernel void rms_norm_lost_epsilon(global float *out, global const float *in) {
        int first = get_global_id(0) * 16;
        float squares = 0;
        for (int k = 0; k < 16; k++) squares += in[first + k] * in[first + k];
        float scale = rsqrt(squares / 16 + 1.5e-6f);
        for (int k = 0; k < 16; k++) out[first + k] = in[first + k] * scale;
    }""", [zeros(), normal() * np.repeat(decades(-1.3, 1, 64), 16)], 64, replace=("1.5e-6f", "0.0f"))

# A conversion towards minus infinity truncates, so negative coordinates land in the wrong cell.
fault("""
    kernel void cell_truncated(global int *cell, global const float *x) {
        int i = get_global_id(0);
        cell[i] = convert_int_rtn(x[i] * 3.7f);
    }""", [zeros(N, np.int32), uniform(-20, 400)], replace=("convert_int_rtn", "convert_int_rtz"))

# Ties go to even instead of away from zero. The halves are exact, so no rounding excuses that.
fault("""
    kernel void median_ties_to_even(global float *out, global const int2 *middle) {
        int2 pair = middle[get_global_id(0)];
        out[get_global_id(0)] = F(round, rint)((pair.x + pair.y) * 0.5f);
    }""", [zeros(), integers(0, 50000, 2 * N)])

# An upper bound is converted to nearest, and so is sometimes too low.
fault("""
    kernel void bound_rounded_down(global float *bound, global const int *count) {
        int i = get_global_id(0);
        bound[i] = F(convert_float_rtp, convert_float_rte)(count[i]);
    }""", [zeros(), integers(1 << 25, 1 << 30)])

# A Q15 product loses its rounding constant.
fault("""
    kernel void q15_truncated(global short *out, global const short *a, global const short *b) {
        int i = get_global_id(0);
        out[i] = (a[i] * b[i] + 0x4000) >> 15;
    }""", [zeros(N, np.int16), integers(-30000, 30000, N, np.int16), integers(-30000, 30000, N, np.int16)],
      replace=("0x4000", "0"))

# A force in 32.32 fixed point loses its lowest 20 bits.
fault("""
    kernel void fixed_force_coarse(global long *force, global const float *stretch, float stiffness) {
        int i = get_global_id(0);
        long fixed = (long)(-stiffness * stretch[i] * 0x1p32f);
        force[i] += F(fixed, fixed & ~0xfffffL);
    }""", [integers(-1 << 40, 1 << 40, N, np.int64), normal(N, 0, 0.1), np.float32(7.3)])

# The running sum of a dot product of halves is kept in half.
fault("""
    float to_half(float x) {
        ushort bits;
        vstore_half(x, 0, (private half *)&bits);
        return vload_half(0, (private half *)&bits);
    }
    kernel void half_accumulator(global half *out, global const half *a, global const half *b) {
        int i = get_global_id(0);
        float sum = 0;
        for (int k = 0; k < 96; k++) {
            sum += vload_half(i * 96 + k, a) * vload_half(k, b);
            sum = F(sum, to_half(sum));
        }
        vstore_half(sum, i, out);
    }""", [zeros(128, np.float16), uniform(0, 1, 128 * 96, np.float16), uniform(0, 1, 96, np.float16)], 128)

# Subnormal halves are flushed, which vstore_half may never do.
fault("""
    kernel void half_gradient_flushed(global half *out, global const float *gradient) {
        int i = get_global_id(0);
        float g = gradient[i] * 0.125f;
        vstore_half(F(g, fabs(g) < 0x1p-14f ? 0.0f : g), i, out);
    }""", [zeros(N, np.float16), decades(-5, 1)])

# Subnormal doubles are flushed, which no device may do without an option.
fault("""
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
    kernel void likelihood_flushed(global double *path, global const double *emission) {
        int i = get_global_id(0);
        double p = path[i] * emission[i];
        path[i] = F(p, p < DBL_MIN ? 0.0 : p);
    }""", [10 ** uniform(-305, -280, N, np.float64), 10 ** uniform(-12, 0, N, np.float64)])

# A square root of a double is taken in single precision.
fault("""
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
    kernel void period_single_root(global double *period, global const double *axis) {
        int i = get_global_id(0);
        double cubed = axis[i] * axis[i] * axis[i];
        period[i] = 2 * M_PI * sqrt(cubed);
    }""", [zeros(N, np.float64), uniform(0.4, 30, N, np.float64)], replace=("sqrt(cubed)", "sqrt((float)cubed)"))

# Small but normal floats are flushed.
fault("""
    kernel void reverb_flushed_early(global float *tail, global const float *feedback) {
        int i = get_global_id(0);
        float next = tail[i] * feedback[i];
        tail[i] = F(next, next < 1e-30f ? 0.0f : next);
    }""", [decades(-35, 0), uniform(0.5, 0.9)])

# A maximum lets NaN through, where fmax must ignore it.
fault("""
    kernel void peak_keeps_nan(global float *peak, global const float *reading) {
        int i = get_global_id(0);
        float level = reading[i] * 1.1f;
        peak[i] = F(fmax(peak[i], level), peak[i] > level ? peak[i] : level);
    }""", [filled(1), floats(np.where(integers(0, 200) == 0, np.nan, normal()))])

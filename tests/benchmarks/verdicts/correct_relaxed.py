"""Valid kernels that ask for less accuracy, by a build option or an inexact function."""

import numpy as np

from case import N, correct, decades, floats, integers, normal, uniform, zeros

# Native sines in a sum of harmonics.
correct("""
    kernel void square_wave(global float *out, global const float *phase) {
        float sum = 0, t = phase[get_global_id(0)];
        for (int k = 1; k < 12; k += 2) sum += native_divide(native_sin(k * t), (float)k);
        out[get_global_id(0)] = sum;
    }""", [zeros(), uniform(-3, 3)])

# Softplus by native functions, less its asymptote.
correct("""
    kernel void softplus_excess(global float *out, global const float *in) {
        float x = in[get_global_id(0)];
        out[get_global_id(0)] = native_log(1 + native_exp(x)) - fmax(x, 0.0f);
    }""", [zeros(), normal(N, 0, 5)])

# Tone mapping by half_ functions, to bytes.
correct("""
    kernel void tone_map(global uchar4 *out, global float4 *stops, global const float4 *light) {
        int i = get_global_id(0);
        stops[i] = half_log2(light[i]);
        out[i] = convert_uchar4_sat(255 * half_powr(half_divide(light[i], 1 + light[i]), (float4)(0.4545f)));
    }""", [zeros(4 * N, np.uint8), zeros(4 * N), decades(-2, 2, 4 * N)])

# A spring near its rest length, by fast_ functions.
correct("""
    kernel void spring(global float4 *force, global const float4 *direction, global const float *stretch) {
        int i = get_global_id(0);
        float4 d = normalize(direction[i]) * stretch[i];
        force[i] = fast_normalize(d) * (fast_length(d) - 1) * 500;
    }""", [zeros(4 * N), normal(4 * N), normal(N, 1, 0.01)])

# A long sum of positive values, which the compiler may split over vector lanes.
correct("""
    kernel void rainfall_total(global float *total, global const float *rain, int n) {
        global const float *row = rain + get_global_id(0) * n;
        float sum = 0;
        for (int k = 0; k < n; k++) sum += row[k];
        total[get_global_id(0)] = sum;
    }""", [zeros(4), floats(integers(1, 4, 4 * 30000) / 10), np.int32(30000)], 4, options="-cl-fast-relaxed-math")

# Long correlations of signed values.
correct("""
    kernel void autocorrelation(global float *out, global const float *signal, int n) {
        int lag = get_global_id(0);
        float sum = 0;
        for (int k = 0; k < n; k++) sum += signal[k] * signal[k + lag];
        out[lag] = sum / n;
    }""", [zeros(32), normal(12032), np.int32(12000)], 32, options="-cl-unsafe-math-optimizations")

# Kahan's sum under an option that lets the compiler remove the compensation.
correct("""
    kernel void odometer(global float *reading, global const float *trips, int n) {
        int i = get_global_id(0);
        float total = reading[i], carry = 0;
        for (int k = 0; k < n; k++) {
            float trip = trips[i * n + k] - carry;
            float next = total + trip;
            carry = (next - total) - trip;
            total = next;
        }
        reading[i] = total;
    }""", [uniform(2e4, 3e4, 16), uniform(0, 0.002, 16 * 1000), np.int32(1000)], 16, options="-cl-fast-relaxed-math")

# An expression that may be factored and reassociated.
correct("""
    kernel void price_change(global float *out, global const float *price, global const float *change, float tax) {
        int i = get_global_id(0);
        out[i] = (price[i] + change[i]) * tax - price[i] * tax;
    }""", [zeros(), uniform(1000, 9000), normal(N, 0, 0.01), np.float32(1.19)], options="-cl-fast-relaxed-math")

# Library functions with their relaxed bounds.
correct("""
    kernel void gabor(global float2 *out, global const float *in) {
        float x = in[get_global_id(0)];
        out[get_global_id(0)] = exp(-x * x) * pow(1.5f + cos(x), 2.7f) * (float2)(sin(x), log(1 + x * x));
    }""", [zeros(2 * N), uniform(-3, 3)], options="-cl-fast-relaxed-math")

# Divisions that may become products with a reciprocal, and are then rounded down.
correct("""
    kernel void whole_boxes(global float *out, global const int *items, float per_box) {
        int i = get_global_id(0);
        out[i] = floor(items[i] / per_box);
    }""", [zeros(), integers(0, 200) * 41, np.float32(41)], options="-cl-unsafe-math-optimizations")

# Barycentric weights, whose products may be fused.
correct("""
    kernel void barycentric(global float *out, global const float4 *corner, global const float2 *point) {
        float4 c = corner[get_global_id(0)];
        float2 p = point[get_global_id(0)];
        out[get_global_id(0)] = mad(c.x, c.w, -c.y * c.z) + (c.y - c.w) * p.x + (c.z - c.x) * p.y;
    }""", [zeros(), normal(4 * N, 700, 3), normal(2 * N, 700, 3)], options="-cl-mad-enable")

# Zeros whose sign the compiler may choose.
correct("""
    kernel void masked_negation(global float2 *out, global const float *in) {
        float x = in[get_global_id(0)];
        out[get_global_id(0)] = (float2)(0.0f - trunc(x), x * 0.0f);
    }""", [zeros(2 * N), normal()], options="-cl-no-signed-zeros -cl-finite-math-only")

# An echo that fades through the subnormal range.
correct("""
    kernel void fading_echo(global float *level, global int *steps) {
        int i = get_global_id(0), n = 0;
        float x = level[i];
        for (; n < 40 && x != 0; n++) x *= 0.4f;
        level[i] = x;
        steps[i] = n;
    }""", [decades(-30, -18), zeros(N, np.int32)], options="-cl-denorms-are-zero")

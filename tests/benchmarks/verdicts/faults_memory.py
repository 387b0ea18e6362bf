"""Miscompiled loads and stores, in buffers, structs, local memory and images."""

import numpy as np

from case import SIDE, Image, N, fault, filled, floats, integers, normal, uniform, zeros

# One store in a thousand is lost, in an update that barely moves the values.
fault("""
    kernel void relax_lost_store(global float *pressure, global const float *residual) {
        int i = get_global_id(0);
        if (F(true, i != 777)) pressure[i] += 0.6f * residual[i];
    }""", [normal(N, 101325, 40), uniform(2, 4)])

# A nearly symmetric matrix is copied instead of transposed.
fault("""
    kernel void transpose_skipped(global float *out, global const float *in) {
        int x = get_global_id(0), y = get_global_id(1);
        out[y * 32 + x] = in[x * 32 + y];
    }""", [zeros(), normal(N, 1, 1e-6)], (SIDE, SIDE), replace=("in[x * 32 + y]", "in[y * 32 + x]"))

# A periodic boundary is clamped, which changes one value of a smooth field.
fault("""
    kernel void advect_clamped(global float *out, global const float *in, int n) {
        int i = get_global_id(0);
        int upwind = F((i + n - 1) % n, max(i - 1, 0));
        out[i] = in[i] - 0.4f * (in[i] - in[upwind]);
    }""", [zeros(), floats(20 + np.sin(np.arange(N) * 2 * np.pi / N)), np.int32(N)])

# A shortest path takes the wrong edge, among distances that are mostly "unreachable".
fault("""
    kernel void path_wrong_edge(global float *out, global const float *known, global const float2 *edge) {
        int i = get_global_id(0);
        float2 edge_cost = edge[i];
        out[i] = fmin(known[i] + edge_cost.x, known[i + 1] + edge_cost.y);
    }""", [zeros(), floats(np.where(integers(0, 8, N + 1), 1e30, uniform(0, 50, N + 1))), uniform(1, 2, 2 * N)],
      replace=("edge_cost.y", "edge_cost.x"))

# A slope has the wrong spacing, in a terrain whose holes are marked with -9999.
fault("""
    kernel void slope_beside_holes(global float *slope, global const float *height) {
        int i = get_global_id(0);
        float west = height[i], east = height[i + 2];
        slope[i] = west == -9999 || east == -9999 ? -9999 : (east - west) / F(60.0f, 61.0f);
    }""", [zeros(), floats(np.where(integers(0, 6, N + 2), normal(N + 2, 800, 0.5), -9999))])

# A small field of a struct is taken from the next record, beside fields that are huge.
fault("""
    typedef struct { float mass, radius, albedo; int id; } Planet;
    kernel void struct_wrong_record(global Planet *out, global const float4 *in) {
        int i = get_global_id(0);
        Planet p = {in[i].x * 5.97e24f, in[i].y * 6.37e6f, in[F(i, i ^ 1)].z * 0.3f, i};
        out[i] = p;
    }""", [zeros(4 * N), uniform(0.5, 2, 4 * N)])

# An integer field between floats is off by one. Read as a float, that would be 1 ULP.
fault("""
    typedef struct { float x, y; uint expires; float weight; } Sample;
    kernel void struct_wrong_integer(global Sample *samples, uint now) {
        global Sample *s = samples + get_global_id(0);
        s->x += 0.1f * s->y;
        s->expires = now + 86400u + get_global_id(0);
    }""", [normal(4 * N), np.uint32(1_070_000_000)], replace=("86400u", "86401u"))

# Small integers that travel in a float lane are flushed, although they are only copied.
fault("""
    kernel void tag_flushed(global float4 *out, global const float4 *in, global const float *tag) {
        int i = get_global_id(0);
        out[i] = (float4)(in[i].xyz * 0.1f, F(tag[i], as_uint(tag[i]) < 0x800000 ? 0.0f : tag[i]));
    }""", [zeros(4 * N), normal(4 * N), integers(1, 5000).view(np.float32)])

# Packed 3-vectors lose the update of their third lane, which is no padding.
fault("""
    kernel void packed_third_lane(global float *points, float dt) {
        int i = get_global_id(0);
        float3 wind = (float3)(3.0f, 1.0f, 0.0625f);
        vstore3(vload3(i, points) + wind * dt, i, points);
    }""", [uniform(5, 9, 3 * N), np.float32(0.01)], replace=("0.0625f", "0.0f"))

# A tree reduction in local memory reads a stale partial sum, in data that are nearly constant.
fault("""
    kernel void tree_wrong_partner(global float *out, global const float *in) {
        local float partial[32];
        int lane = get_local_id(0);
        partial[lane] = in[get_global_id(0)];
        for (int stride = 16; stride > 1; stride /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (lane < stride) partial[lane] += partial[lane + stride];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane == 0) out[get_group_id(0)] = partial[0] + partial[F(1, 0)];
    }""", [zeros(32), normal(N, 7, 0.002)], group=32)

# A minimum picks the last of equal values instead of the first. They are only loaded and compared.
fault("""
    kernel void argmin_last_tie(global int *out, global const float *cost) {
        global const float *row = cost + get_global_id(0) * 16;
        int cheapest = 0;
        for (int k = 1; k < 16; k++)
            if (row[k] < row[cheapest]) cheapest = k;
        out[get_global_id(0)] = cheapest;
    }""", [zeros(64, np.int32), floats(integers(1, 9) / 10)], 64, replace=("< row[cheapest]", "<= row[cheapest]"))

# The green of an RGB565 pixel loses its lowest bit.
fault("""
    kernel void rgb565_lost_bit(global ushort *out, global const float4 *colour) {
        uint4 c = convert_uint4_sat_rte(colour[get_global_id(0)] * (float4)(31, 63, 31, 0));
        out[get_global_id(0)] = c.x << 11 | F(c.y, (c.y & 62)) << 5 | c.z;
    }""", [zeros(N, np.uint16), uniform(0, 1, 4 * N)])

# A linear filter samples a quarter of a texel too far.
fault("""
    constant sampler_t smooth = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
    kernel void zoom_shifted(global float4 *out, read_only image2d_t in) {
        int x = get_global_id(0), y = get_global_id(1);
        out[y * 32 + x] = read_imagef(in, smooth, (float2)(x, y) / 50 + 0.203125f);
    }""", [zeros(4 * N), Image(integers(100, 140, (SIDE, SIDE, 4), np.uint8))], (SIDE, SIDE),
      replace=("0.203125f", "0.2109375f"))

# A write to a normalised image truncates: up to 1 level off, where 0.6 is allowed.
fault("""
    kernel void fade_truncated(write_only image2d_t out, global const float4 *in) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        float4 c = in[at.y * 32 + at.x] * 0.8f;
        write_imagef(out, at, F(c, floor(c * 255) / 255));
    }""", [Image(zeros((SIDE, SIDE, 4), np.uint8)), uniform(0, 1, 4 * N)], (SIDE, SIDE))

# A 16-bit image is written with 12 bits.
fault("""
    kernel void depth_twelve_bits(write_only image2d_t out, global const float *z) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        float d = 1 - 0.5f / z[at.y * 32 + at.x];
        write_imagef(out, at, (float4)(F(d, rint(d * 4095) / 4095)));
    }""", [Image(zeros((SIDE, SIDE), np.uint16)), uniform(1, 40)], (SIDE, SIDE))

# The dark pixels of a half image lose their bloom, beside highlights that are far brighter.
fault("""
    kernel void hdr_lost_bloom(write_only image2d_t out, global const float4 *light, global const float *bloom) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        int i = at.y * 32 + at.x;
        write_imagef(out, at, pown(light[i], 8) + 0.015f * bloom[i]);
    }""", [Image(zeros((SIDE, SIDE, 4), np.float16)), uniform(0.6, 3, 4 * N), filled(0.1)], (SIDE, SIDE),
      replace=("0.015f", "0.0f"))

# An unfiltered read is clamped to the edge instead of the border, in an image that is faint there.
fault("""
    kernel void border_as_edge(global float *out, read_only image2d_t in) {
        const sampler_t exact = CLK_FILTER_NEAREST | F(CLK_ADDRESS_CLAMP, CLK_ADDRESS_CLAMP_TO_EDGE);
        int x = get_global_id(0), y = get_global_id(1);
        out[y * 32 + x] = read_imagef(in, exact, (int2)(x - 1, y)).x + read_imagef(in, exact, (int2)(x + 1, y)).x;
    }""", [zeros(), Image(floats(np.tile(np.exp(-(np.arange(SIDE) - 15.5) ** 2 / 16), (SIDE, 1))))], (SIDE, SIDE))

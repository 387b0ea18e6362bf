"""Valid kernels whose results depend on a device's filters and pixel conversions."""

import numpy as np

from case import SIDE, Image, N, correct, decades, integers, normal, uniform, zeros

SQUARE = (SIDE, SIDE)

# A rotation of bytes, filtered at normalised coordinates.
correct("""
    constant sampler_t smooth = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
    kernel void rotate_bytes(write_only image2d_t out, read_only image2d_t in, float angle) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        float2 p = convert_float2(at) / 32 - 0.5f;
        float2 turned = (float2)(p.x * cos(angle) - p.y * sin(angle), p.x * sin(angle) + p.y * cos(angle));
        write_imagef(out, at, read_imagef(in, smooth, turned * 0.6f + 0.5f));
    }""", [Image(zeros((SIDE, SIDE, 4), np.uint8)), Image(integers(0, 256, (SIDE, SIDE, 4), np.uint8)),
           np.float32(0.4)], SQUARE)

# The difference of two filtered reads of a float image.
correct("""
    kernel void height_gradient(global float *out, read_only image2d_t height, global const float2 *at) {
        const sampler_t smooth = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
        float2 p = at[get_global_id(0)], half_step = (float2)(0.3f, 0);
        float east = read_imagef(height, smooth, p + half_step).x;
        out[get_global_id(0)] = east - read_imagef(height, smooth, p - half_step).x;
    }""", [zeros(), Image(normal(SQUARE, 50, 2)), uniform(2, 30, 2 * N)])

# A repeating texture of bytes, filtered into floats.
correct("""
    kernel void tiled_texture(global float4 *out, read_only image2d_t texture, global const float2 *uv) {
        const sampler_t tiled = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR;
        out[get_global_id(0)] = read_imagef(texture, tiled, uv[get_global_id(0)]);
    }""", [zeros(4 * N), Image(integers(0, 256, (16, 16, 4), np.uint8)), uniform(0, 3, 2 * N)])

# An unfiltered read at coordinates that land on the edges of texels.
correct("""
    kernel void nearest_resize(global float *out, read_only image2d_t in, float step) {
        const sampler_t nearest = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
        int x = get_global_id(0), y = get_global_id(1);
        out[y * 32 + x] = read_imagef(in, nearest, (float2)(x, y) * step - 0.1f).x;
    }""", [zeros(), Image(normal((30, 30))), np.float32(1 / 30)], SQUARE)

# The mean of two pixels, which half of the time lies between two levels.
correct("""
    kernel void crossfade(write_only image2d_t out, read_only image2d_t a, read_only image2d_t b) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(out, at, (read_imagef(a, at) + read_imagef(b, at)) * 0.5f);
    }""", [Image(integers(0, 256, (SIDE, SIDE, 4), np.uint8)) for _ in range(3)], SQUARE)

# Bytes read as floats, which may be 1.5 ULP off, and truncated back.
correct("""
    kernel void unpack_levels(global int4 *out, read_only image2d_t in) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        out[at.y * 32 + at.x] = convert_int4(read_imagef(in, at) * 255);
    }""", [zeros(4 * N, np.int32), Image(integers(0, 256, (SIDE, SIDE, 4), np.uint8))], SQUARE)

# Floats copied to a half image, which may round to nearest or towards zero.
correct("""
    kernel void store_radiance(write_only image2d_t out, global const float4 *in) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(out, at, in[at.y * 32 + at.x]);
    }""", [Image(zeros((SIDE, SIDE, 4), np.float16)), decades(-3, 4, 4 * N)], SQUARE)

# A vignette written to a 16-bit image.
correct("""
    kernel void vignette(write_only image2d_t out) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(out, at, (float4)(pown(cos(length(convert_float2(at) - 15.2f) / 25), 4)));
    }""", [Image(zeros(SQUARE, np.uint16))], SQUARE)

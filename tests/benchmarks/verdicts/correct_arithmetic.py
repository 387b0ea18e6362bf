"""Valid kernels whose results depend on contraction, on the accuracy of built-ins, or on subnormals."""

import numpy as np

from case import SIDE, N, correct, decades, floats, integers, normal, uniform, zeros

# The discriminant of a quadratic whose roots nearly coincide, with the products in statements of their own.
correct("""
    kernel void discriminant(global float *out, global const float *root, global const float *leading) {
        int i = get_global_id(0);
        float a = leading[i], b = -2 * a * root[i], c = a * root[i] * root[i];
        float square = b * b;
        float product = 4 * a * c;
        out[i] = square - product;
    }""", [zeros(), uniform(1, 50), uniform(1, 3)])

# Orientation of points that are nearly in line, through helper functions.
correct("""
    float times(float a, float b) { return a * b; }
    float wedge(float2 u, float2 v) { return times(u.x, v.y) - u.y * v.x; }
    kernel void orientation(global char *side, global const float2 *p, global const float *t) {
        int i = get_global_id(0);
        float w = wedge(p[i], p[i] * t[i]);
        side[i] = (w > 0) - (w < 0);
    }""", [zeros(N, np.int8), normal(2 * N), uniform(1, 2)])

# (x - 1)^5 multiplied out by a macro, near its root.
correct("""
    #define HORNER(p, x, c) ((p) * (x) + (c))
    kernel void quintic(global float *out, global const float *in) {
        float x = in[get_global_id(0)];
        out[get_global_id(0)] = HORNER(HORNER(HORNER(HORNER(x - 5, x, 10), x, -10), x, 5), x, -1);
    }""", [zeros(), uniform(0.9, 1.1)])

# A resonant filter, which feeds its rounding back.
correct("""
    kernel void biquad(global float *out, global const float *in, float a1, float a2) {
        int first = get_global_id(0) * 256;
        float y1 = 0, y2 = 0;
        for (int k = first; k < first + 256; k++) {
            float y = 0.01f * in[k] - a1 * y1 - a2 * y2;
            y2 = y1;
            out[k] = y1 = y;
        }
    }""", [zeros(16 * 256), normal(16 * 256), np.float32(-1.985), np.float32(0.99)], 16)

# The Lorenz system, which amplifies rounding.
correct("""
    kernel void lorenz(global float3 *state) {
        float3 p = state[get_global_id(0)];
        for (int k = 0; k < 300; k++)
            p += 0.01f * (float3)(10 * (p.y - p.x), p.x * (28 - p.z) - p.y, p.x * p.y - 8 * p.z / 3);
        state[get_global_id(0)] = p;
    }""", [normal(4 * 256, 5, 4)], 256)

# The escape counts of a Julia set.
correct("""
    kernel void julia(global ushort *count) {
        int x = get_global_id(0), y = get_global_id(1), n = 0;
        float2 z = (float2)(x - 32, y - 32) / 23;
        while (n < 300 && dot(z, z) < 4) {
            z = (float2)(z.x * z.x - z.y * z.y - 0.8f, 2 * z.x * z.y + 0.156f);
            n++;
        }
        count[y * 64 + x] = n;
    }""", [zeros(64 * 64, np.uint16)], (64, 64))

# Gaussian elimination with pivoting, in a private array.
correct("""
    kernel void determinant(global float *out, global const float *matrices) {
        float m[4][4], det = 1;
        for (int k = 0; k < 16; k++) m[k / 4][k % 4] = matrices[get_global_id(0) * 16 + k];
        for (int c = 0; c < 4; c++) {
            for (int r = c + 1; r < 4; r++) {
                if (fabs(m[r][c]) <= fabs(m[c][c])) continue;
                for (int k = 0; k < 4; k++) { float t = m[r][k]; m[r][k] = m[c][k]; m[c][k] = t; }
                det = -det;
            }
            det *= m[c][c];
            for (int r = c + 1; r < 4; r++)
                for (int k = 3; k >= c; k--) m[r][k] -= m[r][c] / m[c][c] * m[c][k];
        }
        out[get_global_id(0)] = det;
    }""", [zeros(256), normal(16 * 256, 3, 0.05)], 256)

# A covariance in one pass, reduced in local memory.
correct("""
    kernel void covariance(global float *out, global const float2 *in) {
        local float4 sums[32];
        int lane = get_local_id(0);
        float2 v = in[get_global_id(0)];
        sums[lane] = (float4)(v, v.x * v.y, 1);
        for (int stride = 16; stride > 0; stride /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (lane < stride) sums[lane] += sums[lane + stride];
        }
        if (lane == 0) out[get_group_id(0)] = (sums[0].z - sums[0].x / sums[0].w * sums[0].y) / 31;
    }""", [zeros(32), normal(2 * N, 60, 0.5)], group=32)

# Option prices, with erf, log, exp and a difference of close terms.
correct("""
    float cdf(float x) { return 0.5f + 0.5f * erf(x * M_SQRT1_2_F); }
    kernel void black_scholes(global float *call, global const float *spot, global const float *years) {
        int i = get_global_id(0);
        float spread = 0.25f * sqrt(years[i]);
        float d = (log(spot[i] / 100) + 0.03f * years[i]) / spread + spread / 2;
        call[i] = spot[i] * cdf(d) - 100 * exp(-0.03f * years[i]) * cdf(d - spread);
    }""", [zeros(), uniform(40, 160), uniform(0.1, 2)])

# Binomial coefficients by lgamma, rounded to integers, and the beta function by tgamma.
correct("""
    kernel void binomial(global uint *ways, global float *beta, global const int *total, global const int *chosen) {
        int i = get_global_id(0);
        float n = total[i], k = chosen[i];
        ways[i] = convert_uint_sat_rte(exp(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)));
        beta[i] = tgamma(n / 3) * tgamma(k / 3) / tgamma((n + k) / 3);
    }""", [zeros(N, np.uint32), zeros(), integers(14, 32), integers(1, 14)])

# Distance and bearing between nearby places, with sincos, acos and atan2.
correct("""
    kernel void great_circle(global float2 *out, global const float2 *from, global const float2 *offset) {
        int i = get_global_id(0);
        float2 a = radians(from[i]), b = radians(from[i] + offset[i]);
        float cos_a, cos_b, sin_a = sincos(a.x, &cos_a), sin_b = sincos(b.x, &cos_b), east = b.y - a.y;
        out[i].x = 6371 * acos(clamp(sin_a * sin_b + cos_a * cos_b * cos(east), -1.0f, 1.0f));
        out[i].y = degrees(atan2(sin(east) * cos_b, cos_a * sin_b - sin_a * cos_b * cos(east)));
    }""", [zeros(2 * N), uniform(-70, 70, 2 * N), normal(2 * N, 0, 0.2)])

# The Mercator projection and back, less the start: nothing but rounding is left.
correct("""
    kernel void mercator_round_trip(global float *out, global const float *latitude) {
        float phi = latitude[get_global_id(0)];
        out[get_global_id(0)] = atan(sinh(asinh(tan(phi)))) - phi;
    }""", [zeros(), uniform(-1.5, 1.5)])

# The less common functions of the table, one in each lane.
correct("""
    kernel void function_table(global float16 *out, global const float *in) {
        float x = in[get_global_id(0)];
        out[get_global_id(0)] = (float16)(cbrt(x), exp10(x), expm1(x), log10(x), log1p(x), cosh(x), acosh(1 + x),
            atanh(x), asin(x), sinpi(x), cospi(x), atanpi(x), erfc(4 * x), rootn(x, 5), pown(x, 7), powr(x, 2.4f));
    }""", [zeros(16 * N), uniform(0.01, 0.99)])

# The PQ transfer curve, whose second pow amplifies the error of the first.
correct("""
    kernel void pq_encode(global ushort4 *out, global const float4 *light) {
        float4 y = pow(light[get_global_id(0)], (float4)(0.1593018f));
        float4 code = pow((0.8359375f + 18.8515625f * y) / (1 + 18.6875f * y), (float4)(78.84375f));
        out[get_global_id(0)] = convert_ushort4_sat(code * 65535);
    }""", [zeros(4 * N, np.uint16), decades(-4, 0, 4 * N)])

# GELU on vectors, whose negative tail cancels, stored as half.
correct("""
    kernel void gelu(global half *out, global const float8 *in) {
        float8 x = in[get_global_id(0)];
        vstore_half8(0.5f * x * (1 + tanh(0.7978846f * (x + 0.044715f * x * x * x))), get_global_id(0), out);
    }""", [zeros(8 * N, np.float16), normal(8 * N, 0, 2.5)])

# A phase that wraps, with hypot and fmod.
correct("""
    kernel void ripple_phase(global float *out, global const float2 *p, float wavelength) {
        float2 v = p[get_global_id(0)];
        out[get_global_id(0)] = fmod(hypot(v.x, v.y) / wavelength + 0.3f * v.x, 1.0f);
    }""", [zeros(), uniform(1, 900, 2 * N), np.float32(0.037)])

# The normals of thin triangles, as 3-vectors with an undefined fourth lane.
correct("""
    kernel void sliver_normals(global float3 *out, global const float3 *edge, global const float3 *bend) {
        int i = get_global_id(0);
        out[i] = normalize(cross(edge[i], edge[i] + bend[i]));
    }""", [zeros(4 * N), normal(4 * N), normal(4 * N, 0, 0.002)])

# Gram-Schmidt, and the dot product that should then be zero, in a struct with padding.
correct("""
    typedef struct { float4 tangent; float leftover; uchar flipped; } Frame;
    kernel void orthogonalise(global Frame *out, global const float4 *a, global const float4 *b) {
        int i = get_global_id(0);
        float4 n = a[i] / length(a[i]);
        Frame f;
        f.tangent = b[i] - dot(b[i], n) * n;
        f.leftover = dot(f.tangent, n);
        f.flipped = f.leftover < 0;
        out[i] = f;
    }""", [zeros(8 * N), normal(4 * N), normal(4 * N)])

# The soft edge of a disc, with distance, smoothstep and mix, packed into a word.
correct("""
    kernel void soft_disc(global uint *pixels, global float *signed_shade) {
        int x = get_global_id(0), y = get_global_id(1);
        float cover = smoothstep(0.2f, 0.45f, distance((float2)(x, y) / 31, (float2)(0.5f)));
        uint4 c = convert_uint4(255 * mix((float4)(0.2f, 0.6f, 0.8f, 1), (float4)(0.2f, 0.4f, 0, 1), cover));
        pixels[y * 32 + x] = c.x | c.y << 8 | c.z << 16 | c.w << 24;
        signed_shade[y * 32 + x] = mix(-7.3f, 7.1f, cover);
    }""", [zeros(N, np.uint32), zeros()], (SIDE, SIDE))

# A lookup whose index is a truncated quotient that is often a whole number.
correct("""
    kernel void tariff_lookup(global int *out, global const int *steps, global const int *table, float width) {
        int i = get_global_id(0);
        out[i] = table[(int)((steps[i] * width + 1.7f - 1.7f) / width)];
    }""", [zeros(N, np.int32), integers(1, 250), integers(0, 1 << 30, 256), np.float32(0.1)])

# Screened charges, summed in 32.32 fixed point.
correct("""
    kernel void screened_fixed(global long *energy, global const float *x) {
        int i = get_global_id(0);
        long sum = 0;
        for (int j = 0; j < 64; j++) {
            float r2 = mad(x[i] - x[j], x[i] - x[j], 0.3f);
            sum += (long)(exp(-0.4f * r2) * rsqrt(r2) * (j & 1 ? 0x1p32f : -0x1p32f));
        }
        energy[i] = sum;
    }""", [zeros(256, np.int64), normal(256)], 256)

# The shader's hash, which keeps only the lowest bits of a sine.
correct("""
    kernel void sine_hash(global float *out) {
        int x = get_global_id(0), y = get_global_id(1);
        float whole;
        out[y * 32 + x] = fract(sin(x * 12.9898f + y * 78.233f) * 43758.5453f, &whole);
    }""", [zeros()], (SIDE, SIDE))

# A product that passes through the subnormal range, which a device may flush.
correct("""
    kernel void rescaled_product(global float *out, global const float *a, global const float *b, float scale) {
        int i = get_global_id(0);
        out[i] = a[i] * b[i] * scale;
    }""", [zeros(), decades(-24, -17), decades(-22, -17), np.float32(1e36)])

# Subnormal inputs decide a branch and enter a logarithm.
correct("""
    kernel void log_of_tiny(global float *out, global const float *p) {
        float q = p[get_global_id(0)] * 1.5f;
        out[get_global_id(0)] = q > 0 ? log(q) : -200;
    }""", [zeros(), decades(-43, -33)])

# A second derivative by differences, in double.
correct("""
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
    double wave(double x) { return exp(-0.1 * x) * cos(3 * x); }
    kernel void curvature(global double *out, global const double *in, double h) {
        double x = in[get_global_id(0)];
        out[get_global_id(0)] = (wave(x - h) - 2 * wave(x) + wave(x + h)) / (h * h);
    }""", [zeros(N, np.float64), uniform(0, 9, N, np.float64), np.float64(1e-5)])

# Compensated sums of quotients, each of which may be 2.5 ULP off.
correct("""
    kernel void compensated_series(global float2 *out, global const float *offset) {
        float sum = 0, lost = 0;
        for (int k = 1; k < 500; k++) {
            float y = 3 / pow(k + offset[get_global_id(0)], 1.3f) - lost;
            float t = sum + y;
            lost = (t - sum) - y;
            sum = t;
        }
        out[get_global_id(0)] = (float2)(sum, lost);
    }""", [zeros(2 * 64), floats(np.arange(64) / 7)], 64)

// For compute.c: each work-item tries ROUNDS pairs of operands, and stores a hash of each group of results.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
#define ROUNDS 64

typedef double real;
real halve(double, int);

ulong scatter(ulong n) {
    n = (n ^ n >> 30) * 0xBF58476D1CE4E5B9ul;
    n = (n ^ n >> 27) * 0x94D049BB133111EBul;
    return n ^ n >> 31;
}

// Most have an exponent at which a format or an integer ends, and a fraction with a run of equal bits.
constant int exponents[16] = {0, 0, 1, 2, 53, 511, 873, 896, 970, 1023, 1024, 1075, 1150, 1535, 2046, 2047};
double operand(ulong seed) {
    ulong choice = scatter(seed), fraction = scatter(choice), run = ~0ul << (choice >> 8 & 63);
    ulong exponent = choice & 16 ? exponents[choice & 15] : choice & 32 ? 995 + (choice >> 16 & 63) : choice >> 53;
    switch (choice >> 24 & 7) {
    case 0: fraction = 0; break;
    case 1: fraction = run; break;
    case 2: fraction = ~run; break;
    case 3: fraction &= run; break;
    case 4: fraction &= ~run; break;
    case 5: fraction = -run; break;
    }
    return as_double(choice >> 40 << 63 | exponent << 52 | (fraction & 0xFFFFFFFFFFFFFul));
}

// OpenCL leaves the bits of a NaN open.
ulong bits(double x) { return x != x ? 1 : as_ulong(x); }
ulong float_bits(float x) { return (as_uint(x) & 0x7FFFFFFF) > 0x7F800000 ? 1 : as_uint(x); }
real halve(double x, int times) {
    for (double left = times; left; left -= 1) x /= 2;
    return x;
}

#define STORE(at, value) out[8 * get_global_id(0) + at] = scatter(out[8 * get_global_id(0) + at] + (value))

kernel void k(global ulong *out, global const float *in, global int *count) {
    for (int round = 0; round < ROUNDS; round++) {
        ulong seed = scatter(as_uint(in[get_global_id(0)]) + ((ulong)round << 32)), whole = seed >> (seed & 63);
        const double a = operand(seed);
        real b = round % 4 ? operand(~seed) : as_double(as_ulong(-a) + (seed >> 61)), c = a;
        float f = as_float((uint)seed >> (round % 2 * 9)), g = in[round];
        STORE(0, bits(a + b) + 3 * bits(a - b));
        STORE(1, bits(a * b));
        STORE(2, bits(a / b));
        STORE(3, (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | (a >= b) << 4 | (a > b) << 5 | !a << 6 |
                     (a && b) << 7 | (round & 1 || b) << 8 | (g < 0.5) << 9);
        STORE(4, bits(f) + 3 * float_bits(a));
        STORE(5, bits(whole) + 3 * bits(-(long)(whole >> 1)) + 5 * bits((int)whole) + 7 * bits((uint)whole) +
                     9 * bits((char)whole));
        if (a > -1 && a < 0x1p64) STORE(6, (ulong)a);
        if (a > -9e18 && a < 9e18) STORE(6, (long)a);
        if (a > -2e9 && a < 2e9) STORE(6, (int)a);
        c *= g, c += round, c -= -b, g *= 0.1;
        int n = round;
        n *= 1.7;
        float2 pair = (float2)(1.0 / 3 + g, (float)(round % 3 ? b : n));
        STORE(7, bits(c) + 3 * bits(halve(a, 3.9)) + 5 * float_bits(pair.x) + 7 * float_bits(pair.y) +
                     9 * bits((double)n / 7 * 0x1.8p-3 - .25e1));
    }
}

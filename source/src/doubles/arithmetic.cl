// IEEE 754 double precision in integers, rounded to nearest even. A `ulong` holds the bits of each `double`.

#define SIGN 0x8000000000000000ul
#define INF 0x7FF0000000000000ul
#define QUIET 0x7FF8000000000000ul
#define FRACTION 0x000FFFFFFFFFFFFFul

// The bits of `m` times 2 to the `e`, in the format that has this bias and this many bits of fraction. An `m` that is
// not exact must be odd and have at least 56 bits, so that it lies on the same side of each tie as the exact value.
ulong clreplay_f64_round(ulong m, int e, int bias, int bits) {
    if (m == 0) return 0;
    int zeros = (int)clz(m), biased = e + 63 - zeros + bias;
    if (biased > 2 * bias) return (ulong)(2 * bias + 1) << bits;
    int dropped = 63 - bits + max(1 - biased, 0);
    if (dropped > 64) return 0;
    ulong kept = m << zeros >> 1 >> (dropped - 1), rest = m << zeros << (64 - dropped);
    if (rest > SIGN || (rest == SIGN && (kept & 1) != 0)) kept++;
    // The leading bit adds 1 to the exponent, and a carry out of the fraction adds another.
    return ((ulong)max(biased - 1, 0) << bits) + kept;
}

ulong clreplay_f64_pack(ulong sign, ulong m, int e) { return (sign & SIGN) | clreplay_f64_round(m, e, 1023, 52); }

// The magnitude of a finite `a` is its significand times 2 to its exponent.
ulong clreplay_f64_significand(ulong a) { return (a & FRACTION) | ((a & INF) != 0 ? FRACTION + 1 : 0); }
int clreplay_f64_exponent(ulong a) { return max((int)((a & INF) >> 52), 1) - 1075; }

ulong clreplay_f64_add(ulong a, ulong b) {
    ulong large = (a & ~SIGN) < (b & ~SIGN) ? b : a, small = a ^ b ^ large;
    if ((large & ~SIGN) > INF || ((large ^ SIGN) == small && (large & INF) == INF)) return large | QUIET;
    if ((large & INF) == INF) return large;
    int e = clreplay_f64_exponent(large), gap = min(e - clreplay_f64_exponent(small), 63);
    ulong x = clreplay_f64_significand(large) << 10, y = clreplay_f64_significand(small) << 10;
    y = y >> gap | (y >> gap << gap != y ? 1 : 0);
    ulong sum = ((a ^ b) & SIGN) != 0 ? x - y : x + y;
    return clreplay_f64_pack(sum == 0 ? a & b : large, sum, e - 10);
}

ulong clreplay_f64_subtract(ulong a, ulong b) { return clreplay_f64_add(a, b ^ SIGN); }

ulong clreplay_f64_multiply(ulong a, ulong b) {
    ulong large = max(a & ~SIGN, b & ~SIGN), small = min(a & ~SIGN, b & ~SIGN), sign = (a ^ b) & SIGN;
    if (large > INF || (large == INF && small == 0)) return large | QUIET;
    if (large == INF) return sign | INF;
    if (small == 0) return sign;
    ulong x = clreplay_f64_significand(a), y = clreplay_f64_significand(b);
    int i = (int)clz(x), j = (int)clz(y);
    x <<= i;
    y <<= j;
    int e = clreplay_f64_exponent(a) - i + clreplay_f64_exponent(b) - j + 64;
    return clreplay_f64_pack(sign, mul_hi(x, y) | (x * y != 0 ? 1 : 0), e);
}

ulong clreplay_f64_divide(ulong a, ulong b) {
    ulong x = a & ~SIGN, y = b & ~SIGN, sign = (a ^ b) & SIGN, quotient = 0;
    if (max(x, y) > INF || (x == y && (x == 0 || x == INF))) return max(x, y) | QUIET;
    if (x == INF || y == 0) return sign | INF;
    if (x == 0 || y == INF) return sign;
    x = clreplay_f64_significand(a);
    y = clreplay_f64_significand(b);
    int i = (int)clz(x) - 11, j = (int)clz(y) - 11;
    x <<= i;
    y <<= j;
    // Long division, 10 bits at a time.
    for (int step = 0; step < 6; step++) {
        ulong digit = (x << 10) / y;
        quotient = quotient << 10 | digit;
        x = (x << 10) - digit * y;
    }
    int e = clreplay_f64_exponent(a) - i - clreplay_f64_exponent(b) + j - 60;
    return clreplay_f64_pack(sign, quotient | (x != 0 ? 1 : 0), e);
}

// Whether the relation is among those wanted: 1 is less, 2 equal, 4 greater and 8 unordered.
int clreplay_f64_compare(int wanted, ulong a, ulong b) {
    long x = (long)(a & ~SIGN), y = (long)(b & ~SIGN);
    if (max(x, y) > (long)INF) return (wanted & 8) != 0;
    if ((a & SIGN) != 0) x = -x;
    if ((b & SIGN) != 0) y = -y;
    return (wanted & (x < y ? 1 : x == y ? 2 : 4)) != 0;
}

__attribute__((overloadable)) ulong clreplay_f64_from(ulong n) { return clreplay_f64_pack(0, n, 0); }
__attribute__((overloadable)) ulong clreplay_f64_from(uint n) { return clreplay_f64_pack(0, n, 0); }
// rusticl 22.3 gets `n < 0 ? -n : n` wrong for an `n` that was widened from `int`.
__attribute__((overloadable)) ulong clreplay_f64_from(long n) { return clreplay_f64_pack((ulong)n, abs(n), 0); }
__attribute__((overloadable)) ulong clreplay_f64_from(int n) { return clreplay_f64_from((long)n); }
__attribute__((overloadable)) ulong clreplay_f64_from(float value) {
    ulong bits = as_uint(value), sign = bits >> 31 << 63, fraction = bits & 0x7FFFFF;
    int biased = (int)(bits >> 23 & 255);
    if (biased == 255) return sign | (fraction != 0 ? QUIET : INF) | fraction << 29;
    return clreplay_f64_pack(sign, fraction | (biased != 0 ? 0x800000 : 0), max(biased, 1) - 150);
}

float clreplay_f64_to_float(ulong a) {
    ulong bits = clreplay_f64_round(clreplay_f64_significand(a), clreplay_f64_exponent(a), 127, 23);
    if ((a & ~SIGN) > INF) bits = 0x7FC00000 | (a & FRACTION) >> 29;
    return as_float((uint)(a >> 63 << 31 | bits));
}

// Rounds towards zero. The caller casts the result, and OpenCL leaves open what a value out of range gives.
ulong clreplay_f64_to_integer(ulong a) {
    int e = clamp(clreplay_f64_exponent(a), -63, 63);
    ulong m = clreplay_f64_significand(a), whole = e < 0 ? m >> -e : m << e;
    return (a & SIGN) != 0 ? -whole : whole;
}

#undef SIGN
#undef INF
#undef QUIET
#undef FRACTION

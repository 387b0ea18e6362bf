// The functions that add noise, for any floating-point scalar or vector. generated_functions.rs fills in the capitals:
//
//   TYPE, SCALAR       the type, and its scalar
//   BITS, WORDS        as many unsigned integers, of the same size and of 32 bits
//   ONE                the lowest bit of the exponent; FRACTION, EXPONENT and MAGNITUDE are masks
//   NOISE_name         the function of that name here, for the same type
//
// `run` is the kernel's last argument. `run.x` is a random odd number, or 0 for no noise, and `site` is a random odd
// number for each place in the source. `run.y` masks the bits of a value that take part in choosing its error.
//
// An error depends only on those and the value. So work-items that compute the same number take the same branch, and
// all of them still reach a barrier.

//: hash
WORDS NOISE_hash(uint key, uint mask, TYPE value) {
    BITS bits = AS_BITS(value);
    return (TO_WORDS((BITS)(bits ^ bits >> SHIFT ^ bits >> 2 * SHIFT)) & mask) * key + key * 0x9E3779B9u;
}

//: pick
// A number from -1 to 1, which is one of those two half of the time.
TYPE NOISE_pick(uint key, uint mask, TYPE value) {
    TYPE wide = TO_TYPE(AS_INTS(NOISE_hash(key, mask, value)) >> 21) * (SCALAR)0x1p-9f;
    return wide > (TYPE)1 ? (TYPE)1 : wide < (TYPE)-1 ? (TYPE)-1 : wide;
}

//: scale
// The size of a value, in proportion to its ULP. All subnormal numbers have that of the least normal one.
TYPE NOISE_scale(TYPE value) {
    BITS size = AS_BITS(value) & MAGNITUDE;
    return AS_TYPE(size != ZERO & size < ONE ? (BITS)ONE : size);
}

//: off
// `r`, off by up to `bound`.
TYPE NOISE_off(uint4 run, uint site, TYPE r, TYPE bound) {
    TYPE error = NOISE_pick(run.x * site, run.y, r) * bound;
    return error != (TYPE)0 & (AS_BITS(error) & EXPONENT) != EXPONENT ? r + error : r;
}

//: product
// `p`, which is a * b, or a neighbour of it if rounding lost some bits. If `run.y` lacks just one of its two lowest bits,
// all products go up, or all down. Any way of fusing a sum of products lies between those two.
TYPE NOISE_product(uint4 run, uint site, uint mask, TYPE a, TYPE b, TYPE p) {
    uint key = run.x * site;
    BITS bits = AS_BITS(p), ma = AS_BITS(a) & FRACTION | ONE, mb = AS_BITS(b) & FRACTION | ONE;
    BITS lost = ma * mb & ((BITS)(bits & FRACTION | ONE) < ma ? (BITS)(ONE | FRACTION) : (BITS)FRACTION);
    BITS step = TO_BITS(AS_INTS(NOISE_hash(key, mask, p)) >> 31 | (int)(key & 1));
    BITS up = bits > MAGNITUDE ? (BITS)~ZERO : (BITS)1, exponent = (bits & EXPONENT) - ONE;
    step = run.y == ~1u ? up : run.y == ~2u ? (BITS)-up : step;
    return lost != ZERO & exponent < (BITS)(EXPONENT - ONE - ONE) ? AS_TYPE((BITS)(bits + step)) : p;
}

//: sum
// `s`, which is a + b, as another grouping of a longer sum might leave it. The error goes in before the rounding, which
// then has no bias. So the runs also show the bias of the source's own order, as in a long sum of equal terms. Short
// numbers add up exactly in any order, and so do counts.
TYPE NOISE_sum(uint key, TYPE a, TYPE b, TYPE s) {
    TYPE large = fabs(a) < fabs(b) ? b : a, small = fabs(a) < fabs(b) ? a : b;
    TYPE ulp = AS_TYPE((BITS)(AS_BITS(large) & EXPONENT)) * EPSILON;
    TYPE error = TO_TYPE(AS_INTS(NOISE_hash(key, ~0u, s)) >> 21) * (SCALAR)0x1p-10f * ulp;
    BITS long_bits = large == trunc(large) & small == trunc(small) & ulp < (TYPE)1 ? (BITS)ZERO : (BITS)LOW_HALF;
    BITS low = AS_BITS(small) & LOW_HALF | AS_BITS(large) & long_bits;
    return error != (TYPE)0 & small != (TYPE)0 & low != ZERO & (AS_BITS(s) & EXPONENT) != EXPONENT
               ? large + (small + error)
               : s;
}

//: flushed
// A device that flushes cannot compute with a subnormal number. So one becomes either zero or the least normal number,
// and the results for its true value lie between the two.
TYPE NOISE_flushed(uint4 run, uint site, TYPE value) {
    BITS bits = AS_BITS(value), size = bits & MAGNITUDE;
    BITS end = NOISE_pick(run.x * site, run.y, value) > (TYPE)0 ? (BITS)ONE : (BITS)ZERO;
    return run.x ? size != ZERO & size < ONE ? AS_TYPE((BITS)(bits ^ size | end)) : value : value;
}

//: subnormal
// A subnormal number with the sign of a zero.
TYPE NOISE_subnormal(uint4 run, TYPE zero) {
    return run.x ? AS_TYPE((BITS)(AS_BITS(zero) | FRACTION)) : zero;
}

//: signless
TYPE NOISE_signless(uint4 run, uint site, TYPE value) {
    BITS bits = AS_BITS(value);
    return (bits & MAGNITUDE) == ZERO & NOISE_pick(run.x * site, run.y, value) > (TYPE)0
               ? AS_TYPE((BITS)(bits ^ (BITS)~MAGNITUDE))
               : value;
}

//: cross_terms
// The size of the products that `cross` subtracts, given the sizes of its operands.
TYPE NOISE_cross_terms(TYPE a, TYPE b) {
    TYPE terms = 0;
    terms.xyz = a.yzx * b.zxy + a.zxy * b.yzx;
    return terms;
}


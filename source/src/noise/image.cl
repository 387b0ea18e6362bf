// The functions that add noise to the conversions of pixels, in the terms of noise.cl.

//: srgb_level
// At most how much one level of an sRGB channel is worth near this value.
TYPE NOISE_srgb_level(TYPE value) {
    return ((SCALAR)0.08f + (SCALAR)2.3f * sqrt(fabs(value))) * (SCALAR)(1.0f / 255);
}

//: to_half
// A half may be rounded to the nearest or towards zero, and a subnormal one may be flushed.
TYPE NOISE_to_half(uint4 run, uint site, TYPE value) {
    TYPE pick = NOISE_pick(run.x * site, run.y, value);
    BITS bits = AS_BITS(value), down = bits & ~0x1FFFu, nearest = bits + 0xFFFu + (bits >> 13 & 1) & ~0x1FFFu;
    TYPE rounded = AS_TYPE(pick > (TYPE)0 ? fabs(value) < 0x1p-14f ? (BITS)0 : down : nearest);
    return pick != (TYPE)0 & value == value ? rounded : value;
}

// The functions that add noise to the conversions of pixels, in the terms of noise.cl.

//: levels
// The largest integer that a channel holds, or 0 if it is not normalised.
float NOISE_levels(int type) {
    return type == CLK_UNORM_INT8                                       ? 255
           : type == CLK_SNORM_INT8                                     ? 127
           : type == CLK_UNORM_INT16                                    ? 65535
           : type == CLK_SNORM_INT16                                    ? 32767
           : type == CLK_UNORM_SHORT_565 || type == CLK_UNORM_SHORT_555 ? 31
           : type == CLK_FLOAT || type == CLK_HALF_FLOAT                ? 0
                                                                        : 1023;
}

//: slope
// How many steps of an sRGB channel's size one step of it is worth, at most. Those orders are 0x10BF to 0x10C2.
TYPE NOISE_slope(TYPE value, int order) {
    return order >= 0x10BF && order <= 0x10C2 ? (SCALAR)0.08f + (SCALAR)2.3f * sqrt(fabs(value)) : (TYPE)0;
}

//: read
// A normalised channel is read within 1.5 ULP, an sRGB one within half a step. 0 and 1 are exact.
TYPE NOISE_read(uint4 run, uint site, TYPE value, int type, int order) {
    TYPE bound = fabs(value) * (SCALAR)(1.5f * EPSILON) + NOISE_slope(value, order) * (SCALAR)(0.5f / 255);
    bound = value == (TYPE)0 | fabs(value) == (TYPE)1 ? (TYPE)0 : bound;
    return NOISE_levels(type) > 0 ? NOISE_off(run, site, value, bound) : value;
}

//: filtered
// A filter may work in the channel's own precision, or else in floats.
TYPE NOISE_filtered(uint4 run, uint site, TYPE value, int type, int order) {
    float levels = NOISE_levels(type);
    TYPE relative = fabs(value) * (SCALAR)(type == CLK_HALF_FLOAT ? 0x1p-10f : 4 * EPSILON);
    return NOISE_off(run, site, value, levels > 0 ? (NOISE_slope(value, order) + 1) * (SCALAR)(1 / levels) : relative);
}

//: written
// A normalised channel is written within 0.6 of a step, which is 0.1 more than rounding takes. A half may be rounded to
// the nearest or towards zero, and a subnormal one may be flushed.
TYPE NOISE_written(uint4 run, uint site, TYPE value, int type, int order) {
    float levels = NOISE_levels(type);
    TYPE pick = NOISE_pick(run.x * site, run.y, value), slope = NOISE_slope(value, order);
    if (levels > 0) return pick != (TYPE)0 ? value + pick * (slope > (TYPE)0 ? slope : (TYPE)1) * (0.1f / levels) : value;
    if (type != CLK_HALF_FLOAT) return value;
    BITS bits = AS_BITS(value), down = bits & ~0x1FFFu, nearest = bits + 0xFFFu + (bits >> 13 & 1) & ~0x1FFFu;
    TYPE half_value = AS_TYPE(pick > (TYPE)0 ? fabs(value) < 0x1p-14f ? (BITS)0 : down : nearest);
    return pick != (TYPE)0 & value == value ? half_value : value;
}

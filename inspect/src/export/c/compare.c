/* Tells rounding from faults, by the rules that clreplay itself applies.
 *
 * Integers must be equal, but pixels rounded from floats may be one step off. A float may be off by a fraction of
 * itself. Where sums cancel no such bound fits, so a larger error passes if the next larger values show as much
 * noise. */
#include "support.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WITNESSES = 32, /* How many of the next larger values that differ show what noise there is. */
    GROWTH = 8,     /* How far an error may exceed the largest of theirs. */
    PATTERN = 3,    /* This many suspect values make a pattern, where fewer are outliers. */
    PEERS = 4,      /* An outlier with more differing values than this below NEAR times its size */
    NEAR = 64,      /* has only those as witnesses. */
    HANDFUL = 16,   /* So few values cannot show what noise there is. */
    GAIN = 1024,    /* How far above the inputs the operands of a sum may grow. */
    MANY = 4,       /* One in this many of the differing values are many. */
    FEW_STEPS = 16, /* An update that is off by more representable values has not merely converged. */
    FEW = 20,       /* Of the pixels rounded from floats, one in this many may be a step off. */
    SAMPLES = 5
};

/* One scalar whose bits differ. */
struct value {
    size_t at;
    char type;
    cl_ulong recorded_bits, actual_bits;
    double recorded, actual, size, error;
    enum { EXCUSED, STEPPED, FAULT } verdict;
};

/* The comparison in hand. */
static const struct expected *what;
static struct rule rule;
static bool exact;
static double largest;          /* Of the recorded floats, */
static size_t floats, nonzeros; /* how many are not zero, and how many scalars are not zero on both sides. */
static size_t binades[1 << 12]; /* How many of those floats have each exponent. */
static size_t scalars, element_size;

static size_t size_of(char type) {
    return strchr("lLd", type) ? 8 : strchr("iIf", type) ? 4 : strchr("sSh", type) ? 2 : 1;
}

static bool is_float(char type) { return type == 'h' || type == 'f' || type == 'd'; }
static double smallest_normal(char type) { return type == 'h' ? ldexp(1, -14) : type == 'f' ? FLT_MIN : DBL_MIN; }
static bool is_subnormal(char type, double value) { return value != 0 && fabs(value) < smallest_normal(type); }

static cl_ulong bits_at(const unsigned char *bytes, char type) {
    cl_ulong bits = 0;
    for (size_t i = size_of(type); i--;) bits = bits << 8 | bytes[i];
    return bits;
}

static double real(char type, cl_ulong bits) {
    const cl_ulong sign = (cl_ulong)1 << (8 * size_of(type) - 1);
    union {
        cl_ulong wide;
        cl_uint narrow;
        double d;
        float f;
    } pun;
    if (type == 'd') return pun.wide = bits, pun.d;
    if (type == 'f') return pun.narrow = (cl_uint)bits, pun.f;
    if (type == 'h') {
        const int exponent = bits >> 10 & 31, fraction = bits & 1023;
        const double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
        return exponent == 31 && fraction ? NAN : (bits & sign ? -1 : 1) * (exponent == 31 ? INFINITY : size);
    }
    return strchr("csil", type) && bits & sign ? -(double)(2 * sign - bits) : (double)bits;
}

/* Rises with the value, by one for each representable value. */
static cl_ulong rank(char type, cl_ulong bits) {
    const cl_ulong sign = (cl_ulong)1 << (8 * size_of(type) - 1);
    if (is_float(type)) return bits & sign ? sign - (bits ^ sign) : sign + bits;
    return strchr("csil", type) ? bits ^ sign : bits;
}

static cl_ulong apart(cl_ulong a, cl_ulong b) { return a > b ? a - b : b - a; }

static cl_ulong steps(const struct value *v) {
    return apart(rank(v->type, v->recorded_bits), rank(v->type, v->actual_bits));
}

/* ---- Floats ---- */

static char precision(char stored) {
    const char computed = rule.precision ? rule.precision : stored;
    return computed == 'h' ? 'h' : computed == 'd' && stored == 'd' ? 'd' : 'f';
}

static double rtol(char type) { return precision(type) == 'h' ? ldexp(1, -8) : precision(type) == 'd' ? 1e-10 : 1e-4; }

static double inputs(void) { return what->inputs == 0 ? fmax(largest, what->uploads) : fmax(what->inputs, 0); }

/* The size of what was summed, which the largest output may show to have grown beyond the inputs. */
static double operands(void) { return fmax(inputs(), fmin(largest, GAIN * inputs())); }

/* What is left when values of this size cancel. */
static double residue(char type, double size) {
    return ldexp(size, precision(type) == 'h' ? -12 : precision(type) == 'd' ? -51 : -22);
}

static double filter_noise(void) { return rule.filtered ? operands() / 256 : 0; }

/* The largest error that any evidence excuses. */
static double ceiling(const struct value *v) {
    const double relative = fmax(rtol(v->type), rule.approximate ? 1.0 / 1024 : 0);
    if (!rule.cancels) return relative * v->size;
    return relative * largest + GROWTH * GROWTH * residue(v->type, inputs()) + filter_noise();
}

static bool is_number(const struct value *v) {
    const bool integer =
        rule.holds_integers && (is_subnormal(v->type, v->recorded) || is_subnormal(v->type, v->actual));
    return isfinite(v->recorded) && isfinite(v->actual) && !integer;
}

static bool is_close(const struct value *v) {
    if (exact || !is_number(v)) return false;
    if (settings.bounded) return v->error <= settings.atol + settings.rtol * v->size || steps(v) <= settings.ulp;
    /* Devices may flush subnormal values to zero. */
    const bool flushed = (v->recorded == 0 || v->actual == 0) && is_subnormal(v->type, v->size + fabs(v->actual));
    return v->error <= rtol(v->type) * v->size || steps(v) <= 1 || flushed;
}

/* Whether an inexact function alone explains the error. */
static bool is_native_error(const struct value *v) {
    return rule.approximate && precision(v->type) != 'd' && v->error <= v->size / 2048;
}

static bool shows_cancellation(const struct value *v) { return is_close(v) && v->error > rtol(v->type) / 16 * v->size; }

static int by_falling_size(const void *left, const void *right) {
    const struct value *a = *(struct value *const *)left, *b = *(struct value *const *)right;
    return a->size > b->size ? -1 : a->size < b->size ? 1 : a->at < b->at ? -1 : 1;
}

/* Whether the witnesses up to a size show errors near this value's. */
static bool is_shown(const struct value *v, struct value *const *witnesses, size_t count, double limit) {
    double noise = 0;
    for (size_t i = 0; i < count && i < WITNESSES; i++)
        if (witnesses[i]->size <= limit) noise = fmax(noise, witnesses[i]->error);
    return v->error <= GROWTH * noise;
}

static size_t *binade(double size) { return binades + (1 << 11) + ilogb(size); }

/* Whether values of this size are common, as in an array with a wide range, rather than left by cancellation. */
static bool spreads_down_to(double size) {
    size_t alike = 0, larger = 0;
    for (int i = -3; i < 10 && isnormal(size); i++) *(i < 4 ? &alike : &larger) += binade(size)[i];
    return alike > PEERS && 4 * alike > larger;
}

/* Whether many values of an update in place are off by half of what it changed. If so, just those are faults. */
static bool blame_undone(struct value *values, size_t count, const unsigned char *before) {
    bool *undone = room(count * sizeof *undone);
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        const struct value *v = values + i;
        const double change = fabs(v->recorded - real(v->type, bits_at(before + v->at, v->type)));
        const bool is_slight = is_float(v->type) && change > 0 && change <= GROWTH * rtol(v->type) * v->size;
        found += undone[i] = is_slight && 2 * v->error >= change && steps(v) > FEW_STEPS;
    }
    if (found < PATTERN || MANY * found < count) return false;
    for (size_t i = 0; i < count; i++) values[i].verdict = undone[i] ? FAULT : EXCUSED;
    return true;
}

/* Excuses the faults among the floats that are only noise. */
static void weigh_noise(struct value *values, size_t count) {
    struct value **sorted = room(count * sizeof *sorted), *witnesses[WITNESSES], *cancelling[WITNESSES];
    size_t numbers = 0, suspects = 0, above = 0, seen = 0, seen_to_cancel = 0;
    bool cancelled = false;
    for (struct value *v = values; v < values + count; v++) {
        if (!is_float(v->type)) continue;
        suspects += v->verdict == FAULT;
        above += v->verdict == FAULT && v->actual > v->recorded;
        cancelled |= shows_cancellation(v);
        if (is_number(v)) sorted[numbers++] = v;
    }
    if (!suspects) return;
    /* Noise is not all in one direction. */
    const size_t minority = above < suspects - above ? above : suspects - above;
    const bool is_offset = !rule.approximate && !rule.filtered && suspects >= WITNESSES && MANY * suspects >= numbers &&
                           WITNESSES * minority <= suspects;
    qsort(sorted, numbers, sizeof *sorted, by_falling_size);
    for (size_t i = 0; i < numbers; i++) {
        struct value *v = sorted[i];
        if (v->verdict == FAULT && v->error <= ceiling(v)) {
            bool is_noise;
            if (is_offset) {
                is_noise = v->error <= residue(v->type, inputs());
            } else if (suspects >= PATTERN || floats <= HANDFUL) {
                const bool early = seen < WITNESSES;
                const bool is_large = early || GROWTH * v->size >= largest;
                is_noise = (is_large && rule.approximate) || is_shown(v, witnesses, seen, DBL_MAX) ||
                           is_shown(v, cancelling, seen_to_cancel, NEAR * v->size) ||
                           v->error <= fmax(residue(v->type, operands()) * (early ? GROWTH : 1), filter_noise());
            } else {
                size_t peers = 0;
                for (size_t j = 0; j < numbers; j++) peers += sorted[j]->size <= NEAR * v->size;
                /* Operands one step apart leave a difference that is a power of two. */
                int exponent;
                const bool plausible = cancelled || frexp(v->error, &exponent) == 0.5;
                const bool crowded = peers > PEERS || spreads_down_to(v->size);
                is_noise = is_shown(v, witnesses, seen, crowded ? NEAR * v->size : DBL_MAX) ||
                           (plausible && v->error <= residue(v->type, inputs()));
            }
            if (is_noise || is_native_error(v)) v->verdict = EXCUSED;
        }
        if (v->verdict == EXCUSED) witnesses[seen++ % WITNESSES] = v;
        if (shows_cancellation(v)) cancelling[seen_to_cancel++ % WITNESSES] = v;
    }
}

/* ---- Integers ---- */

static void judge_integer(struct value *v) {
    cl_ulong most = rule.bits[0] ? 0 : steps(v);
    for (int i = 0, shift = 0; rule.bits[i]; shift += rule.bits[i++]) {
        const cl_ulong mask = ((cl_ulong)1 << rule.bits[i]) - 1;
        const cl_ulong channel = apart(v->recorded_bits >> shift & mask, v->actual_bits >> shift & mask);
        if (channel > most) most = channel;
    }
    const double allowed = (rule.rounded || rule.normalised) && !exact ? fmax(floor(settings.atol), 1) : 0;
    v->verdict = most > allowed ? FAULT : most > settings.atol && !rule.normalised ? STEPPED : EXCUSED;
}

/* ---- Lists whose order an atomic counter decided ---- */

/* Integers sort first, since rounding cannot disturb their order. */
static int by_value(const void *a, const void *b) {
    for (int pass = 0; pass < 2; pass++) {
        size_t at = 0;
        for (const char *type = rule.element; *type; at += size_of(*type++)) {
            if (*type == '.' || is_float(*type) != pass) continue;
            const cl_ulong left = rank(*type, bits_at((const unsigned char *)a + at, *type));
            const cl_ulong right = rank(*type, bits_at((const unsigned char *)b + at, *type));
            if (left != right) return left < right ? -1 : 1;
        }
    }
    return 0;
}

/* Rearranges both lists, so that each element lies beside its equal or else beside its likeliest partner. */
static void pair_up(const unsigned char **recorded, const unsigned char **actual, size_t size) {
    const size_t start = (element_size - what->phase % element_size) % element_size, step = element_size;
    unsigned char *lists[2] = {memcpy(room(size), *recorded, size), memcpy(room(size), *actual, size)};
    unsigned char *moved[2] = {room(size), room(size)}, *left[2] = {room(size), room(size)};
    size_t length = 0, next[2] = {0, 0}, unpaired[2] = {0, 0}, used = 0;
    for (size_t at = start; at + step <= size; at += step) {
        if (!by_value(lists[0] + at, lists[1] + at)) continue;
        for (int side = 0; side < 2; side++) memcpy(moved[side] + length, lists[side] + at, step);
        length += step;
    }
    for (int side = 0; side < 2; side++) qsort(moved[side], length / step, step, by_value);
    while (next[0] < length || next[1] < length) {
        const int order = next[0] == length   ? 1
                          : next[1] == length ? -1
                                              : by_value(moved[0] + next[0], moved[1] + next[1]);
        const int side = order > 0;
        if (order) memcpy(left[side] + unpaired[side], moved[side] + next[side], step), unpaired[side] += step;
        else next[1] += step;
        next[side] += step;
    }
    for (size_t at = start; at + step <= size; at += step) {
        if (!by_value(lists[0] + at, lists[1] + at)) continue;
        if (used < unpaired[0]) memcpy(lists[0] + at, left[0] + used, step);
        memcpy(lists[1] + at, used < unpaired[1] ? left[1] + used : lists[0] + at, step);
        used += step;
    }
    *recorded = lists[0];
    *actual = lists[1];
}

/* ---- The comparison ---- */

static bool is_unwritten(const unsigned char *mask, const unsigned char *actual, size_t at, size_t size) {
    const size_t word = at / 4 * 4;
    if (!mask || !mask[at]) return false;
    /* Fewer than four such bytes come about by chance. */
    for (size_t i = word; mask[at] == MAYBE_UNWRITTEN && i < word + 4 && i < size; i++)
        if (actual[i] != FRESH_BYTE) return false;
    return true;
}

/* Surveys the scalars, and counts those that differ. They are put in `values`, if that is given. */
static size_t find_differing(const unsigned char *recorded, const unsigned char *actual, const unsigned char *mask,
                             size_t size, struct value *values) {
    const char *next = rule.element;
    size_t count = 0, passed = 0;
    largest = 0;
    floats = nonzeros = scalars = 0;
    memset(binades, 0, sizeof binades);
    while (passed < what->phase % element_size) passed += size_of(*next++);
    /* What is here of a scalar that an end cuts through counts as bytes. */
    for (size_t at = 0, cut = passed - what->phase % element_size; at < size;) {
        if (!*next) next = rule.element;
        const char type = at < cut || at + size_of(*next) > size ? 'C' : *next++;
        const size_t length = size_of(type);
        struct value v = {.at = at, .type = type};
        at += length;
        if (type == '.') continue;
        v.recorded_bits = bits_at(recorded + v.at, type);
        v.actual_bits = bits_at(actual + v.at, type);
        v.recorded = real(type, v.recorded_bits);
        v.size = fabs(v.recorded);
        scalars++;
        nonzeros += v.recorded_bits || v.actual_bits;
        if (is_float(type) && isnormal(v.size)) largest = fmax(largest, v.size), floats++, ++*binade(v.size);
        if (v.recorded_bits == v.actual_bits) continue;
        if (is_unwritten(mask, actual, v.at, size) || is_unwritten(mask, actual, at - 1, size)) continue;
        v.actual = real(type, v.actual_bits);
        v.error = fabs(v.actual - v.recorded);
        if (isnan(v.recorded) && isnan(v.actual) && !rule.holds_integers) continue;
        if (is_float(type)) v.verdict = is_close(&v) ? EXCUSED : FAULT;
        else judge_integer(&v);
        if (values) values[count] = v;
        count++;
    }
    return count;
}

static void print_value(char type, cl_ulong bits) {
    const cl_ulong sign = (cl_ulong)1 << (8 * size_of(type) - 1);
    if (is_float(type)) printf(" %24.*g", type == 'd' ? 17 : 9, real(type, bits));
    else if (strchr("csil", type)) printf(" %24lld", (long long)((bits ^ sign) - sign));
    else printf(" %24llu", (unsigned long long)bits);
}

void compare(const char *name, const struct expected *expected, const unsigned char *recorded,
             const unsigned char *actual, const unsigned char *mask, size_t size) {
    what = expected;
    rule = what->as ? *what->as : (struct rule){.element = "C"};
    exact = settings.exact || what->exact;
    element_size = 0;
    for (const char *type = rule.element; *type; type++) element_size += size_of(*type);
    if (rule.unordered && !exact) pair_up(&recorded, &actual, size);

    const size_t count = find_differing(recorded, actual, mask, size, NULL);
    struct value *values = room(count * sizeof *values);
    find_differing(recorded, actual, mask, size, values);
    if (!exact && !settings.bounded && (rule.cancels || rule.approximate) &&
        !(what->before && !rule.approximate && blame_undone(values, count, read_file(what->before))))
        weigh_noise(values, count);

    size_t stepped = 0, faults = 0;
    for (size_t i = 0; i < count; i++) stepped += values[i].verdict == STEPPED;
    const bool few = stepped <= 1 || stepped <= nonzeros / FEW;
    for (const struct value *v = values; v < values + count; v++) {
        if (v->verdict == EXCUSED || (v->verdict == STEPPED && few) || faults++ >= SAMPLES) continue;
        if (faults == 1) printf("%12s %24s %24s\n", "index", "recorded", "here");
        printf("%12llu", (unsigned long long)((what->offset + v->at) / size_of(v->type)));
        print_value(v->type, v->recorded_bits);
        print_value(v->type, v->actual_bits);
        printf("\n");
    }
    if (faults)
        stop(FAILED, "%s: %llu of %llu values differ from %s", name, (unsigned long long)faults,
             (unsigned long long)scalars, what->file);
}

/* Applies the allowances that clreplay wrote beside the recorded values. It has no rule of its own: a value without an
 * allowance must be exact. */
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 5 };

/* The type of the current comparison. */
static struct buffer_type compared;
static size_t element_size;

static size_t size_of(char type) {
    return strchr("lLd", type) ? 8 : strchr("iIf", type) ? 4 : strchr("sSh", type) ? 2 : 1;
}

static bool is_float(char type) { return type == 'h' || type == 'f' || type == 'd'; }
static cl_ulong sign_of(char type) { return (cl_ulong)1 << (8 * size_of(type) - 1); }

static cl_ulong bits_at(const unsigned char *bytes, char type) {
    cl_ulong bits = 0;
    for (size_t i = size_of(type); i--;) bits = bits << 8 | bytes[i];
    return bits;
}

static double real(char type, cl_ulong bits) {
    union {
        cl_ulong wide;
        cl_uint narrow;
        double d;
        float f;
    } pun;
    if (type == 'd') return pun.wide = bits, pun.d;
    if (type == 'f') return pun.narrow = (cl_uint)bits, pun.f;
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return exponent == 31 && fraction ? NAN : (bits & sign_of(type) ? -1 : 1) * (exponent == 31 ? INFINITY : size);
}

/* Rises with the value, by one for each representable value. A ulong counts as signed, as in clreplay. */
static cl_ulong rank(char type, cl_ulong bits) {
    const cl_ulong sign = sign_of(type);
    if (is_float(type)) return bits & sign ? sign - (bits ^ sign) : sign + bits;
    return strchr("csilL", type) ? bits ^ sign : bits;
}

static cl_ulong distance(cl_ulong a, cl_ulong b) { return a > b ? a - b : b - a; }

/* Whether two values whose bits differ are within an allowance. */
static bool passes(char type, cl_ulong recorded, cl_ulong actual, cl_ulong allowed) {
    if (is_float(type)) {
        const double a = real(type, recorded), b = real(type, actual);
        if (isnan(a) && isnan(b) && !compared.nans_differ) return true;
        if (!isfinite(a) || !isfinite(b)) return allowed & sign_of(type);
        return a == b ? !compared.zeros_differ : fabs(a - b) <= fabs(real(type, allowed));
    }
    for (int i = 0, shift = 0; compared.bits[i]; shift += compared.bits[i++]) {
        const cl_ulong mask = ((cl_ulong)1 << compared.bits[i]) - 1;
        if (distance(recorded >> shift & mask, actual >> shift & mask) > (allowed >> shift & mask)) return false;
    }
    return compared.bits[0] || distance(rank(type, recorded), rank(type, actual)) <= allowed;
}

/* ---- Sets of records whose order is unspecified ---- */

static size_t record_size;

/* Integers sort first, since rounding cannot disturb their order. */
static int by_value(const void *a, const void *b) {
    for (int floats = 0; floats < 2; floats++) {
        const char *type = compared.element;
        for (size_t at = 0; at < record_size; at += size_of(*type++)) {
            if (!*type) type = compared.element;
            if (*type == '.' || is_float(*type) != floats) continue;
            const cl_ulong left = rank(*type, bits_at((const unsigned char *)a + at, *type));
            const cl_ulong right = rank(*type, bits_at((const unsigned char *)b + at, *type));
            if (left != right) return left < right ? -1 : 1;
        }
    }
    return 0;
}

/* A copy of the bytes in which each set's records are sorted. */
static unsigned char *sorted(const unsigned char *bytes, size_t size, const unsigned char *sets) {
    unsigned char *copy = memcpy(scratch(size), bytes, size), *records = scratch(size);
    for (size_t width; (width = bits_at(sets, 'L'));) {
        const size_t count = bits_at(sets + 8, 'L');
        const unsigned char *starts = sets + 16;
        for (size_t i = 0; i < count; i++)
            memcpy(records + i * element_size, copy + bits_at(starts + 8 * i, 'L'), element_size);
        record_size = width * element_size;
        qsort(records, count / width, record_size, by_value);
        for (size_t i = 0; i < count; i++)
            memcpy(copy + bits_at(starts + 8 * i, 'L'), records + i * element_size, element_size);
        sets = starts + 8 * count;
    }
    return copy;
}

/* ---- The comparison ---- */

static bool is_unwritten(const unsigned char *mask, const unsigned char *actual, size_t at, size_t size) {
    const size_t word = at / 4 * 4;
    if (!mask || !mask[at]) return false;
    /* Fewer than four such bytes come about by chance. */
    for (size_t i = word; mask[at] == MAYBE_UNWRITTEN && i < word + 4 && i < size; i++)
        if (actual[i] != FILL_BYTE) return false;
    return true;
}

static void print_value(char type, cl_ulong bits) {
    if (is_float(type)) printf(" %24.*g", type == 'd' ? 17 : 9, real(type, bits));
    else if (strchr("csil", type)) printf(" %24lld", (long long)((bits ^ sign_of(type)) - sign_of(type)));
    else printf(" %24llu", (unsigned long long)bits);
}

void compare(const char *name, const struct expected *what, const unsigned char *recorded,
             const unsigned char *actual) {
    size_t size = what->size;
    const unsigned char *mask = what->mask ? read_part(what->mask, what->from, &size) : NULL;
    const unsigned char *allowed = what->allowed ? read_part(what->allowed, what->from, &size) : scratch(size);
    compared = what->type ? *what->type : (struct buffer_type){.element = "C"};
    element_size = 0;
    for (const char *type = compared.element; *type; type++) element_size += size_of(*type);
    if (what->sets) {
        const unsigned char *sets = read_file(what->sets);
        recorded = sorted(recorded, size, sets);
        actual = sorted(actual, size, sets);
    }

    const char *next = compared.element;
    size_t passed = 0, scalars = 0, faults = 0;
    while (passed < what->phase % element_size) passed += size_of(*next++);
    /* What is here of a scalar that an end cuts through counts as bytes. */
    for (size_t end = 0, cut = passed - what->phase % element_size; end < size;) {
        if (!*next) next = compared.element;
        const size_t at = end;
        const char type = at < cut || at + size_of(*next) > size ? 'C' : *next++;
        end += size_of(type);
        if (type == '.') continue;
        scalars++;
        const cl_ulong old = bits_at(recorded + at, type), new = bits_at(actual + at, type);
        if (old == new || is_unwritten(mask, actual, at, size) || is_unwritten(mask, actual, end - 1, size)) continue;
        if (passes(type, old, new, bits_at(allowed + at, type)) || faults++ >= SAMPLES) continue;
        if (faults == 1) printf("%12s %24s %24s %24s\n", "index", "expected", "here", "allowed error");
        printf("%12llu", (unsigned long long)((what->offset + at) / size_of(type)));
        print_value(type, old);
        print_value(type, new);
        print_value(is_float(type) ? type : 'L', bits_at(allowed + at, type) & ~(is_float(type) ? sign_of(type) : 0));
        printf("\n");
    }
    if (faults)
        stop(FAILED, "%s: %llu of %llu values differ from %s%s", name, (unsigned long long)faults,
             (unsigned long long)scalars, what->file, what->sets ? ", once both are sorted" : "");
}

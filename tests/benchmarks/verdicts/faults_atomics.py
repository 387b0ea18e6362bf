"""Miscompiles that no order of the kernel's atomics could produce."""

import numpy as np

from case import N, counter, fault, filled, integers, normal, uniform, zeros

# A list kept as two arrays pairs each index with a neighbour's score. Each array alone holds the right set.
fault("""
    kernel void arrays_mispaired(global int *index, global float *score, global int *count, global const float *in) {
        int i = get_global_id(0);
        if (in[i & ~1] + in[i | 1] < 0) return;
        int slot = atomic_inc(count);
        index[slot] = i;
        score[slot] = in[F(i, i ^ 1)];
    }""", [zeros(N, np.int32), zeros(), counter(), normal()], group=16)

# Records of three integers have their last two swapped.
fault("""
    kernel void interleaved_swapped(global int *edges, global int *count, global const int *target) {
        int i = get_global_id(0);
        if (target[i] % 3 == 0) return;
        global int *record = edges + 3 * atomic_inc(count);
        record[0] = i;
        record[F(1, 2)] = target[i];
        record[F(2, 1)] = target[i] / 2;
    }""", [zeros(3 * N, np.int32), counter(), integers(0, N)], group=16)

# One float of each appended struct is off by 0.01%.
fault("""
    typedef struct { int pair; float depth, impulse; } Contact;
    kernel void contact_wrong_impulse(global Contact *contacts, global int *count, global const float *gap) {
        int i = get_global_id(0);
        if (gap[i] >= 0) return;
        Contact c = {i, -gap[i], -gap[i] * 1.8002f};
        contacts[atomic_inc(count)] = c;
    }""", [zeros(3 * N), counter(), normal()], group=16, replace=("1.8002f", "1.8f"))

# One survivor appears twice and another not at all, so the count is right.
fault("""
    kernel void survivor_duplicated(global int *alive, global int *count, global const float *life) {
        int i = get_global_id(0);
        if (life[i] > 0 || i / 2 == 300) alive[atomic_inc(count)] = F(i, i == 601 ? 600 : i);
    }""", [zeros(N, np.int32), counter(), normal()], group=16)

# A work-item that reserves two slots writes them in the wrong order.
fault("""
    kernel void segment_reversed(global float *ends, global int *count, global const float *start) {
        float near_end = start[get_global_id(0)], far_end = near_end + 0.25f;
        if (near_end > 0) vstore2((float2)(near_end, far_end), 0, ends + atomic_add(count, 2));
    }""", [zeros(2 * N), counter(), normal()], group=16, replace=("(near_end, far_end)", "(far_end, near_end)"))

# A counting sort fills its equally large buckets in reverse, so the set of all values is right.
fault("""
    kernel void buckets_reversed(global int *sorted, global int *next_free, global const int *keys) {
        int key = keys[get_global_id(0)];
        int digit_bucket = key % 8;
        sorted[atomic_inc(next_free + digit_bucket)] = key;
    }""", [zeros(N, np.int32), np.arange(8, dtype=np.int32) * (N // 8),
           integers(0, 9000) * 8 + np.arange(N, dtype=np.int32) % 8],
      group=16, replace=("key % 8", "7 - key % 8"))

# The particles of two cells are linked into each other's lists.
fault("""
    kernel void lists_exchanged(global int *head, global int *next, global const int *cell) {
        int i = get_global_id(0), c = cell[i];
        next[i] = atomic_xchg(head + F(c, (c / 2 == 5 ? c ^ 1 : c)), i);
    }""", [filled(-1, 48, np.int32), zeros(N, np.int32), integers(0, 48)], group=16)

# Some nodes of a stack point at themselves, which cuts off the rest.
fault("""
    kernel void stack_cut(global int *top, global int *below) {
        int node = get_global_id(0);
        int previous_top = atomic_xchg(top + node % 4, node);
        below[node] = previous_top;
    }""", [filled(-1, 4, np.int32), zeros(N, np.int32)], group=16,
      replace=("= previous_top;", "= node % 200 == 199 ? node : previous_top;"))

# A sum of floats by compare-and-exchange loses one work-item's charge.
fault("""
    kernel void deposit_lost_charge(global float *grid, global const int *cell, global const float *charge) {
        int i = get_global_id(0);
        volatile global int *p = (volatile global int *)grid + cell[i];
        float q = F(charge[i], i == 500 ? 0.0f : charge[i]);
        int seen = atomic_or(p, 0), expected;
        do {
            expected = seen;
            seen = atomic_cmpxchg(p, expected, as_int(as_float(expected) + q));
        } while (seen != expected);
    }""", [zeros(4), integers(0, 4), uniform(0.1, 0.3)], group=16)

# An atomic maximum compares as unsigned. Its result does not depend on order.
fault("""
    kernel void maximum_unsigned(global int *highest, global const int *level) {
        int i = get_global_id(0);
        atomic_max(F(highest, (global uint *)highest) + i % 64, level[i]);
    }""", [zeros(64, np.int32), integers(-20, 2000)], group=16)

# Jobs from a queue store their results in a neighbour's place. Whoever takes a job, its place is fixed.
fault("""
    kernel void job_misplaced(global float *result, global int *taken, global const float *in, int jobs) {
        for (int job = atomic_inc(taken); job < jobs; job = atomic_inc(taken))
            result[job] = sqrt(in[job]);
    }""", [zeros(), counter(), uniform(1, 2), np.int32(N)], 64, group=8, replace=("result[job]", "result[job ^ 2]"))

# An output that has nothing to do with the list beside it is permuted.
fault("""
    kernel void permuted_beside_list(global int *outliers, global int *count, global float *scaled,
                                     global const float *in) {
        int i = get_global_id(0);
        scaled[F(i, i ^ 16)] = in[i] * 0.7f;
        if (fabs(in[i]) > 1.5f) outliers[atomic_inc(count)] = i;
    }""", [zeros(N, np.int32), counter(), zeros(), normal()], group=16)

# A hash table stores each value under another key, so keys and values are each the right set.
fault("""
    kernel void table_wrong_value(global uint *keys, global int *values, global const uint *in) {
        int i = get_global_id(0);
        uint slot = in[i] * 2654435761u >> 21;
        while (atomic_cmpxchg(keys + slot, 0, in[i]) != 0) slot = (slot + 1) % 2048;
        values[slot] = F(i, i ^ 1);
    }""", [zeros(2 * N, np.uint32), zeros(2 * N, np.int32), integers(1, 1 << 31, N, np.uint32)], group=16)

# Ranks from a local counter start at 1 instead of 0.
fault("""
    kernel void ranks_from_one(global int *rank, global const int *digit) {
        local int seen[4];
        int lane = get_local_id(0);
        if (lane < 4) seen[lane] = F(0, 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        rank[get_global_id(0)] = atomic_inc(seen + digit[get_global_id(0)]);
    }""", [zeros(N, np.int32), integers(0, 4)], group=32)

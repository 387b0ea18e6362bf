"""Valid kernels whose results depend on the order of atomics, or on where buffers lie."""

import numpy as np

from case import correct, counter, filled, floats, integers, normal, uniform, zeros

# Enough work-groups for the threads of a CPU driver to overtake each other.
ITEMS = 65536

# Corners appended to three arrays, one of which holds rounded values.
correct("""
    kernel void corner_arrays(global short *xs, global short *ys, global float *strength, global int *count,
                              global const float *response) {
        int x = get_global_id(0), y = get_global_id(1);
        float r = response[y * 256 + x];
        if (r < 0.5f) return;
        int slot = atomic_inc(count);
        xs[slot] = x;
        ys[slot] = y;
        strength[slot] = log(r) * 1.7f + r;
    }""", [zeros(ITEMS, np.int16), zeros(ITEMS, np.int16), zeros(ITEMS), counter(), normal(ITEMS)],
        (256, 256), (4, 4))

# Appended structs of an integer and rounded floats.
correct("""
    typedef struct { int source; float angle, energy; } Photon;
    kernel void emit_photons(global Photon *out, global int *count, global const float2 *field) {
        int i = get_global_id(0);
        float2 e = field[i];
        if (e.x > e.y) out[atomic_add(count, 1)] = (Photon){i, atan2(e.y, e.x), dot(e, e)};
    }""", [zeros(3 * ITEMS), counter(), normal(2 * ITEMS)], ITEMS, 16)

# Runs of varying length from a bump allocator, with each offset stored.
correct("""
    kernel void bump_allocate(global int *heap, global int *offset, global int *used, global const int *length) {
        int i = get_global_id(0);
        int at = offset[i] = atomic_add(used, length[i]);
        for (int k = 0; k < length[i]; k++) heap[at + k] = i * 4 + k;
    }""", [zeros(3 * ITEMS, np.int32), zeros(ITEMS, np.int32), counter(), integers(1, 4, ITEMS)], ITEMS, 16)

# A list gathered in local memory, with one global atomic for each work-group.
correct("""
    kernel void frontier(global int *out, global int *count, global const int *level) {
        local int found[32], size, base;
        int lane = get_local_id(0);
        if (lane == 0) size = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (level[get_global_id(0)] == 2) found[atomic_inc(&size)] = get_global_id(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane == 0) base = atomic_add(count, size);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < size) out[base + lane] = found[lane];
    }""", [zeros(ITEMS, np.int32), counter(), integers(0, 4, ITEMS)], ITEMS, 32)

# The scatter of a counting sort, in any order within each bucket.
correct("""
    kernel void bin_by_tile(global int *members, global int *fill, global const int *tile) {
        int i = get_global_id(0);
        members[tile[i] * 256 + atomic_inc(fill + tile[i])] = i;
    }""", [filled(-1, 512 * 256, np.int32), zeros(512, np.int32), integers(0, 512, ITEMS)], ITEMS, 16)

# A hash table with linear probing, which counts the uses of each key.
correct("""
    kernel void count_words(global uint *keys, global int *uses, global const uint *words) {
        uint word = words[get_global_id(0)], slot = (word * 0x85ebca6bu ^ word * word * 0x9e3779b1u) >> 17;
        for (;; slot = (slot + 1) % 32768) {
            uint owner = atomic_cmpxchg(keys + slot, 0, word);
            if (owner == 0 || owner == word) break;
        }
        atomic_inc(uses + slot);
    }""", [zeros(32768, np.uint32), zeros(32768, np.int32), integers(1, 22000, ITEMS, np.uint32)], ITEMS, 16)

# The index of a maximum by compare-and-exchange. Among equal values, the first to arrive stays.
correct("""
    kernel void highest_bidder(global int *winner, global const float *bid) {
        int i = get_global_id(0);
        global int *lot = winner + i % 61;
        int leader = atomic_or(lot, 0);
        while (leader < 0 || bid[i] > bid[leader]) {
            int seen = atomic_cmpxchg(lot, leader, i);
            if (seen == leader) break;
            leader = seen;
        }
    }""", [filled(-1, 61, np.int32), floats(integers(1, 400, ITEMS) / 4)], ITEMS, 16)

# Sums of floats by exchange, which never loses a term.
correct("""
    kernel void splat(global float *grid, global const int *cell, global const float *weight) {
        int i = get_global_id(0);
        float carried = weight[i];
        while (carried != 0) carried = atomic_xchg(grid + cell[i], atomic_xchg(grid + cell[i], 0.0f) + carried);
    }""", [zeros(24), integers(0, 24, ITEMS), normal(ITEMS)], ITEMS, 16)

# Workers take jobs from a queue. Each job notes its worker, and each worker counts its jobs.
correct("""
    kernel void work_queue(global float *result, global int *worker, global int *done, global int *next,
                           global const float *in, int jobs) {
        int me = get_global_id(0), mine = 0;
        for (int job = atomic_inc(next); job < jobs; job = atomic_inc(next), mine++) {
            result[job] = cbrt(in[job]);
            worker[job] = me;
        }
        done[me] = mine;
    }""", [zeros(2048), zeros(2048, np.int32), zeros(64, np.int32), counter(), uniform(1, 9, 2048), np.int32(2048)],
        64, 8)

# Lists of fragments for each pixel, whose nodes come from a counter.
correct("""
    kernel void fragment_lists(global int *head, global int2 *nodes, global int *count, global const int *pixel) {
        int i = get_global_id(0), node = atomic_inc(count);
        nodes[node] = (int2)(i, atomic_xchg(head + pixel[i], node));
    }""", [filled(-1, 256, np.int32), zeros(2 * ITEMS, np.int32), counter(), integers(0, 256, ITEMS)], ITEMS, 16)

# Each work-item stores whether it was the first to claim a vertex.
correct("""
    kernel void claim_vertices(global uchar *won, global uint *visited, global const int *vertex) {
        int i = get_global_id(0);
        uint bit = 1u << vertex[i] % 32;
        won[i] = !(atomic_or(visited + vertex[i] / 32, bit) & bit);
    }""", [zeros(ITEMS, np.uint8), zeros(1024, np.uint32), integers(0, 32768, ITEMS)], ITEMS, 16)

# Nodes that store the address of their parent beside a rounded value.
correct("""
    typedef struct Node { global struct Node *parent; float weight; int depth; } Node;
    kernel void link_tree(global Node *nodes, global const float *in) {
        int i = get_global_id(0);
        nodes[i].parent = nodes + i / 2;
        nodes[i].weight = exp(in[i]);
        nodes[i].depth = 32 - clz(i);
    }""", [zeros(4 * 256, np.int32), normal(256)], 256)

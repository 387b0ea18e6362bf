// Kernels for the checks that need no simulator. With FIXED set to 1, each is its corrected twin. The tests find a
// line by its comment.

#define KERNEL(name) kernel void name(global const int *in, global int *out, local int *scratch, constant int *table)
#define I ((int)get_global_id(0))
#define L ((int)get_local_id(0))
#define N 256
#define GROUP 64

// `in[i]` is 1000 + i, `scratch` holds GROUP values, and `table` 16.

KERNEL(wild_write) {
    long far = I == 77 && !FIXED ? (long)in[0] << 30 : 0;
    out[I + far] = in[I]; // wild
}

KERNEL(endless_loop) {
    for (ulong left = I; FIXED ? left == I : left >= 0; left--) out[left] = 1; // endless
}

KERNEL(other_argument) {
    long to_input = FIXED ? 0 : (long)((size_t)in - (size_t)out) / 4;
    if (I == 9) out[to_input + 3] = 1003; // other
}

void put(local int *to, int at) { to[at + !FIXED] = at; } // local

KERNEL(small_arrays) {
    local int tile[GROUP];
    int own[4] = {0};
    own[L % (5 - FIXED)] = 1; // private
    put(tile, L);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[I] = own[1] + tile[1] + table[L % (17 - FIXED)]; // constant
}

KERNEL(used_read) {
    scratch[L] = in[I];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[I] = scratch[min(L + 1, GROUP - FIXED)]; // used
}

KERNEL(reduction) {
    scratch[L] = in[I];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int half_size = GROUP / 2; half_size; half_size /= 2) {
        if (L < half_size) scratch[L] += scratch[L + half_size]; // reduction
        if (FIXED || half_size > 16) barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (L == 0) out[get_group_id(0)] = scratch[0];
}

// A device that runs work-items in order gets the right results.
KERNEL(wrong_fence) {
    local int first;
    if (L == 0) first = in[I];
    barrier(FIXED ? CLK_LOCAL_MEM_FENCE : CLK_GLOBAL_MEM_FENCE);
    out[I] = first; // fence
}

#if __OPENCL_C_VERSION__ >= 200
// Only Oclgrind sees a race in global memory.
KERNEL(newer_built_ins) {
    work_group_barrier(CLK_LOCAL_MEM_FENCE);
    out[FIXED ? get_global_linear_id() : get_local_linear_id()] = in[I]; // global
}
#endif

KERNEL(early_return) {
    if (!FIXED && I >= 250) return;
    scratch[L] = in[I];
    barrier(CLK_LOCAL_MEM_FENCE); // skipped
    out[I] = scratch[0];
}

// The work-items agree on whether to go on, though they learn it from each other.
KERNEL(until_settled) {
    local int has_changed;
    scratch[L] = in[I] % 9;
    do {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (L == 0) has_changed = 0;
        int next = scratch[(L + 1) % GROUP];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (next < scratch[L]) scratch[L] = next, has_changed = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
    } while (has_changed);
    for (int left = (N + L) / GROUP; left; left--) barrier(CLK_LOCAL_MEM_FENCE);
    out[I] = scratch[L];
}

KERNEL(uneven_loop) {
    int sum = 0;
    for (int at = FIXED ? 0 : L; at < 100; at += GROUP) {
        scratch[L] = in[at];
        barrier(CLK_LOCAL_MEM_FENCE); // uneven
        sum += scratch[0];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[I] = sum;
}

// PoCL has no vload4 for OpenCL C 2.0.
#if __OPENCL_C_VERSION__ != 200 || !defined(POCL_DEVICE_ADDRESS_BITS)
KERNEL(unused_read) {
    int4 four = vload4(0, in + I); // partly
    int next = in[I + 1]; // wholly
    out[I] = four.x + (I + 1 < N ? next : 0);
}

typedef struct __attribute__((packed)) { char tag; int value; } packed_pair;
typedef struct { global const int *values; local int *shared; } pointers;

global const int *row(global const int *all, int at) { return all + at; }

// It is correct, though it looks as if it had each fault.
KERNEL(look_alikes) {
    local int flag, most, counts[4], rounds, tile[2][GROUP];
    local int4 lanes[GROUP];
    flag = 7;
    int sum = flag;
    if (L == 0) most = 0, rounds = 3;
    if (L < 4) counts[L] = 0;
    tile[0][L] = L;
    tile[1][L] = -L;
    lanes[L].xz = (int2)(L);
    (lanes + L)->odd = (int2)(1);
    event_t copied = async_work_group_copy(scratch, in + get_group_id(0) * GROUP, GROUP, 0);
    wait_group_events(1, &copied);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(&counts[L % 4]);
    if (L > most) atomic_max(&most, L);
    // The work-items agree on these conditions, though only at run time.
    for (int round = 0; round < rounds; round++) barrier(CLK_LOCAL_MEM_FENCE);
    for (int at = L; at < 2 * GROUP; at += GROUP) barrier(CLK_LOCAL_MEM_FENCE);
    if (I / GROUP == 3) return;
    barrier(CLK_LOCAL_MEM_FENCE);
    pointers both = {in, scratch};
    global const int *either = L % 2 ? row(in, N) : out + I + 1, *end = in + N;
    sum += either[-1] * (L % 2) + end[-N] + both.values[I] + both.shared[GROUP - 1 - L] + (&tile[0][0])[GROUP + L];
    sum += ((global const packed_pair *)in)[L].value + vload3(0, in + N - 3).z + sizeof(in[2 * N]);
    out[I] = sum + most + counts[1] + lanes[GROUP - 1 - L].w + (I < 16 ? table[I] : 0);
}

#endif

#ifdef GENERIC
typedef struct { int *to; } holder;

void add(int *to, int at) { to[at] += 1; } // generic

KERNEL(generic_pointers) {
    int own[2] = {0};
    scratch[L] = 0;
    add(own, L % 2);
    add(out, I + !FIXED);
    holder held = {scratch};
    held.to[FIXED ? L : 0] += own[0]; // held
}
#endif

kernel void beside_image(write_only image2d_t image) {
    if (!FIXED || I < 250) write_imagei(image, (int2)(I, 1), (int4)(I)); // image
}

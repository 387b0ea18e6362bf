// A kernel for compute.c with every kind of statement, so that a miscompile can be planted in any of them.
#define GROUP 16
#define LERP(a, b, t) ((a) + (t) * ((b) - (a)))
#define ORDER(low, high) do { \
        float least = fmin(low, high); \
        high = fmax(low, high); \
        low = least; \
    } while (0)

typedef struct {
    float3 place;
    float mass;
    uint id;
} particle;

constant float weights[4] = {0.125f, 0.375f, 0.3125f, 0.1875f};

float falloff(float distance, float reach);

uint scramble(uint seed) {
    seed ^= seed >> 15;
    seed *= 0x2C1B3C6Du;
    return seed ^ (seed >> 12);
}

int lane(void) { return get_local_id(0); }

particle load(global const float *in, int index) {
    particle found;
    found.place = vload3(0, in + 4 * index);
    found.mass = in[4 * index + 3] + 0.75f;
    found.id = scramble(index);
    return found;
}

void accumulate(float3 *total, float3 towards, float strength) {
    *total += towards * strength;
}

kernel void k(global float *out, global const float *in, global int *count) {
    local float4 tile[GROUP];
    const int i = get_global_id(0), own = lane();
    global float *row = out + 8 * i;
    particle self = load(in, i);

    tile[own] = (float4)(self.place, own == 5 ? self.mass * 1.5f : self.mass);
    barrier(CLK_LOCAL_MEM_FENCE);

    float3 force = 0;
    int near = 0;
#pragma unroll 2
    for (int other = 0; other < GROUP; other++) {
        if (other == own) continue;
        float3 towards = tile[other].xyz - self.place;
        float distance = sqrt(dot(towards, towards) + 0.01f);
        if (distance < 0.625f)
            near++;
        else if (distance > 1.25f)
            break;
        accumulate(&force, towards, tile[other].w * falloff(distance, 2.5f - self.mass));
    }

    float smooth = in[i] * weights[0] +
                   in[i + 1] * weights[1] +
                   in[i + 2] * weights[2] +
                   in[i + 3] * weights[3];

    float phase, turn = sincos(smooth * 3.0f, &phase);
    float low = turn, high = phase;
    ORDER(low, high);

    uint kind;
    switch (self.id % 3) {
    case 0:
        kind = near << 2;
        break;
    case 1: kind = near | 64; break;
    default:
        kind = self.id >> 27;
    }

    float history[4];
    int filled = 0;
    do {
        history[filled++] = LERP(low, high, in[i + 7]);
    } while (filled < 1);
    while (filled < 4) {
        history[filled] = history[filled - 1] * 0.875f + exp(-smooth);
        filled += 1;
    }

    vstore3(force * 0.0625f, 0, row);
    row[3] = history[3];
    row[4] = kind;
    row[5] = high - low;
    out[8 * i + 6] = near > 0 && smooth > 0.5f ? log(1.0f + near) : -1.0f;
    if (near > 12) atomic_inc(count);
}

float falloff(float distance, float reach) {
    float ratio = distance / reach;
    if (ratio >= 1.0f) return 0.0f;
    return (1.0f - ratio) * (1.0f - ratio);
}

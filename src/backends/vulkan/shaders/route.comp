#version 460
/* The MoE router's top-k: picks a row's experts with the highest logits, best first. A tie goes to
 * the lower expert. A workgroup is one subgroup, and takes one row. */
#include "common.glsl"

layout(push_constant) uniform Push {
    uvec2 routes;
    uvec2 picks; /* [row][rank]: the expert, then e^(its logit - the best one) */
    uint count, used;
};

/* An integer that sorts like the float, and orders NaNs too. */
uint key_of(float route) {
    uint bits = floatBitsToUint(route);
    return bits > 0x80000000u ? ~bits : bits | 0x80000000u;
}

float route_of(uint key) { return uintBitsToFloat(key < 0x80000000u ? ~key : key & 0x7FFFFFFF); }

void main() {
    uint row = gl_WorkGroupID.x, last_key = ~0u, last = 0;
    Floats own = Floats(plus(routes, row, 4 * count));
    float best = 0;
    for (uint rank = 0; rank < used; rank++) {
        uint top_key = 0, top = count;
        for (uint expert = THREAD; expert < count; expert += THREADS) {
            uint key = key_of(own.at[expert]);
            bool left = rank == 0 || key < last_key || (key == last_key && expert > last);
            if (left && (top == count || key > top_key)) {
                top_key = key;
                top = expert;
            }
        }
        subgroupBarrier();
        last_key = subgroupMax(top_key);
        last = subgroupMin(top_key == last_key ? top : count);
        if (rank == 0) best = route_of(last_key);
        if (THREAD == 0) {
            Words(picks).at[2 * (row * used + rank)] = last;
            Floats(picks).at[2 * (row * used + rank) + 1] = exp(route_of(last_key) - best);
        }
    }
}

#version 460
/* The MoE router: picks a row's best experts, best first, and weighs them. A tie goes to the lower
 * expert. A workgroup is one subgroup, and takes one row. */
#include "common.glsl"
#include "packing.h"

layout(push_constant) uniform Push {
    uvec2 routes;
    uvec2 selection_bias; /* may be null */
    uvec2 picks;          /* [row][rank]: the expert, then its weight times the row's total */
    uvec2 totals;
    uint count, used, rule;
};

/* An integer that sorts like the float, and orders NaNs too. */
uint key_of(float score) {
    uint bits = floatBitsToUint(score);
    return bits > 0x80000000u ? ~bits : bits | 0x80000000u;
}

void main() {
    uint row = gl_WorkGroupID.x, last_key = ~0u, last = 0;
    Floats own = Floats(plus(routes, row, 4 * count));
    float best = 0, total = 0;
    for (uint rank = 0; rank < used; rank++) {
        uint top_key = 0, top = count;
        float top_logit = 0;
        for (uint expert = THREAD; expert < count; expert += THREADS) {
            float logit = own.at[expert], score = logit;
            if (!is_null(selection_bias))
                score = sigmoid(logit) + Floats(selection_bias).at[expert];
            uint key = key_of(score);
            bool left = rank == 0 || key < last_key || (key == last_key && expert > last);
            if (left && (top == count || key > top_key)) {
                top_key = key;
                top = expert;
                top_logit = logit;
            }
        }
        subgroupBarrier();
        last_key = subgroupMax(top_key);
        last = subgroupMin(top_key == last_key ? top : count);
        float logit = subgroupShuffle(top_logit, last % THREADS);
        if (rank == 0) best = logit;
        float weight = rule == WEIGH_SIGMOID ? sigmoid(logit) : exp(logit - best);
        total += weight;
        if (THREAD == 0) {
            Words(picks).at[2 * (row * used + rank)] = last;
            Floats(picks).at[2 * (row * used + rank) + 1] = weight;
        }
    }
    if (rule == WEIGH_SIGMOID) total += 1e-20;
    if (rule == WEIGH_SOFTMAX_OF_ALL) {
        float part = 0;
        for (uint expert = THREAD; expert < count; expert += THREADS)
            part += exp(own.at[expert] - best);
        subgroupBarrier();
        total = subgroupAdd(part);
    }
    if (THREAD == 0) Floats(totals).at[row] = total;
}

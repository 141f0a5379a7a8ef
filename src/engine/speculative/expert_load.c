#include "engine/speculative/expert_load.h"

#include "plan/uses.h"

#include <math.h>

/* The rows of one text pick alike: n of them touch about as many experts as n to this power would
 * by chance. In Granite 3.1 1B, whose rows pick 8 of 32, 2, 4 and 8 rows touch 13, 18 and 22. */
static const double LIKENESS = 0.75;

expert_load expert_load_of(const plan *steps) {
    const expert_config *experts = &steps->experts;
    if (!experts->count) return (expert_load){0};
    double routed = 0, dense = 0;
    for (size_t i = 0; i < steps->step_count; i++) {
        const step_uses uses = uses_of(steps, &steps->steps[i]);
        for (const step_matmul *each = uses.matmuls; each < uses.matmuls + uses.matmul_count;
             each++) {
            double weights = (double)each->columns * each->outputs;
            if (each->routed)
                routed += weights * experts->used;
            else
                dense += weights;
        }
    }
    return (expert_load){experts->count, experts->used, routed / (routed + dense)};
}

double expert_load_reads(const expert_load *load, int rows) {
    if (!load->count) return 1;
    double picked = (double)load->used / load->count;
    double touched = 1 - pow(1 - picked, pow(rows, LIKENESS));
    return 1 - load->share + load->share * touched / picked;
}

#include "backends/split/cut.h"

#include "base/memory.h"

#include <string.h>

/* ---- Sections ---- */

/* Every layer starts by making the inputs of its attention or its recurrence. */
static bool opens_layer(const step *next) {
    if (next->kind != STEP_PROJECT) return false;
    buffer_id out = next->project.products[0].out;
    return out == BUFFER_QUERY || out == BUFFER_CONV_INPUT;
}

/* Section 1 also includes any steps between the embedding and the first layer. */
static size_t first_step_of(const plan *whole, int section) {
    if (section < 2) return (size_t)section;
    size_t at = 0;
    for (int layers = 0; at < whole->step_count; at++)
        if (opens_layer(&whole->steps[at]) && ++layers == section) break;
    return at;
}

int cut_sections(const plan *whole) {
    int layers = 0;
    for (size_t i = 0; i < whole->step_count; i++) layers += opens_layer(&whole->steps[i]);
    return 1 + layers;
}

int cut_section_with(const plan *whole, step_kind kind) {
    int section = 0;
    for (size_t i = 0; i < whole->step_count; i++) {
        section += opens_layer(&whole->steps[i]);
        if (whole->steps[i].kind == kind) return section;
    }
    return 0;
}

bool cut_is_tied(const plan *whole) {
    const step *head = &whole->steps[whole->step_count - 1];
    return head->kind == STEP_PROJECT &&
           head->project.products[0].matrix == whole->steps[0].embed.table;
}

/* ---- A cut's steps ---- */

static void keep_weights(plan_cut *cut, const weight_id *ids, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ids[i]) cut->steps.weights[ids[i] - 1] = cut->whole->weights[ids[i] - 1];
}

#define KEEP(...)                                                                                  \
    keep_weights(cut, (const weight_id[]){__VA_ARGS__},                                            \
                 sizeof((const weight_id[]){__VA_ARGS__}) / sizeof(weight_id))

static void keep_weights_of(plan_cut *cut, const step *next) {
    switch (next->kind) {
    case STEP_EMBED: KEEP(next->embed.table); break;
    case STEP_PROJECT:
    case STEP_GATED:
        KEEP(next->project.norm);
        for (int i = 0; i < next->project.count; i++)
            KEEP(next->project.products[i].matrix, next->project.products[i].bias);
        break;
    case STEP_ATTEND:
    case STEP_STORE: KEEP(next->attend.query_norm, next->attend.key_norm); break;
    case STEP_DELTANET:
        KEEP(next->deltanet.convolution, next->deltanet.rate, next->deltanet.rate_bias,
             next->deltanet.norm);
        break;
    case STEP_MOE:
        KEEP(next->moe.norm, next->moe.gate, next->moe.up, next->moe.down, next->moe.gate_bias,
             next->moe.up_bias, next->moe.down_bias, next->moe.selection_bias);
        break;
    case STEP_ADD_NORMED: KEEP(next->add_normed.norm); break;
    case STEP_COPY: KEEP(next->copy.norm); break;
    case STEP_CONVOLVE: KEEP(next->convolve.base); break;
    default: INVARIANT(next->kind == STEP_SELECT); /* an encoder is never cut */
    }
}

/* Numbers a step's layer within the cut. A STORE step shares the number of the ATTEND step before
 * it. */
static void renumber(plan *steps, step *next) {
    if (next->kind == STEP_DELTANET) next->deltanet.layer = steps->recurrent_layers++;
    if (next->kind != STEP_ATTEND && next->kind != STEP_STORE) return;
    int *layers = next->attend.in_ring ? &steps->sliding_layers : &steps->kv_layers;
    *layers += next->kind == STEP_ATTEND;
    next->attend.kv_layer = *layers - 1;
}

static bool writes_hidden_states(const step *next) {
    return (next->kind == STEP_COPY && next->copy.out == BUFFER_HIDDEN_STATES) ||
           (next->kind == STEP_PROJECT && next->project.products[0].out == BUFFER_HIDDEN_STATES);
}

static void add_step(plan_cut *cut, step next) {
    if (writes_hidden_states(&next))
        cut->hidden_states_width = cut->whole->widths[BUFFER_HIDDEN_STATES];
    keep_weights_of(cut, &next);
    renumber(&cut->steps, &next);
    cut->steps.steps[cut->steps.step_count++] = next;
}

/* ---- The cut ---- */

bool cut_open(plan_cut *cut, const plan *whole, bough_error *error) {
    *cut = (plan_cut){whole};
    cut->steps.steps = NEW_ARRAY(step, whole->step_count + 1, error);
    cut->steps.weights = NEW_ARRAY(plan_weight, whole->weight_count, error);
    return cut->steps.steps && cut->steps.weights;
}

static void start_empty(plan_cut *cut) {
    plan empty = *cut->whole;
    empty.steps = cut->steps.steps;
    empty.weights = cut->steps.weights;
    empty.step_count = 0;
    empty.kv_layers = empty.sliding_layers = empty.recurrent_layers = 0;
    /* Every weight starts as a placeholder that is neither loaded nor counted. keep_weights
     * restores those that the cut's steps use. */
    for (size_t i = 0; i < empty.weight_count; i++)
        empty.weights[i] = (plan_weight){.on_host = true};
    cut->steps = empty;
    cut->hidden_states_width = 0;
}

/* The embedding alone needs none of the layers' buffers. */
static void drop_layer_shapes(plan *steps) {
    int hidden = steps->widths[BUFFER_RESIDUAL];
    memset(steps->widths, 0, sizeof steps->widths);
    steps->widths[BUFFER_RESIDUAL] = hidden;
    steps->experts = (expert_config){0};
}

static void hand_on(plan_cut *cut) {
    plan *steps = &cut->steps;
    steps->widths[BUFFER_LOGITS] = 0;
    steps->widths[BUFFER_HIDDEN_STATES] += steps->widths[BUFFER_RESIDUAL];
    steps->steps[steps->step_count++] =
        (step){STEP_COPY, .copy = {BUFFER_RESIDUAL, BUFFER_HIDDEN_STATES, cut->hidden_states_width},
               .skipped = steps->steps[0].skipped};
    weight_id table = steps->steps[0].embed.table;
    if (table && cut_is_tied(cut->whole)) steps->weights[table - 1].borrowed = table;
}

void cut_take(plan_cut *cut, section_range range) {
    const plan *whole = cut->whole;
    INVARIANT(range.first < range.end && whole->steps[0].kind == STEP_EMBED);
    start_empty(cut);
    if (range.first) add_step(cut, (step){STEP_EMBED, .skipped = whole->steps[0].skipped});
    size_t end = first_step_of(whole, range.end);
    for (size_t i = first_step_of(whole, range.first); i < end; i++) add_step(cut, whole->steps[i]);
    if (range.end == 1) drop_layer_shapes(&cut->steps);
    cut->steps.widths[BUFFER_HIDDEN_STATES] = cut->hidden_states_width;
    if (end < whole->step_count) hand_on(cut);
}

void cut_close(plan_cut *cut) {
    free(cut->steps.steps);
    free(cut->steps.weights);
}

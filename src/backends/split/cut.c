#include "backends/split/cut.h"

#include "base/memory.h"
#include "plan/uses.h"

#include <string.h>

/* ---- Sections ---- */

/* Section 1 also includes any steps between the embedding and the first layer. */
static size_t first_step_of(const plan *whole, int section) {
    return section < 2 ? (size_t)section : plan_layer_start(whole, section - 1);
}

int cut_sections(const plan *whole) { return 1 + plan_layer_count(whole); }

int cut_section_with(const plan *whole, step_kind kind) {
    for (size_t i = 0; i < whole->step_count; i++)
        if (whole->steps[i].kind == kind) return 1 + whole->steps[i].layer;
    return 0;
}

bool cut_is_tied(const plan *whole) {
    const step *head = &whole->steps[whole->step_count - 1];
    return head->kind == STEP_PROJECT &&
           head->project.products[0].matrix == whole->steps[0].embed.table;
}

/* ---- A cut's steps ---- */

/* Numbers a step's layer within the cut. A STORE step shares the number of the ATTEND step before
 * it. */
static void renumber(plan *steps, step *next) {
    if (next->kind == STEP_DELTANET) next->deltanet.layer = steps->recurrent_layers++;
    if (next->kind != STEP_ATTEND && next->kind != STEP_STORE) return;
    int *layers = &steps->groups[next->attend.group].layers;
    *layers += next->kind == STEP_ATTEND;
    next->attend.kv_layer = *layers - 1;
}

static void add_step(plan_cut *cut, step next) {
    const step_uses uses = uses_of(cut->whole, &next);
    if (uses.writes[BUFFER_HIDDEN_STATES])
        cut->hidden_states_width = cut->whole->widths[BUFFER_HIDDEN_STATES];
    for (int i = 0; i < uses.weight_count; i++)
        cut->steps.weights[uses.weights[i] - 1] = cut->whole->weights[uses.weights[i] - 1];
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
    empty.recurrent_layers = 0;
    for (int i = 0; i < empty.group_count; i++) empty.groups[i].layers = 0;
    /* Every weight starts as a placeholder that is neither loaded nor counted. add_step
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

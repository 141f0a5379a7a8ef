#include "plan/uses.h"

#include "base/numbers.h"

static void add_weight(step_uses *uses, weight_id id) {
    if (!id) return;
    INVARIANT(uses->weight_count < MAX_STEP_WEIGHTS);
    uses->weights[uses->weight_count++] = id;
}

static void add_input(step_uses *uses, buffer_id in, weight_id norm) {
    uses->input = (step_input){in, norm};
    add_weight(uses, norm);
}

static void add_matmul(step_uses *uses, step_matmul matmul, weight_id bias) {
    uses->matmuls[uses->matmul_count++] = matmul;
    add_weight(uses, matmul.matrix);
    add_weight(uses, bias);
}

static void add_projection(step_uses *uses, const plan *model, const project_step *projection) {
    add_input(uses, projection->in, projection->norm);
    for (int i = 0; i < projection->count; i++) {
        const product *own = &projection->products[i];
        step_matmul matmul = {own->matrix, projection->in, model->widths[projection->in],
                              model->widths[own->out]};
        add_matmul(uses, matmul, own->bias);
        uses->writes[own->out] = true;
    }
}

static void add_experts(step_uses *uses, const plan *model, const moe_step *moe) {
    int hidden = model->widths[BUFFER_RESIDUAL], width = model->experts.width;
    add_input(uses, BUFFER_RESIDUAL, moe->norm);
    add_matmul(uses, (step_matmul){moe->gate, BUFFER_RESIDUAL, hidden, width, true},
               moe->gate_bias);
    add_matmul(uses, (step_matmul){moe->up, BUFFER_RESIDUAL, hidden, width, true}, moe->up_bias);
    add_matmul(uses, (step_matmul){moe->down, BUFFER_COUNT, width, hidden, true}, moe->down_bias);
    add_weight(uses, moe->selection_bias);
    uses->writes[BUFFER_RESIDUAL] = true;
}

/* There is no default case, so that the compiler refuses a kind of step that is missing here. */
step_uses uses_of(const plan *model, const step *current) {
    step_uses uses = {.input = {BUFFER_COUNT}};
    switch (current->kind) {
    case STEP_EMBED:
        add_weight(&uses, current->embed.table);
        uses.writes[BUFFER_RESIDUAL] = true;
        break;
    case STEP_PROJECT:
    case STEP_GATED: add_projection(&uses, model, &current->project); break;
    case STEP_ATTEND:
    case STEP_STORE:
        add_weight(&uses, current->attend.query_norm);
        add_weight(&uses, current->attend.key_norm);
        uses.writes[BUFFER_ATTENDED] = current->kind == STEP_ATTEND;
        break;
    case STEP_DELTANET:
        add_weight(&uses, current->deltanet.convolution);
        add_weight(&uses, current->deltanet.rate);
        add_weight(&uses, current->deltanet.rate_bias);
        add_weight(&uses, current->deltanet.norm);
        uses.writes[BUFFER_RECURRED] = true;
        break;
    case STEP_MOE: add_experts(&uses, model, &current->moe); break;
    case STEP_ADD_NORMED:
        add_weight(&uses, current->add_normed.norm);
        uses.writes[BUFFER_RESIDUAL] = true;
        break;
    case STEP_SELECT: uses.writes[BUFFER_RESIDUAL] = uses.writes[current->selected] = true; break;
    case STEP_COPY:
        add_weight(&uses, current->copy.norm);
        uses.writes[current->copy.out] = true;
        break;
    case STEP_CONVOLVE:
        add_weight(&uses, current->convolve.base);
        uses.writes[current->convolve.out] = true;
        break;
    case STEP_LAYER_NORM:
        add_weight(&uses, current->layer_norm.weights);
        add_weight(&uses, current->layer_norm.bias);
        uses.writes[current->layer_norm.out] = true;
        break;
    case STEP_KEEP: break;
    case STEP_ENCODER_ATTEND: uses.writes[BUFFER_ATTENDED] = true; break;
    case STEP_MERGE: uses.writes[BUFFER_MERGED] = uses.writes[BUFFER_RESIDUAL] = true; break;
    }
    return uses;
}

int plan_layer_count(const plan *model) {
    int count = 0;
    for (size_t i = 0; i < model->step_count; i++) count = MAX(count, model->steps[i].layer + 1);
    return count;
}

size_t plan_layer_start(const plan *model, int layer) {
    size_t at = 0;
    while (at < model->step_count && model->steps[at].layer != layer) at++;
    return at;
}

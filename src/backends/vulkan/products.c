#include "backends/vulkan/products.h"

#include "backends/vulkan/moe.h"
#include "base/memory.h"
#include "plan/uses.h"

struct products {
    gpu *device;
    const plan *model;
    device_weights weights;
    gpu_arena scratch;
    operands inputs;
    device_experts experts;
    gpu_address finishes; /* [step][MAX_PRODUCTS] */
};

static size_t finishes_bytes(const plan *model) {
    return ROUND_UP(model->step_count * MAX_PRODUCTS * sizeof(finish), GPU_ALIGNMENT);
}

uint64_t products_weight_bytes(const plan *model) { return device_weights_bytes(model); }

uint64_t products_scratch_bytes(const plan *model) {
    return operands_bytes(model) + device_experts_bytes(model) + finishes_bytes(model);
}

static finish plain_finish(const products *self, weight_id id, weight_id bias, bool normed) {
    const device_weight *matrix = &self->weights.items[id];
    return (finish){.bias = device_table(&self->weights, bias),
                    .bias_stride = (uint32_t)self->model->weights[id - 1].matrices,
                    .codebook = matrix->codebook,
                    .codebook_words = (uint32_t)packing_codebook_words(matrix->type),
                    .outputs = (uint32_t)matrix->rows,
                    .stride = (uint32_t)matrix->rows,
                    .normed = normed,
                    .epsilon = self->model->norm_epsilon,
                    .scale = 1};
}

/* The gate matmul leaves its result in the output, where the up matmul finds it. */
static void join_gate(finish pair[2], gate_kind gating, handover next) {
    static const uint32_t JOINS[] = {[GATE_SILU] = JOIN_SILU,
                                     [GATE_GELU_TANH] = JOIN_GELU_TANH,
                                     [GATE_CLAMPED_SILU] = JOIN_CLAMPED_SILU};
    INVARIANT(pair[0].join == JOIN_SET && pair[1].join == JOIN_SET);
    pair[0].next = (handover){0};
    pair[1].join = JOINS[gating];
    pair[1].next = next;
}

static void describe_projection(const products *self, const step *current, finish *out) {
    static const uint32_t CURVES[] = {[ACTIVATE_NONE] = CURVE_NONE,
                                      [ACTIVATE_GELU] = CURVE_GELU,
                                      [ACTIVATE_GELU_TANH] = CURVE_GELU_TANH};
    const project_step *projection = &current->project;
    handover next = operands_after(&self->inputs, current);
    for (int i = 0; i < projection->count; i++) {
        const product *own = &projection->products[i];
        out[i] = plain_finish(self, own->matrix, own->bias, projection->norm);
        out[i].stride = (uint32_t)self->model->widths[own->out];
        out[i].curve = CURVES[own->activate];
        out[i].join = own->accumulate ? JOIN_ADD : JOIN_SET;
        out[i].scale = scale_or_one(own->scale);
        out[i].cap = own->cap;
        if (next.operand && own->out == uses_of(self->model, current + 1).input.buffer)
            out[i].next = next;
    }
    if (current->kind == STEP_GATED) join_gate(out, projection->gating, next);
}

static void describe_experts(const products *self, const moe_step *experts, finish *out) {
    out[0] = plain_finish(self, experts->gate, experts->gate_bias, experts->norm);
    out[1] = plain_finish(self, experts->up, experts->up_bias, experts->norm);
    out[2] = plain_finish(self, experts->down, experts->down_bias, false);
    join_gate(out, experts->gating,
              (handover){operand_of(&self->inputs, BUFFER_INNER), 0, out[0].outputs,
                         type_is_float(self->weights.items[experts->down].type)});
}

static bool write_finishes(products *self, bough_error *error) {
    const plan *model = self->model;
    size_t bytes = finishes_bytes(model);
    finish *all = memory_array(bytes, 1, error);
    for (size_t i = 0; all && i < model->step_count; i++) {
        const step *next = &model->steps[i];
        if (next->kind == STEP_PROJECT || next->kind == STEP_GATED)
            describe_projection(self, next, all + i * MAX_PRODUCTS);
        else if (next->kind == STEP_MOE)
            describe_experts(self, &next->moe, all + i * MAX_PRODUCTS);
    }
    gpu_span span = {0};
    bool ok = all && gpu_take(&self->scratch, bytes, &span, error) &&
              gpu_write(self->device, &span, 0, all, bytes, error);
    self->finishes = span.address;
    free(all);
    return ok;
}

products *products_open(gpu *device, const plan *model, const products *lender, int threads,
                        bough_error *error) {
    products *self = NEW(products, error);
    if (!self) return NULL;
    *self = (products){device, model, .scratch = {device, GPU_LOCAL}};
    if (device_weights_load(&self->weights, device, model, lender ? &lender->weights : NULL,
                            threads, error) &&
        operands_open(&self->inputs, &self->weights, &self->scratch, error) &&
        device_experts_open(&self->experts, &self->inputs, &self->scratch, error) &&
        write_finishes(self, error))
        return self;
    products_close(self);
    return NULL;
}

void products_close(products *self) {
    if (!self) return;
    device_weights_free(&self->weights);
    gpu_arena_free(&self->scratch);
    free(self);
}

gpu_address products_table(const products *self, weight_id id) {
    return device_table(&self->weights, id);
}

handover products_handover(const products *self, const step *current) {
    return operands_after(&self->inputs, current);
}

static void record_embedding(const products *self, const frame *pass, const embed_step *embed) {
    const device_weight *table = &self->weights.items[embed->table];
    struct {
        gpu_address table, codebook, tokens, residual;
        int32_t columns, first_strip, strips, normed;
        float epsilon, scale;
    } push = {.codebook = table->codebook,
              .tokens = pass->tokens,
              .residual = pass->buffers[BUFFER_RESIDUAL],
              .columns = table->columns,
              .normed = embed->normed,
              .epsilon = self->model->norm_epsilon,
              .scale = scale_or_one(embed->scale)};
    uint32_t subgroup = (uint32_t)gpu_describe(self->device)->about.subgroup_size;
    gpu_launch launch = {{"embed", {subgroup, packing_format(table->type)}},
                         &push,
                         sizeof push,
                         {(uint32_t)pass->rows}};
    for (; push.first_strip < table->strips; push.first_strip += push.strips) {
        strip_run run = device_strips_from(table, push.first_strip);
        push.table = run.address;
        push.strips = run.count;
        gpu_dispatch(pass->commands, &launch);
    }
}

static void record_projection(const products *self, const frame *pass, const step *current,
                              gpu_address finishes) {
    const project_step *projection = &current->project;
    multiplication work = {projection->count,
                           .finishes = finishes,
                           .operand = operand_of(&self->inputs, projection->in),
                           .gated = current->kind == STEP_GATED,
                           .rows = pass->rows,
                           .tiled = multiply_in_tiles(self->device, pass->rows)};
    for (int i = 0; i < projection->count; i++) {
        work.matrices[i] = &self->weights.items[projection->products[i].matrix];
        work.outs[i] = pass->buffers[projection->products[i].out];
    }
    operands_prepare(&self->inputs, pass, current);
    multiply_record(self->device, pass->commands, &work);
}

void products_record(const products *self, const frame *pass, const step *current) {
    size_t index = (size_t)(current - self->model->steps);
    INVARIANT(index < self->model->step_count);
    gpu_address finishes = self->finishes + index * MAX_PRODUCTS * sizeof(finish);
    if (current->kind == STEP_EMBED)
        record_embedding(self, pass, &current->embed);
    else if (current->kind == STEP_MOE)
        device_experts_record(&self->experts, pass, current, finishes);
    else
        record_projection(self, pass, current, finishes);
}

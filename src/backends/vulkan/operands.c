#include "backends/vulkan/operands.h"

#include "plan/uses.h"

enum { SPARE_PARTS = 8 }; /* see product.glsl */

static bool projects(const step *current) {
    return current->kind == STEP_PROJECT || current->kind == STEP_GATED;
}

static step_input input_of(const plan *model, const step *current) {
    return uses_of(model, current).input;
}

static bool share_operand(buffer_id one, buffer_id other) {
    return (one == BUFFER_RESIDUAL) == (other == BUFFER_RESIDUAL);
}

/* Whether the step after this one always runs right after it, on the same rows. */
static bool runs_on(const plan *model, const step *current) {
    const step *next = current + 1;
    return next < model->steps + model->step_count && next->skipped == current->skipped &&
           !next->waits && !step_writes(model, current, BUFFER_LOGITS) &&
           !step_writes(model, next, BUFFER_LOGITS);
}

static bool hands_over(const plan *model, const step *current) {
    if (!runs_on(model, current)) return false;
    buffer_id wanted = input_of(model, current + 1).buffer;
    if (current->kind == STEP_MOE || current->kind == STEP_ADD_NORMED)
        return wanted == BUFFER_RESIDUAL;
    /* These write a head at a time, so heads must be whole groups of 32. */
    bool plain = !input_of(model, current + 1).norm;
    if (current->kind == STEP_ATTEND)
        return wanted == BUFFER_ATTENDED && plain &&
               model->groups[current->attend.group].value_size % 32 == 0;
    if (current->kind == STEP_DELTANET)
        return wanted == BUFFER_RECURRED && plain && model->recurrent.value_size % 32 == 0;
    return projects(current) && wanted != BUFFER_COUNT && step_writes(model, current, wanted) &&
           !share_operand(current->project.in, wanted);
}

static bool is_ready(const plan *model, const step *current) {
    step_input wanted = input_of(model, current);
    for (const step *later = current; later > model->steps; later--) {
        const step *earlier = later - 1;
        step_input had = input_of(model, later);
        if (!runs_on(model, earlier)) return false;
        if (!hands_over(model, earlier) || !share_operand(had.buffer, wanted.buffer)) {
            if (!projects(earlier) || step_writes(model, earlier, wanted.buffer)) return false;
            had = input_of(model, earlier);
        }
        if (share_operand(had.buffer, wanted.buffer))
            return had.buffer == wanted.buffer && had.norm == wanted.norm;
    }
    return false;
}

static uint64_t side_bytes(const plan *model, bool residual) {
    int parts =
        residual ? 0 : model->experts.used * DIVIDE_UP(model->experts.width, OPERAND_COLUMNS);
    for (size_t i = 0; i < model->step_count; i++) {
        buffer_id in = input_of(model, &model->steps[i]).buffer;
        if (in != BUFFER_COUNT && (in == BUFFER_RESIDUAL) == residual)
            parts = MAX(parts, DIVIDE_UP(model->widths[in], OPERAND_COLUMNS));
    }
    return ((uint64_t)MAX_BATCH_ROWS * (uint64_t)parts + SPARE_PARTS) * OPERAND_QUADS * 16;
}

uint64_t operands_bytes(const plan *model) {
    return side_bytes(model, false) + side_bytes(model, true);
}

bool operands_open(operands *self, const device_weights *weights, gpu_arena *scratch,
                   bough_error *error) {
    const plan *model = weights->model;
    *self = (operands){weights};
    for (size_t at = 0; at < model->step_count; at++) {
        const step_uses uses = uses_of(model, &model->steps[at]);
        for (int i = 0; i < uses.matmul_count; i++)
            if (type_is_float(weights->items[uses.matmuls[i].matrix].type))
                self->wants_floats[uses.matmuls[i].in == BUFFER_RESIDUAL] = true;
    }
    for (int side = 0; side < 2; side++) {
        gpu_span span;
        if (!gpu_take(scratch, side_bytes(model, side), &span, error)) return false;
        self->addresses[side] = span.address;
    }
    return true;
}

/* A matrix may read only the start of its buffer's rows. */
static int input_columns(const operands *self, const step *reader) {
    if (!projects(reader))
        return self->weights->model->widths[input_of(self->weights->model, reader).buffer];
    return self->weights->items[reader->project.products[0].matrix].columns;
}

static handover wanted_by(const operands *self, const step *reader) {
    step_input in = input_of(self->weights->model, reader);
    return (handover){operand_of(self, in.buffer), device_table(self->weights, in.norm),
                      (uint32_t)input_columns(self, reader),
                      self->wants_floats[in.buffer == BUFFER_RESIDUAL]};
}

handover operands_after(const operands *self, const step *current) {
    return hands_over(self->weights->model, current) ? wanted_by(self, current + 1) : (handover){0};
}

void operands_prepare(const operands *self, const frame *pass, const step *current) {
    if (is_ready(self->weights->model, current)) return;
    buffer_id in = input_of(self->weights->model, current).buffer;
    struct {
        handover to;
        gpu_address from;
        uint32_t stride;
    } push = {wanted_by(self, current), pass->buffers[in],
              (uint32_t)self->weights->model->widths[in]};
    gpu_dispatch(pass->commands,
                 &(gpu_launch){{"prepare", {OPERAND_THREADS}},
                               &push,
                               sizeof push,
                               {operand_workgroups((int)push.to.columns), (uint32_t)pass->rows}});
    gpu_barrier(pass->commands);
}

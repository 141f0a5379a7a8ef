#include "backends/vulkan/row_steps.h"

static uint32_t width_of(const gpu_executor *self, buffer_id id) {
    return (uint32_t)self->model->widths[id];
}

static norm_push norm_between(const gpu_executor *self, const frame *pass, buffer_id in,
                              buffer_id out, weight_id weights, float epsilon) {
    return (norm_push){{0}, pass->buffers[in],  pass->buffers[out],  table_of(self, weights),
                       0,   width_of(self, in), width_of(self, out), epsilon};
}

static norm_push norm_of(const gpu_executor *self, const frame *pass, const step *current) {
    norm_push push;
    if (current->kind == STEP_COPY) {
        const copy_step *copy = &current->copy;
        push = norm_between(self, pass, copy->in, copy->out, copy->norm, self->model->norm_epsilon);
        push.target += (uint64_t)copy->offset * sizeof(float);
    } else if (current->kind == STEP_ADD_NORMED) {
        const add_normed_step *add = &current->add_normed;
        push = norm_between(self, pass, BUFFER_BRANCH, BUFFER_RESIDUAL, add->norm, add->epsilon);
        push.next = products_handover(self->weights, current);
        push.adds = true;
    } else {
        const layer_norm_step *norm = &current->layer_norm;
        push = norm_between(self, pass, norm->in, norm->out, norm->weights, norm->epsilon);
        push.biases = table_of(self, norm->bias);
        push.centres = true;
    }
    return push;
}

static void record_convolve(const gpu_executor *self, const frame *pass,
                            const convolve_step *convolve) {
    enum { SIDES = 2 };
    uint32_t taps = (uint32_t)convolve->taps;
    const struct {
        gpu_address tables, source, kernels, bases, target;
        uint32_t width, kernels_width, lines, first_line, taps, group, adds;
    } push = {self->rooms[ROOM_TABLES].address, pass->buffers[BUFFER_BRANCH],
              pass->buffers[BUFFER_KERNELS],    table_of(self, convolve->base),
              pass->buffers[convolve->out],     width_of(self, BUFFER_BRANCH),
              width_of(self, BUFFER_KERNELS),   SIDES * taps,
              (uint32_t)convolve->side * taps,  taps,
              (uint32_t)convolve->group,        convolve->out == BUFFER_RESIDUAL};
    gpu_dispatch(pass->commands,
                 &(gpu_launch){{"convolve", {WORKGROUP}},
                               &push,
                               sizeof push,
                               .groups = {DIVIDE_UP(push.width, WORKGROUP), (uint32_t)pass->rows}});
}

void row_steps_record(const gpu_executor *self, const frame *pass, const step *current) {
    if (current->kind == STEP_CONVOLVE) {
        record_convolve(self, pass, &current->convolve);
        return;
    }
    const norm_push push = norm_of(self, pass, current);
    gpu_dispatch(pass->commands, &(gpu_launch){{"norm_row", {WORKGROUP}},
                                               &push,
                                               sizeof push,
                                               .groups = {(uint32_t)pass->rows}});
}

static void select_in(const gpu_executor *self, const frame *pass, buffer_id id) {
    const struct {
        gpu_address tables, values;
        uint32_t width, rows;
    } push = {self->rooms[ROOM_TABLES].address, pass->buffers[id], width_of(self, id),
              (uint32_t)pass->rows};
    gpu_dispatch(pass->commands, &(gpu_launch){{"select_rows", {WORKGROUP}},
                                               &push,
                                               sizeof push,
                                               .groups = {DIVIDE_UP(push.width, WORKGROUP)}});
}

void row_steps_select(const gpu_executor *self, const frame *pass, buffer_id selected) {
    select_in(self, pass, BUFFER_RESIDUAL);
    if (selected != BUFFER_RESIDUAL) select_in(self, pass, selected);
}

/* Each row's inputs to the recurrence are written as an entry. A settled sequence, whose rows will
 * all be committed, then advances its state in place. Any other sequence keeps its entries on a
 * tape and leaves its state unchanged, and the commit replays the accepted path through the same
 * code. shaders/deltanet.glsl has the layouts whose sizes are computed here. */
#include "backends/vulkan/deltanet.h"

#include "backends/vulkan/attend.h"

enum { KEY_PADDING = 16, SLAB_COLUMNS = 32 };

typedef struct {
    gpu_address tables, mixed, decays, betas, gates, recurred;
    gpu_address convolution, rates, rate_biases, norm;
    gpu_address entries, tape, operand;
    uint32_t state_offset, layer, layers, wants_floats;
    float epsilon;
} deltanet_push;

static uint64_t channels_of(const plan *model) {
    return (uint64_t)model->widths[BUFFER_CONV_INPUT];
}

static uint64_t padded_key(const plan *model) {
    return ROUND_UP((uint64_t)model->recurrent.key_size, KEY_PADDING);
}

static uint32_t slab_count(const plan *model) {
    const recurrent_config *shape = &model->recurrent;
    return (uint32_t)(shape->value_heads * DIVIDE_UP(shape->value_size, SLAB_COLUMNS));
}

static uint64_t matrix_floats(const plan *model) {
    return slab_count(model) * padded_key(model) * SLAB_COLUMNS;
}

static uint64_t entry_floats(const plan *model) {
    const recurrent_config *shape = &model->recurrent;
    uint64_t values = (uint64_t)shape->value_heads * (uint64_t)(shape->value_size + 2);
    return ROUND_UP(2 * (uint64_t)shape->key_heads * padded_key(model) + values, 4);
}

uint64_t delta_state_bytes(const plan *model) {
    if (!model->recurrent_layers) return 0;
    uint64_t history = (uint64_t)(model->recurrent.conv_width - 1) * channels_of(model);
    return (uint64_t)model->recurrent_layers * (matrix_floats(model) + ROUND_UP(history, 64)) *
           sizeof(float);
}

uint64_t delta_entries_bytes(const plan *model) {
    return model->recurrent_layers ? MAX_BATCH_ROWS * entry_floats(model) * sizeof(float) : 0;
}

uint64_t delta_tape_bytes(const plan *model, int rows) {
    return (uint64_t)(rows * model->recurrent_layers) *
           (entry_floats(model) + ROUND_UP(channels_of(model), 4)) * sizeof(float);
}

static gpu_kernel kernel_of(const plan *model, const char *shader, uint32_t threads, bool commits) {
    const recurrent_config *shape = &model->recurrent;
    return (gpu_kernel){shader,
                        {threads, (uint32_t)shape->key_heads, (uint32_t)shape->value_heads,
                         (uint32_t)shape->key_size, (uint32_t)shape->value_size,
                         (uint32_t)shape->conv_width, shape->tiled, commits}};
}

static deltanet_push push_for(const gpu_executor *self, const deltanet_step *deltanet,
                              handover next) {
    const gpu_span *scratch = self->scratch;
    return (deltanet_push){self->rooms[ROOM_TABLES].address,
                           scratch[BUFFER_CONV_INPUT].address,
                           scratch[BUFFER_DECAY].address,
                           scratch[BUFFER_BETA].address,
                           scratch[BUFFER_DELTANET_GATE].address,
                           scratch[BUFFER_RECURRED].address,
                           table_of(self, deltanet->convolution),
                           table_of(self, deltanet->rate),
                           table_of(self, deltanet->rate_bias),
                           table_of(self, deltanet->norm),
                           scratch[SCRATCH_ENTRIES].address,
                           self->rooms[ROOM_TAPE].address,
                           next.operand,
                           (uint32_t)attend_ring_bytes(self->model),
                           (uint32_t)deltanet->layer,
                           (uint32_t)self->model->recurrent_layers,
                           next.wants_floats,
                           self->model->norm_epsilon};
}

void delta_record(const gpu_executor *self, const frame *pass, const pass_shape *shape,
                  const step *current) {
    INVARIANT(shape->part == PART_BODY);
    const plan *model = self->model;
    const deltanet_push push =
        push_for(self, &current->deltanet, products_handover(self->weights, current));
    uint32_t rows = (uint32_t)pass->rows, heads = (uint32_t)model->recurrent.value_heads;
    const gpu_launch launches[] = {
        {kernel_of(model, "deltanet_inputs", subgroup_of(self), false), &push, sizeof push,
         .groups = {2 * (uint32_t)model->recurrent.key_heads + heads, rows}},
        {kernel_of(model, "deltanet_state", WORKGROUP, false), &push, sizeof push,
         .groups = {slab_count(model), (uint32_t)shape->runs}, 4 * matrix_floats(model) * rows},
        {kernel_of(model, "deltanet_output", subgroup_of(self), false), &push, sizeof push,
         .groups = {heads, rows}},
    };
    for (size_t i = 0; i < COUNT_OF(launches); i++) {
        gpu_barrier(pass->commands);
        gpu_dispatch(pass->commands, &launches[i]);
    }
}

void delta_record_commit(const gpu_executor *self, gpu_commands *list) {
    const plan *model = self->model;
    if (!model->recurrent_layers) return;
    const deltanet_push push = push_for(self, &(deltanet_step){0}, (handover){0});
    gpu_dispatch(list, &(gpu_launch){kernel_of(model, "deltanet_state", WORKGROUP, true), &push,
                                     sizeof push, .groups = {slab_count(model), push.layers}});
}

/* vulkan_encoder HEADS HEAD_SIZE INTERLEAVED: runs an encoder with every kind of step on device 0,
 * and prints its worst error against the scalar executor. It fails if a row's bits depend on how
 * the job is cut into pieces, or on the job's other rows. */
#include "../made_plan.h"
#include "../random.h"

#include "backends/cpu/cpu.h"
#include "backends/vulkan/vulkan.h"

#include <math.h>

enum { ROWS = 600, MERGED = 4, FEATURES = 13, OUTPUTS = 37, ALONE = 4 };

/* Where view 0's segments end. View 1 has the same ones after the merge. */
static const int ENDS[] = {4, 8, 72, 76, 212, 244, 280, 572, ROWS};

static uint64_t seed = 1;

typedef struct {
    float *residual, *features, *rotations;
} job_inputs;

static void fill(float *values, int count, float most) {
    for (int i = 0; i < count; i++) values[i] = most * random_signed(&seed);
}

static weight_id add_random(made_plan *made, int matrices, int rows, int columns, float most) {
    weight_id id = add_weight(made, TYPE_F32, matrices, rows, columns);
    fill((float *)made->tensors[id - 1].bytes, rows * columns, most);
    return id;
}

static step *add_products(made_plan *made, buffer_id in, buffer_id first_out, int count) {
    const int *widths = made->model.widths;
    project_step projection = {in, .count = count};
    for (int i = 0; i < count; i++)
        projection.products[i] = (product){
            add_random(made, 1, widths[first_out + i], widths[in], 3 / sqrtf((float)widths[in])),
            .out = first_out + i, .accumulate = first_out == BUFFER_RESIDUAL};
    return add_step(made, (step){STEP_PROJECT, .project = projection});
}

static void add_norm(made_plan *made, buffer_id id) {
    int width = made->model.widths[id];
    weight_id weights = add_random(made, 0, 1, width, 1.5F),
              bias = add_random(made, 0, 1, width, 1);
    add_step(made, (step){STEP_LAYER_NORM, .layer_norm = {id, id, weights, bias, 1e-3F}});
}

static void add_attention(made_plan *made, encoder_attend_step attention) {
    add_products(made, BUFFER_RESIDUAL, BUFFER_QUERY, 3)->waits = true;
    add_step(made, (step){STEP_KEEP, .attention = attention});
    add_step(made, (step){STEP_ENCODER_ATTEND, .attention = attention, .waits = true});
    add_products(made, BUFFER_ATTENDED, BUFFER_RESIDUAL, 1);
}

static void make_plan(made_plan *made, int heads, int head_size, bool interleaved) {
    int hidden = heads * head_size;
    made->model =
        (plan){made->steps, made->weights,
               .widths = {[BUFFER_RESIDUAL] = hidden,
                          [BUFFER_QUERY] = hidden,
                          [BUFFER_KEY] = hidden,
                          [BUFFER_VALUE] = hidden,
                          [BUFFER_ATTENDED] = hidden,
                          [BUFFER_FEATURES] = FEATURES,
                          [BUFFER_MERGED] = MERGED * hidden,
                          [BUFFER_ADAPTED] = OUTPUTS},
               .encoder = {ROWS, BUFFER_ADAPTED, heads, head_size, 1 / sqrtf((float)head_size)}};
    add_products(made, BUFFER_FEATURES, BUFFER_RESIDUAL, 1);
    add_norm(made, BUFFER_RESIDUAL);
    add_attention(made, (encoder_attend_step){0, true});
    add_step(made, (step){STEP_MERGE, .merge = {MERGED, interleaved}, .waits = true});
    add_norm(made, BUFFER_MERGED);
    add_products(made, BUFFER_MERGED, BUFFER_RESIDUAL, 1);
    add_norm(made, BUFFER_RESIDUAL);
    add_attention(made, (encoder_attend_step){1, false});
    add_products(made, BUFFER_RESIDUAL, BUFFER_ADAPTED, 1);
}

/* Rows [first, end) of the inputs as a job, in pieces of at most `most` rows. */
static float *encode(backend *device, const plan *model, job_inputs inputs, row_range part,
                     int most) {
    row_range views[2][ROWS];
    for (int row = part.from, segment = 0; row < part.to; row++) {
        while (ENDS[segment] <= row) segment++;
        row_range own = {(segment ? ENDS[segment - 1] : 0) - part.from, ENDS[segment] - part.from};
        views[0][row - part.from] = own;
        views[1][(row - part.from) / MERGED] = (row_range){own.from / MERGED, own.to / MERGED};
    }
    const encoder_job job = {part.to - part.from,
                             {views[0], views[1]},
                             inputs.rotations + part.from * model->encoder.head_size};
    float *out = allocate((size_t)job.rows / MERGED * OUTPUTS, sizeof *out);
    for (int first = 0, end = 1; first < (int)model->step_count; first = end++) {
        while (end < (int)model->step_count && !model->steps[end].waits) end++;
        int rows = encoder_rows_at(model, first, job.rows);
        for (int row = 0; row < rows; row += most) {
            int at = part.from + row;
            encoder_piece piece = {&job,
                                   first,
                                   end,
                                   row,
                                   MIN(most, rows - row),
                                   inputs.residual + at * model->widths[BUFFER_RESIDUAL],
                                   inputs.features + at * FEATURES,
                                   end == (int)model->step_count ? out + row * OUTPUTS : NULL};
            need(device->encode(device, &piece, &failure));
        }
    }
    return out;
}

static job_inputs make_inputs(const plan *model) {
    int hidden = model->widths[BUFFER_RESIDUAL],
        count = ROWS * (hidden + FEATURES + model->encoder.head_size);
    float *all = allocate((size_t)count, sizeof *all);
    fill(all, count, 1);
    return (job_inputs){all, all + ROWS * hidden, all + ROWS * (hidden + FEATURES)};
}

static void need_same(const float *whole, row_range part, float *found, const char *when) {
    size_t bytes = (size_t)(part.to - part.from) / MERGED * OUTPUTS * sizeof *found;
    need(!memcmp(whole + part.from / MERGED * OUTPUTS, found, bytes) ||
         FAIL(&failure, BOUGH_INVALID, "rows have other bits %s", when));
    free(found);
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    static made_plan made;
    const plan *model = &made.model;
    make_plan(&made, (int)strtol(argv[1], NULL, 10), (int)strtol(argv[2], NULL, 10),
              *argv[3] == '1');
    job_inputs inputs = make_inputs(model);
    backend *cpu = cpu_open(model, "scalar", 1, &failure);
    need(cpu);
    backend *device = vulkan_open(model, &(vulkan_options){0}, &failure);
    need(device);

    const row_range all = {0, ROWS}, alone = {ENDS[ALONE - 1], ENDS[ALONE]};
    float *expected = encode(cpu, model, inputs, all, MAX_BATCH_ROWS);
    float *found = encode(device, model, inputs, all, MAX_BATCH_ROWS);
    need_same(found, alone, encode(device, model, inputs, alone, 29), "alone, in small pieces");
    need_same(found, all, encode(device, model, inputs, all, 101), "in other pieces");
    printf("%g\n", worst_share(found, expected, ROWS / MERGED * OUTPUTS));

    free(expected);
    free(found);
    free(inputs.residual);
    device->close(device);
    cpu->close(cpu);
    free_weights(&made);
    return 0;
}

#include "backends/cpu/rotate.h"

#include "backends/cpu/norm.h"

#include <math.h>

typedef struct {
    const executor *cpu;
    const attend_step *attend;
    int group; /* query heads to rotate with each KV head */
} rotate_job;

static float *row_rotation(const executor *cpu, int row) {
    return cpu->rotations + (size_t)row * (size_t)cpu->model->rope.dimensions;
}

void rotate_prepare(executor *cpu) {
    const rope_config *rope = &cpu->model->rope;
    int pairs = rope->dimensions / 2;
    for (int row = 0; row < cpu->rows; row++) {
        float *rotation = row_rotation(cpu, row);
        const int *shift = cpu->work->rows[row].shift;
        for (int j = 0; j < pairs; j++) {
            int position = cpu->places[row].position + shift[rope->axis[j]];
            /* The angle is rounded to F32, as it was when the model was trained. */
            float angle = (float)position * rope->frequency[j];
            rotation[j] = cosf(angle) * rope->scale;
            rotation[pairs + j] = sinf(angle) * rope->scale;
        }
    }
}

static void turn_head(const rotate_job *job, int row, weight_id norm, float *head) {
    const executor *cpu = job->cpu;
    const plan *model = cpu->model;
    if (norm)
        rms_norm(head, weight_vector(&cpu->weights, norm), model->head_size, model->norm_epsilon,
                 head);
    if (!job->attend->rotated) return;
    int pairs = model->rope.dimensions / 2;
    const float *cosines = row_rotation(cpu, row), *sines = cosines + pairs;
    for (int j = 0; j < pairs; j++) {
        float first = head[j], second = head[pairs + j];
        head[j] = first * cosines[j] - second * sines[j];
        head[pairs + j] = second * cosines[j] + first * sines[j];
    }
}

/* One KV head of one row. Rows vary fastest, since neighbours' keys share cache lines. */
static void rotate_head(void *context, int index, int worker) {
    (void)worker;
    const rotate_job *job = context;
    const executor *cpu = job->cpu;
    const plan *model = cpu->model;
    int row = index % cpu->rows, head = index / cpu->rows, size = model->head_size;
    int group = job->group;

    float *queries = buffer_row(cpu, BUFFER_QUERY, row) + head * group * size;
    for (int g = 0; g < group; g++)
        turn_head(job, row, job->attend->query_norm, queries + g * size);
    for (int i = 0; i < group * size; i++) queries[i] *= model->attention_scale;

    float *key = buffer_row(cpu, BUFFER_KEY, row) + head * size;
    turn_head(job, row, job->attend->key_norm, key);
    const kv_pool *kv = attend_pool(cpu, job->attend);
    int slot = cpu->places[row].slot;
    kv_store(kv, cpu->kernels,
             kv_chunk(kv, row_sequence(cpu, row), slot, job->attend->kv_layer, head), slot, key,
             buffer_row(cpu, BUFFER_VALUE, row) + head * size);
}

void rotate_and_store(executor *cpu, const attend_step *attend, bool with_queries) {
    rotate_job job = {cpu, attend, with_queries ? cpu->model->heads / cpu->model->kv_heads : 0};
    pool_run(cpu->workers, cpu->rows * cpu->model->kv_heads, rotate_head, &job);
}

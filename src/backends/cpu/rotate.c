#include "backends/cpu/rotate.h"

#include "backends/cpu/norm.h"
#include "plan/attention.h"

typedef struct {
    const executor *cpu;
    const attend_step *attend;
    const kv_group *group;
    int queries; /* query heads to rotate with each KV head */
    int pairs;   /* that RoPE rotates; may be 0 */
    /* The group's cosines and sines for row 0, and the floats from one row's to the next. */
    const float *rotation;
    size_t rotation_stride;
} rotate_job;

enum { PREPARED_ROWS = 16 }; /* in one task */

static void prepare_rows(void *context, int index, int worker) {
    (void)worker;
    const executor *cpu = context;
    size_t width = (size_t)plan_rotations_width(cpu->model);
    for (int row = index * PREPARED_ROWS; row < MIN((index + 1) * PREPARED_ROWS, cpu->rows); row++)
        plan_write_rotations(cpu->model, cpu->places[row].position, cpu->work->rows[row].shift,
                             cpu->rotations + (size_t)row * width);
}

void rotate_prepare(executor *cpu) {
    pool_run(cpu->workers, DIVIDE_UP(cpu->rows, PREPARED_ROWS), prepare_rows, cpu);
}

static void turn_head(const rotate_job *job, int row, weight_id norm, float *head) {
    const executor *cpu = job->cpu;
    if (norm)
        rms_norm(head, weight_vector(&cpu->weights, norm), job->group->key_size,
                 cpu->model->norm_epsilon, head);
    int pairs = job->pairs;
    const float *cosines = job->rotation + (size_t)row * job->rotation_stride;
    const float *sines = cosines + pairs;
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
    const kv_group *group = job->group;
    int row = index % cpu->rows, head = index / cpu->rows, size = group->key_size;
    int count = job->queries;

    float *queries = buffer_row(cpu, BUFFER_QUERY, row) + head * count * size;
    for (int q = 0; q < count; q++)
        turn_head(job, row, job->attend->query_norm, queries + q * size);
    for (int i = 0; i < count * size; i++) queries[i] *= group->scale;

    float *key = buffer_row(cpu, BUFFER_KEY, row) + head * size;
    turn_head(job, row, job->attend->key_norm, key);
    const kv_pool *kv = &cpu->kv.groups[job->attend->group];
    int slot = cpu->places[row].slot;
    kv_store(kv, cpu->kernels,
             kv_chunk(kv, row_sequence(cpu, row), slot, job->attend->kv_layer, head), slot, key,
             buffer_row(cpu, BUFFER_VALUE, row) + head * group->value_size);
}

void rotate_and_store(executor *cpu, const attend_step *attend, bool with_queries) {
    const plan *model = cpu->model;
    const kv_group *group = &model->groups[attend->group];
    rotate_job job = {cpu,
                      attend,
                      group,
                      .queries = with_queries ? kv_group_ratio(group) : 0,
                      .pairs = plan_rotated_pairs(model, group),
                      .rotation = cpu->rotations + plan_rotation_offset(model, group->rope),
                      .rotation_stride = (size_t)plan_rotations_width(model)};
    pool_run(cpu->workers, cpu->rows * group->kv_heads, rotate_head, &job);
}

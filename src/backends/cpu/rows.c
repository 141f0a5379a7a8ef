#include "backends/cpu/rows.h"

#include "backends/cpu/norm.h"

#include <string.h>

typedef struct {
    const executor *cpu;
    const step *current;
} row_job;

static void embed_row(void *context, int row, int worker) {
    (void)worker;
    const row_job *job = context;
    const executor *cpu = job->cpu;
    const cpu_weight *table = &cpu->weights.items[job->current->embed.table];
    const batch_row *entry = &cpu->work->rows[row];
    float *out = buffer_row(cpu, BUFFER_RESIDUAL, row);
    if (entry->embedding) {
        memcpy(out, entry->embedding, (size_t)cpu->model->widths[BUFFER_RESIDUAL] * sizeof *out);
        return;
    }
    bough_token token = entry->token;
    INVARIANT(token >= 0 && token < table->rows);
    strip_decode_row(table->type, weight_strip(table, token / STRIP), table->columns, token % STRIP,
                     out);
    if (job->current->embed.normed)
        rms_norm(out, NULL, table->columns, cpu->model->norm_epsilon, out);
    float scale = job->current->embed.scale;
    for (int i = 0; scale != 0 && i < table->columns; i++) out[i] *= scale;
}

static void add_normed_row(void *context, int row, int worker) {
    (void)worker;
    const row_job *job = context;
    const executor *cpu = job->cpu;
    const add_normed_step *add = &job->current->add_normed;
    int width = cpu->model->widths[BUFFER_RESIDUAL];
    float *branch = buffer_row(cpu, BUFFER_BRANCH, row),
          *out = buffer_row(cpu, BUFFER_RESIDUAL, row);
    rms_norm(branch, weight_vector(&cpu->weights, add->norm), width, add->epsilon, branch);
    for (int i = 0; i < width; i++) out[i] += branch[i];
}

static void copy_row(void *context, int row, int worker) {
    (void)worker;
    const row_job *job = context;
    const executor *cpu = job->cpu;
    const copy_step *copy = &job->current->copy;
    int width = cpu->model->widths[copy->in];
    const float *in = buffer_row(cpu, copy->in, row);
    float *out = buffer_row(cpu, copy->out, row) + copy->offset;
    if (copy->norm)
        rms_norm(in, weight_vector(&cpu->weights, copy->norm), width, cpu->model->norm_epsilon,
                 out);
    else
        memcpy(out, in, (size_t)width * sizeof *out);
}

static void convolve_row(void *context, int row, int worker) {
    (void)worker;
    const row_job *job = context;
    const executor *cpu = job->cpu;
    const convolve_step *conv = &job->current->convolve;
    int width = cpu->model->widths[BUFFER_BRANCH], groups = width / conv->group;
    int lines = cpu->weights.items[conv->base].rows;
    float *out = buffer_row(cpu, conv->out, row);
    if (conv->out != BUFFER_RESIDUAL) memset(out, 0, (size_t)width * sizeof *out);
    for (int tap = 0, from = row; tap < conv->taps && from >= 0; tap++) {
        int line = conv->side * conv->taps + tap;
        const float *base = weight_vector(&cpu->weights, conv->base) + line;
        const float *own = buffer_row(cpu, BUFFER_KERNELS, row) + line * groups;
        const float *in = buffer_row(cpu, BUFFER_BRANCH, from);
        for (int g = 0; g < groups; g++)
            for (int c = g * conv->group; c < (g + 1) * conv->group; c++)
                out[c] += (base[c * lines] + own[g]) * in[c];
        from = cpu->work->rows[from].parent;
    }
}

void rows_run(executor *cpu, const step *current) {
    static pool_task *const tasks[] = {[STEP_EMBED] = embed_row,
                                       [STEP_ADD_NORMED] = add_normed_row,
                                       [STEP_COPY] = copy_row,
                                       [STEP_CONVOLVE] = convolve_row};
    pool_run(cpu->workers, cpu->rows, tasks[current->kind], &(row_job){cpu, current});
}

void rows_take_features(executor *cpu) {
    size_t bytes = (size_t)cpu->model->widths[BUFFER_FEATURES] * sizeof(float);
    for (int row = 0; row < cpu->rows; row++) {
        const float *features = cpu->work->rows[row].features;
        if (features) memcpy(buffer_row(cpu, BUFFER_FEATURES, row), features, bytes);
    }
}

void rows_select(executor *cpu, buffer_id selected) {
    const buffer_id kept[] = {BUFFER_RESIDUAL, selected};
    cpu->rows = 0;
    for (int row = 0; row < cpu->work->row_count; row++) {
        if (!cpu->work->rows[row].wants_logits) continue;
        for (size_t i = 0; i < COUNT_OF(kept) && row != cpu->rows; i++)
            memcpy(buffer_row(cpu, kept[i], cpu->rows), buffer_row(cpu, kept[i], row),
                   (size_t)cpu->model->widths[kept[i]] * sizeof(float));
        cpu->rows++;
    }
}

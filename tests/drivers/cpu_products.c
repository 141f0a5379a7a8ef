/* Runs a series from field_trials.h on the CPU, and prints each trial's worst error against double
 * precision. It fails if another kernel set, with more threads and fewer rows at a time, gives
 * other bits than the scalar one.
 *
 *     cpu_products SERIES [encoder | careful]
 *
 * With a second word, the steps run as an encoder's plan, in a plain job or a careful one. */
#include "../exact_steps.h"
#include "../field_trials.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/executor.h"

static bool careful;

static const float *residual_of(const trial *self, int row) {
    return self->before[BUFFER_RESIDUAL] + row * self->made.model.widths[BUFFER_RESIDUAL];
}

static void run_pass(const trial *self, backend *cpu, int first, int count) {
    batch_row rows[ROWS];
    for (int i = 0; i < count; i++) {
        rows[i] = (batch_row){.token = self->tokens[first + i], .parent = i - 1};
        if (rows[i].token < 0) rows[i].embedding = residual_of(self, first + i);
    }
    need(cpu->run(cpu, &(batch){rows, count, &(batch_sequence){.settled = true}, 1}, &failure));
}

static void run_job(const trial *self, backend *cpu, int first, int count) {
    float *out = allocate(count, row_bytes(self, BUFFER_RESIDUAL));
    encoder_piece piece = {.job = &(encoder_job){.rows = count, .careful = careful},
                           .end_step = (int)self->made.model.step_count,
                           .rows = count,
                           .residual = residual_of(self, first),
                           .out = out};
    need(cpu->encode(cpu, &piece, &failure));
    free(out);
}

/* `passes` add up to ROWS. */
static outcome run(const trial *self, const char *kernels, int threads, const int *passes) {
    const plan *model = &self->made.model;
    backend *cpu = cpu_open(model, kernels, threads, &failure);
    need(cpu);
    float **buffers = ((executor *)cpu)->buffers;
    outcome result = blank_outcome(self);
    for (int first = 0; first < ROWS; first += *passes++) {
        for (int id = 0; id < BUFFER_COUNT; id++)
            if (self->before[id])
                memcpy(buffers[id], self->before[id] + first * model->widths[id],
                       *passes * row_bytes(self, id));
        (plan_is_encoder(model) ? run_job : run_pass)(self, cpu, first, *passes);
        for (int id = 0; id < BUFFER_COUNT; id++)
            memcpy(result.buffers[id] + first * model->widths[id], buffers[id],
                   *passes * row_bytes(self, id));
    }
    cpu->close(cpu);
    return result;
}

static void make_encoder(plan *model) {
    if (model->steps[model->step_count - 1].kind == STEP_EMBED) model->step_count--;
    model->encoder.most_rows = ROWS;
    model->encoder.output = BUFFER_RESIDUAL;
}

int main(int argc, char **argv) {
    need(argc > 1 || FAIL(&failure, BOUGH_INVALID, "name a series"));
    careful = argc > 2 && strcmp(argv[2], "careful") == 0;
    trial *self;
    for (int index = 0; (self = field_trial(argv[1], index)); index++) {
        if (argc > 2) make_encoder(&self->made.model);
        outcome whole = run(self, "scalar", 1, AT_ONCE);
        printf("%g\n", error_from_exact(self, &whole));
        for (int set = 0; kernels_usable(set); set++) {
            const char *name = kernels_usable(set)->name;
            need_same(self, &whole, run(self, name, 1 + (index + set) % 3, IN_PIECES), name);
        }
        free_outcome(&whole);
        trial_close(self);
    }
    return 0;
}

#include "engine/encoders/encoder.h"

#include "backends/device.h"
#include "base/clock.h"
#include "base/memory.h"
#include "plan/uses.h"

enum { ROW_UNIT = 32 }; /* a smaller piece would be limited by memory bandwidth */

static const double FIRST_RATE = 1e10;

void encoder_close(encoder *self) {
    if (self->device) self->device->close(self->device);
    free(self->inputs);
    self->device = NULL;
    self->inputs = NULL;
}

static backend *open_device(const encoder *self, bough_error *error) {
    if (!self->on_cpu) return self->host->open_beside(self->host, &self->steps, error);
    device_info cpu;
    if (!device_cpu(NULL, &cpu, error)) return NULL;
    return device_open(&cpu, &self->steps, &(device_settings){self->host->threads}, error);
}

static bool prepare(encoder *self, bough_error *error) {
    const int *widths = self->steps.widths;
    size_t row = (size_t)widths[BUFFER_RESIDUAL] + (size_t)widths[BUFFER_FEATURES];
    if (!self->device) self->device = open_device(self, error);
    if (!self->inputs) self->inputs = NEW_ARRAY(float, row *MAX_BATCH_ROWS, error);
    if (self->rate == 0) self->rate = FIRST_RATE;
    return self->device && self->inputs;
}

static int stage_end(const plan *steps, int first) {
    int end = first + 1;
    while (end < (int)steps->step_count && !steps->steps[end].waits) end++;
    return end;
}

/* Counts the multiply-adds that the job's next row takes in steps [first, end). */
static double row_cost(const encoding *self, int first, int end) {
    const plan *steps = &self->network->steps;
    double cost = 1;
    for (const step *next = steps->steps + first; next < steps->steps + end; next++) {
        if (next->kind == STEP_ENCODER_ATTEND) {
            row_range segment = self->job.views[next->attention.view][self->row];
            cost += 2.0 * steps->widths[BUFFER_KEY] * (segment.to - segment.from);
        }
        const step_uses uses = uses_of(steps, next);
        for (int i = 0; i < uses.matmul_count; i++)
            cost += (double)uses.matmuls[i].columns * uses.matmuls[i].outputs;
    }
    return cost;
}

/* Chooses the next piece, of about `allowed` multiply-adds at most. `rows` is the job's row count
 * at this stage. */
static encoder_piece cut_piece(const encoding *self, int rows, double allowed) {
    const plan *steps = &self->network->steps;
    encoder_piece piece = {&self->job, self->step, stage_end(steps, self->step), self->row};
    double fitting = allowed / row_cost(self, piece.first_step, piece.end_step);
    int most = (int)MIN(MAX(fitting, ROW_UNIT), MAX_BATCH_ROWS), left = rows - self->row;
    /* Divide the remaining rows evenly, so that the last piece is not tiny. */
    int shares = DIVIDE_UP(left, most / ROW_UNIT * ROW_UNIT);
    piece.rows = MIN(left, ROUND_UP(DIVIDE_UP(left, shares), ROW_UNIT));
    while (piece.rows == rows && piece.end_step < (int)steps->step_count &&
           steps->steps[piece.end_step].kind != STEP_MERGE) {
        int further = stage_end(steps, piece.end_step);
        if (rows * row_cost(self, piece.first_step, further) > allowed) break;
        piece.end_step = further;
    }
    return piece;
}

static bool run_piece(encoding *self, encoder_piece *piece) {
    encoder *network = self->network;
    const plan *steps = &network->steps;
    if (piece->first_step == 0) {
        float *features = network->inputs + (size_t)piece->rows * steps->widths[BUFFER_RESIDUAL];
        piece->residual = network->inputs;
        piece->features = features;
        if (!self->write_inputs(self->context, piece->first_row, piece->rows, network->inputs,
                                features, &self->error))
            return false;
    }
    if (piece->end_step == (int)steps->step_count)
        piece->out = self->out + (size_t)piece->first_row * steps->widths[steps->encoder.output];
    double start = clock_seconds();
    if (!network->device->encode(network->device, piece, &self->error)) return false;
    double cost = piece->rows * row_cost(self, piece->first_step, piece->end_step);
    network->rate = (network->rate + cost / MAX(clock_seconds() - start, 1e-6)) / 2;
    return true;
}

bool encoding_advance(encoding *self, double seconds) {
    const plan *steps = &self->network->steps;
    INVARIANT(self->job.rows > 0 && self->job.rows <= steps->encoder.most_rows);
    if (!prepare(self->network, &self->error)) return false;
    int rows = encoder_rows_at(steps, self->step, self->job.rows);
    encoder_piece piece = cut_piece(self, rows, seconds * self->network->rate);
    if (!run_piece(self, &piece)) return false;
    self->row += piece.rows;
    if (self->row == rows) {
        self->row = 0;
        self->step = piece.end_step;
    }
    return self->step < (int)steps->step_count;
}

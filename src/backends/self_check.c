#include "backends/self_check.h"

#include "backends/split/cut.h"
#include "base/memory.h"

#include <math.h>

/* The check prefills part of one KV page twice: in a single pass, and then in smaller passes, which
 * use the kernels for few rows. */
enum { ROWS = 40 };
static const int AT_ONCE[] = {ROWS, 0}, IN_PIECES[] = {ROWS - 8, 7, 1, 0};

typedef struct {
    plan_cut cut;
    size_t hidden, width; /* floats in an input row, and in an output row */
    float *inputs;
    float *expected, *at_once, *in_pieces;
} trial;

/* Picks the first attention layer, and in a hybrid model also the recurrent layer before it. */
static section_range tried_sections(const plan *whole) {
    int attending = MAX(cut_section_with(whole, STEP_ATTEND), 1);
    return (section_range){MAX(attending - (whole->recurrent_layers > 0), 1), attending + 1};
}

/* A cut ends in logits only if the model has no later layer. */
static bool has_head(const trial *self) { return self->cut.steps.widths[BUFFER_LOGITS] > 0; }

static bool trial_open(trial *self, const plan *whole, bough_error *error) {
    if (!cut_open(&self->cut, whole, error)) return false;
    cut_take(&self->cut, tried_sections(whole));
    self->hidden = (size_t)whole->widths[BUFFER_RESIDUAL];
    self->width = has_head(self) ? (size_t)whole->widths[BUFFER_LOGITS] : self->hidden;
    self->inputs = NEW_ARRAY(float, (self->hidden + 3 * self->width) * ROWS, error);
    if (!self->inputs) return false;
    self->expected = self->inputs + ROWS * self->hidden;
    self->at_once = self->expected + ROWS * self->width;
    self->in_pieces = self->at_once + ROWS * self->width;
    /* The inputs are as small as real embeddings, so that the output is mostly the layer's own work
     * and not the residual. */
    uint32_t noise = 1;
    for (size_t i = 0; i < ROWS * self->hidden; i++) {
        noise = noise * 1664525 + 1013904223;
        self->inputs[i] = ((float)(noise >> 16) / 32768 - 1) / 32;
    }
    return true;
}

static void keep_rows(const trial *self, const backend *device, const float *logits, int count,
                      float *out) {
    size_t stride =
        has_head(self) ? self->width : (size_t)self->cut.steps.widths[BUFFER_HIDDEN_STATES];
    const float *rows =
        has_head(self) ? logits : device->hidden_states + self->cut.hidden_states_width;
    for (size_t row = 0; row < (size_t)count; row++)
        memcpy(out + row * self->width, rows + row * stride, self->width * sizeof *out);
}

static bool run_passes(const trial *self, backend *device, const int *passes, float *out,
                       bough_error *error) {
    batch_sequence sequence = {0, &(int32_t){0}, .settled = true};
    for (; *passes; sequence.length += *passes++) {
        batch_row rows[ROWS];
        const float *inputs = self->inputs + (size_t)sequence.length * self->hidden;
        for (int i = 0; i < *passes; i++)
            rows[i] = (batch_row){.parent = i - 1,
                                  .wants_logits = has_head(self),
                                  .embedding = inputs + (size_t)i * self->hidden};
        const batch work = {rows, *passes, &sequence, 1};
        const float *logits = device->run(device, &work, error);
        if (!logits) return false;
        keep_rows(self, device, logits, *passes, out + (size_t)sequence.length * self->width);
        device->commit(device, &work, *passes - 1);
    }
    return true;
}

static bool run_on(const trial *self, const device_info *where, const device_settings *settings,
                   bough_error *error) {
    backend *device = device_open(where, &self->cut.steps, settings, error);
    if (!device) return false;
    bool ok = device->reserve(device, 1, 1, error);
    if (device_is_gpu(where))
        ok = ok && run_passes(self, device, AT_ONCE, self->at_once, error) &&
             run_passes(self, device, IN_PIECES, self->in_pieces, error);
    else
        ok = ok && run_passes(self, device, AT_ONCE, self->expected, error);
    device->close(device);
    return ok;
}

/* The Euclidean distance between two rows, relative to the expected row's length. */
static double distance(const float *found, const float *expected, size_t width) {
    double apart = 0, length = 1e-30;
    for (size_t i = 0; i < width; i++) {
        apart += ((double)found[i] - expected[i]) * ((double)found[i] - expected[i]);
        length += (double)expected[i] * expected[i];
    }
    return sqrt(apart / length);
}

/* A broken kernel is off by about a whole row's length. Rounding alone reaches 7% in a real layer
 * with outliers, because the two devices quantise inputs in blocks of different sizes. Rounding can
 * also make an MoE router pick another expert, so a few rows may differ by more. */
static bool compare(const trial *self, const float *found, bough_error *error) {
    static const double TOLERANCE = 0.3, WITH_OTHER_EXPERTS = 0.75;
    int excused = self->cut.steps.experts.count ? ROWS / 8 : 0;
    for (size_t at = 0; at < ROWS * self->width; at += self->width) {
        double apart = distance(found + at, self->expected + at, self->width);
        if (!isfinite(apart))
            return FAIL(error, BOUGH_UNSUPPORTED, "a layer's output is not finite");
        if (apart > TOLERANCE && (apart > WITH_OTHER_EXPERTS || --excused < 0))
            return FAIL(error, BOUGH_UNSUPPORTED, "a layer's output is %.3g%% off the CPU's",
                        100 * apart);
    }
    return true;
}

bool self_check(const device_info *gpu, const plan *whole, const device_settings *settings,
                bool *exact, bough_error *error) {
    trial self = {0};
    device_info cpu;
    bool ok = trial_open(&self, whole, error) && device_cpu(NULL, &cpu, error) &&
              run_on(&self, &cpu, settings, error) && run_on(&self, gpu, settings, error) &&
              compare(&self, self.at_once, error) && compare(&self, self.in_pieces, error);
    *exact = ok && memcmp(self.at_once, self.in_pieces, ROWS * self.width * sizeof(float)) == 0;
    free(self.inputs);
    cut_close(&self.cut);
    return ok || FAIL_IN(error, "it failed its self-check");
}

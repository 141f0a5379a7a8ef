/* Rows are resized first and rounded to bytes, then columns. Weights are 16-bit fixed point. */
#include "models/vision/resize.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <math.h>

static double cubic(double x) {
    const double a = -0.5;
    x = fabs(x);
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

static double sinc(double x) { return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x); }
static double lanczos3(double x) { return fabs(x) < 3 ? sinc(x) * sinc(x / 3) : 0; }

/* Output i is the sum of `count` inputs from `first`, times weights[i][...], over 2^shift. */
typedef struct {
    struct {
        int first, count;
    } * spans;
    int16_t *weights;
    size_t taps;
    int shift;
} filter;

/* Writes output i's weights, which sum to 1, and returns the largest. */
static double weigh(filter *self, int i, int inputs, double scale, bool lanczos, double *out) {
    double stretch = fmax(scale, 1), reach = (lanczos ? 3 : 2) * stretch,
           centre = scale * (i + 0.5);
    int first = MAX((int)(centre - reach + 0.5), 0);
    int count = MIN((int)(centre + reach + 0.5), inputs) - first;
    double sum = 0, largest = 0;
    for (int j = 0; j < count; j++) {
        out[j] = (lanczos ? lanczos3 : cubic)((first + j - centre + 0.5) * (1 / stretch));
        sum += out[j];
    }
    for (int j = 0; j < count; j++) {
        out[j] /= sum;
        largest = fmax(largest, out[j]);
    }
    self->spans[i].first = first;
    self->spans[i].count = count;
    return largest;
}

static bool filter_open(filter *self, int inputs, int outputs, bool lanczos, bough_error *error) {
    enum { MOST_SHIFT = 22 }; /* so that sums of bytes fit 32 bits */
    double scale = (double)inputs / outputs, largest = 0;
    self->taps = 2 * (size_t)ceil(3 * fmax(scale, 1)) + 1;
    size_t count = (size_t)outputs * self->taps;
    double *exact = NEW_ARRAY(double, count, error);
    self->spans = memory_array((size_t)outputs, sizeof *self->spans, error);
    self->weights = NEW_ARRAY(int16_t, count, error);
    bool ok = exact && self->spans && self->weights;
    for (int i = 0; ok && i < outputs; i++)
        largest = fmax(largest, weigh(self, i, inputs, scale, lanczos, exact + i * self->taps));
    while (self->shift < MOST_SHIFT && lround(ldexp(largest, self->shift + 1)) <= INT16_MAX)
        self->shift++;
    for (size_t i = 0; ok && i < count; i++)
        self->weights[i] = (int16_t)lround(ldexp(exact[i], self->shift));
    free(exact);
    return ok;
}

static void filter_close(filter *self) {
    free(self->spans);
    free(self->weights);
}

static uint8_t to_byte(int32_t sum, int shift) {
    int32_t value = MAX(sum + (1 << shift) / 2, 0) >> shift;
    return (uint8_t)MIN(value, 255);
}

static void resize_row(const filter *across, const uint8_t *in, int width, uint8_t *out) {
    for (int x = 0; x < width; x++) {
        const int16_t *weights = across->weights + x * across->taps;
        const uint8_t *pixel = in + 3 * (size_t)across->spans[x].first;
        int32_t red = 0, green = 0, blue = 0;
        for (int j = 0; j < across->spans[x].count; j++, pixel += 3) {
            red += weights[j] * pixel[0];
            green += weights[j] * pixel[1];
            blue += weights[j] * pixel[2];
        }
        *out++ = to_byte(red, across->shift);
        *out++ = to_byte(green, across->shift);
        *out++ = to_byte(blue, across->shift);
    }
}

/* Row y of the output, from rows of `length` bytes. */
static void blend_rows(const filter *down, int y, const uint8_t *in, size_t length, uint8_t *out) {
    enum { RUN = 256 };
    const int16_t *weights = down->weights + y * down->taps;
    for (size_t start = 0; start < length; start += RUN) {
        size_t count = MIN(length - start, RUN);
        const uint8_t *row = in + down->spans[y].first * length + start;
        int32_t sums[RUN] = {0};
        for (int j = 0; j < down->spans[y].count; j++, row += length)
            for (size_t i = 0; i < count; i++) sums[i] += weights[j] * row[i];
        for (size_t i = 0; i < count; i++) out[start + i] = to_byte(sums[i], down->shift);
    }
}

bool resize_rgb(const uint8_t *in, image_size from, uint8_t *out, image_size to, bool lanczos,
                bough_error *error) {
    size_t length = 3 * (size_t)to.width;
    filter across = {0}, down = {0};
    uint8_t *between = memory_array((size_t)from.height, length, error);
    bool ok = between && filter_open(&across, from.width, to.width, lanczos, error) &&
              filter_open(&down, from.height, to.height, lanczos, error);
    for (size_t y = 0; ok && y < (size_t)from.height; y++)
        resize_row(&across, in + y * 3 * from.width, to.width, between + y * length);
    for (int y = 0; ok && y < to.height; y++)
        blend_rows(&down, y, between, length, out + y * length);
    filter_close(&across);
    filter_close(&down);
    free(between);
    return ok;
}

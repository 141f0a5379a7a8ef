/* The tower's rows are patches, ordered so that the patches of each crop, window, cell and 2 x 2
 * square are contiguous. */
#include "models/vision/patches.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "models/vision/image_rules.h"
#include "models/vision/resize.h"

#include <math.h>

typedef struct {
    const uint8_t *rgb;
    image_size size;
} picture;

typedef struct {
    const uint8_t *corner; /* its first pixel */
    size_t stride;         /* bytes from a row of pixels to the next */
    table_point learned;
} patch;

struct image_job {
    const vision *processor;
    picture whole, tiled; /* the whole crop, and what the slices are cut from */
    patch *patches;
    int count;
    row_range *views[TOWER_VIEWS];
    float *rotations;
    const float *table; /* of learned positions */
};

static void write_rotation(const model_config *network, const int turns[2], float *out) {
    size_t half = (size_t)network->head_size / 2, quarter = half / 2;
    for (size_t j = 0; j < quarter; j++) {
        float frequency = 1 / powf(network->tower.rope_theta, (float)j / (float)quarter);
        for (size_t axis = 0; axis < 2; axis++) {
            float angle = (float)turns[axis] * frequency;
            out[axis * quarter + j] = cosf(angle);
            out[half + axis * quarter + j] = sinf(angle);
        }
    }
}

/* The rows of the window that contains a cell, counted from the first row of its crop. */
static row_range window_around(const vision *processor, grid cells, int y, int x) {
    int side = processor->window, top = y - y % side, left = x - x % side;
    int bottom = MIN(top + side, cells.rows), right = MIN(left + side, cells.columns);
    int area = cell_patches(processor->config);
    return (row_range){cell_index(processor, cells, top, left) * area,
                       (cell_index(processor, cells, bottom - 1, right - 1) + 1) * area};
}

/* A cell's patches go row by row, or square by square if the tower merges those first. */
static int index_in_cell(const tower_config *config, int y, int x) {
    return config->merges_twice ? y / 2 * 8 + x / 2 * 4 + y % 2 * 2 + x % 2 : y * config->cell + x;
}

static void add_crop(image_job *self, grid cells, const uint8_t *corner, size_t stride) {
    const vision *processor = self->processor;
    const tower_config *config = processor->config;
    int side = config->cell, first = self->count;
    grid patches = {cells.rows * side, cells.columns * side};
    self->count += grid_area(patches);
    for (int y = 0; y < patches.rows; y++)
        for (int x = 0; x < patches.columns; x++) {
            int row = first + cell_index(processor, cells, y / side, x / side) * side * side +
                      index_in_cell(config, y % side, x % side);
            patch_position at = processor->rules->place(config, patches, y, x);
            size_t offset = (y * stride + 3 * (size_t)x) * config->patch;
            self->patches[row] = (patch){corner + offset, stride, at.learned};
            if (self->rotations)
                write_rotation(processor->network, at.turns,
                               self->rotations + (size_t)row * processor->network->head_size);
            row_range window = window_around(processor, cells, y / side, x / side);
            self->views[VIEW_CROP][row] = (row_range){first, self->count};
            self->views[VIEW_WINDOW][row] = (row_range){first + window.from, first + window.to};
            self->views[VIEW_SQUARE][row] = (row_range){row / 4 * 4, row / 4 * 4 + 4};
            self->views[VIEW_MERGED_CROP][row / 4] = (row_range){first / 4, self->count / 4};
        }
}

/* The caller frees `out`, even after a failure. */
static bool resize(const image_job *self, picture from, image_size to, picture *out,
                   bough_error *error) {
    uint8_t *rgb = memory_array((size_t)to.height, 3 * (size_t)to.width, error);
    *out = (picture){rgb, to};
    return rgb && resize_rgb(from.rgb, from.size, rgb, to, self->processor->config->lanczos, error);
}

static image_size crop_size(const image_job *self, const image_cut *cut, grid cells) {
    int side = cell_pixels(self->processor->config);
    return cut->crop_side ? (image_size){cut->crop_side, cut->crop_side}
                          : (image_size){cells.columns * side, cells.rows * side};
}

static bool make_pictures(image_job *self, const image_cut *cut, picture source,
                          bough_error *error) {
    bool chained = cut->first_size.width > 0;
    picture first = {0};
    bool ok = !chained || resize(self, source, cut->first_size, &first, error);
    if (chained) source = first;
    if (ok && cut->slices.rows) {
        image_size each = crop_size(self, cut, cut->slice);
        image_size all = {cut->slices.columns * each.width, cut->slices.rows * each.height};
        ok = resize(self, source, all, &self->tiled, error);
        if (chained) source = self->tiled;
    }
    ok = ok && resize(self, source, crop_size(self, cut, cut->whole), &self->whole, error);
    free((void *)first.rgb);
    return ok;
}

/* Adds the crops of `cells` that tile the picture. */
static void add_crops(image_job *self, const image_cut *cut, picture from, grid cells) {
    image_size crop = crop_size(self, cut, cells);
    size_t stride = 3 * (size_t)from.size.width;
    for (int top = 0; top < from.size.height; top += crop.height)
        for (int left = 0; left < from.size.width; left += crop.width)
            add_crop(self, cells, from.rgb + top * stride + 3 * (size_t)left, stride);
}

static bool make_room(image_job *self, size_t rows, bough_error *error) {
    self->patches = NEW_ARRAY(patch, rows, error);
    bool ok = self->patches != NULL;
    for (int view = 0; ok && view < TOWER_VIEWS; view++) {
        self->views[view] = NEW_ARRAY(row_range, rows, error);
        ok = self->views[view] != NULL;
    }
    if (!ok || !self->processor->rules->rotates) return ok;
    self->rotations = NEW_ARRAY(float, rows *(size_t)self->processor->network->head_size, error);
    return self->rotations != NULL;
}

image_job *vision_prepare(const vision *processor, const uint8_t *rgb, image_size size,
                          bough_error *error) {
    image_cut cut;
    image_job *self = vision_cut(processor, size, &cut, error) ? NEW(image_job, error) : NULL;
    if (!self) return NULL;
    self->processor = processor;
    self->table = tower_positions(processor->files, error);
    if (!self->table ||
        !make_room(self, (size_t)cut_cells(&cut) * cell_patches(processor->config), error) ||
        !make_pictures(self, &cut, (picture){rgb, size}, error)) {
        image_job_free(self);
        return NULL;
    }
    add_crops(self, &cut, self->whole, cut.whole);
    add_crops(self, &cut, self->tiled, cut.slice);
    return self;
}

void image_job_free(image_job *self) {
    if (!self) return;
    free((void *)self->whole.rgb);
    free((void *)self->tiled.rgb);
    for (int view = 0; view < TOWER_VIEWS; view++) free(self->views[view]);
    free(self->patches);
    free(self->rotations);
    free(self);
}

encoder_job image_job_shape(const image_job *self) {
    encoder_job job = {self->count, .rotations = self->rotations};
    for (int view = 0; view < TOWER_VIEWS; view++) job.views[view] = self->views[view];
    return job;
}

/* ---- Inputs ---- */

/* As [channel][y][x]. */
static void write_pixels(const tower_config *config, const patch *from, float *out) {
    size_t side = (size_t)config->patch;
    for (size_t channel = 0; channel < 3; channel++) {
        float mean = 255 * config->mean[channel], deviation = 255 * config->deviation[channel];
        for (size_t y = 0; y < side; y++)
            for (size_t x = 0; x < side; x++)
                *out++ =
                    ((float)from->corner[y * from->stride + 3 * x + channel] - mean) / deviation;
    }
}

/* Interpolates the learned positions bilinearly, with zeros beyond the table's edge. */
static void write_learned(const image_job *self, table_point at, float *out) {
    const tower_config *config = self->processor->config;
    int side = config->table_side, top = (int)floorf(at.row), left = (int)floorf(at.column);
    size_t width = (size_t)self->processor->network->hidden;
    memset(out, 0, width * sizeof *out);
    for (int y = MAX(top, 0); y < MIN(top + 2, side); y++)
        for (int x = MAX(left, 0); x < MIN(left + 2, side); x++) {
            float weight = (1 - fabsf(at.row - (float)y)) * (1 - fabsf(at.column - (float)x));
            const float *entry = self->table + (size_t)(y * side + x) * width;
            for (size_t c = 0; weight != 0 && c < width; c++) out[c] += weight * entry[c];
        }
}

bool image_job_write(void *context, int first, int count, float *residual, float *features,
                     bough_error *error) {
    (void)error;
    const image_job *self = context;
    const tower_config *config = self->processor->config;
    size_t pixels = 3 * (size_t)config->patch * (size_t)config->patch;
    for (size_t i = 0; i < (size_t)count; i++) {
        const patch *each = self->patches + first + i;
        write_pixels(config, each, features + i * pixels);
        write_learned(self, each->learned, residual + i * self->processor->network->hidden);
    }
    return true;
}

void vision_finish(const vision *processor, float *output, int rows) {
    size_t width = (size_t)processor->config->output;
    for (size_t i = 0; processor->norm_epsilon > 0 && i < (size_t)rows; i++) {
        float *row = output + i * width;
        double squares = 0;
        for (size_t c = 0; c < width; c++) squares += (double)row[c] * row[c];
        float scale = (float)(1 / sqrt(squares / (double)width + processor->norm_epsilon));
        for (size_t c = 0; c < width; c++) row[c] *= scale;
    }
}

#include "checkpoint/tower/tower_tensors.h"

#include "base/memory.h"
#include "checkpoint/tower/family.h"

#include <inttypes.h>
#include <math.h>

static tensor_map_entry *require(const tensor_map *table, const char *name, bough_error *error) {
    tensor_map_entry *found = tensor_map_entry_named(table, name);
    if (!found) error_set(error, BOUGH_INVALID, "the vision tower's tensor %s is missing", name);
    return found;
}

static bool refuse_shape(const stored_tensor *stored, bough_error *error) {
    return FAIL(error, BOUGH_INVALID,
                "tensor %s is %" PRId64 " x %" PRId64 ", which does not fit the vision tower",
                stored->name, stored->rows, stored->columns);
}

/* An mmproj file does not state these sizes. */
static bool measure(const tensor_map *table, model_config *config, bough_error *error) {
    const tensor_map_entry *last = require(table, tower_family_of(config)->last_matrix, error);
    tensor_map_entry *positions = last ? require(table, TOWER_POSITIONS, error) : NULL;
    if (!positions) return false;
    if (last->weights.rows > MAX_WIDTH) return refuse_shape(last->stored, error);
    config->tower.output = (int)last->weights.rows;
    int side = config->tower.table_side = (int)lround(sqrt((double)positions->weights.rows));
    positions->weights.type = TYPE_F32;
    return (side <= MAX_TABLE_SIDE && (int64_t)side * side == positions->weights.rows &&
            positions->weights.columns == config->hidden) ||
           refuse_shape(positions->stored, error);
}

/* ---- The patch embedding's kernel ---- */

static void add_frames(const patch_kernel *kernel, const float *stored, size_t pixels, float *sum) {
    for (size_t frame = 0; frame < (size_t)kernel->frames; frame++)
        for (size_t channel = 0; channel < 3; channel++) {
            const float *from =
                stored + frame * kernel->frame_step + channel * kernel->channel_step;
            for (size_t i = 0; i < pixels; i++)
                sum[channel * pixels + i] += from[i * kernel->pixel_step];
        }
}

static bool read_kernel(const tensor *self, int64_t first, int64_t count, void *out,
                        bough_error *error) {
    const patch_kernel *kernel = (const patch_kernel *)self->source;
    float *stored = NEW_ARRAY(float, (size_t)kernel->pieces[0].columns, error), *sums = out;
    memset(out, 0, (size_t)(count * self->columns) * sizeof *sums);
    bool ok = stored != NULL;
    for (int64_t row = 0; row < count; row++)
        for (int i = 0; ok && i < kernel->piece_count; i++) {
            ok = tensor_read(&kernel->pieces[i], first + row, 1, stored, error);
            if (ok)
                add_frames(kernel, stored, (size_t)self->columns / 3, sums + row * self->columns);
        }
    free(stored);
    return ok;
}

/* A row is [frame][channel][y][x] in a matrix, [channel][frame][y][x] in PyTorch's convolution,
 * and [frame][y][x][channel] in MLX's. */
static void find_strides(patch_kernel *kernel, int patch) {
    const stored_tensor *stored = kernel->stored[0];
    size_t pixels = (size_t)patch * (size_t)patch;
    bool channels_last = stored->rank > 2 && stored->columns != patch;
    bool channels_first = stored->rank > 2 && !channels_last;
    kernel->pixel_step = channels_last ? 3 : 1;
    kernel->frame_step = channels_first ? pixels : 3 * pixels;
    kernel->channel_step =
        channels_last ? 1 : (channels_first ? (size_t)kernel->frames : 1) * pixels;
}

static bool join_kernel(const tensor_map *table, const tensor_index *stored, bool in_folder,
                        const model_config *config, patch_kernel *kernel, bough_error *error) {
    static const char second_frame[] = "v." TOWER_PATCH_KERNEL ".1";
    tensor_map_entry *entry = require(table, TOWER_PATCH_KERNEL, error);
    if (!entry) return false;
    int patch = config->tower.patch, frames = config->tower.frames, hidden = config->hidden;
    *kernel = (patch_kernel){.stored = {entry->stored, tensor_index_find(stored, second_frame)},
                             .piece_count = in_folder ? 1 : frames,
                             .frames = in_folder ? frames : 1};
    int64_t columns = (int64_t)3 * patch * patch, length = kernel->frames * columns;
    for (int i = 0; i < kernel->piece_count; i++) {
        const stored_tensor *piece = kernel->stored[i];
        if (!piece) return FAIL(error, BOUGH_INVALID, "tensor %s is missing", second_frame);
        if (piece->outermost != hidden || piece->rows / hidden * piece->columns != length)
            return refuse_shape(piece, error);
        kernel->sources[i] = (tensor_transform){&kernel->stored[i], 1};
        kernel->pieces[i] = (tensor){piece->name, TYPE_F32, hidden, length, &kernel->sources[i]};
    }
    find_strides(kernel, patch);
    entry->weights =
        (tensor){entry->weights.name, TYPE_F32, hidden, columns, kernel->sources, read_kernel};
    return true;
}

bool tower_tensors_finish(tensor_map *table, const tensor_index *stored, bool in_folder,
                          model_config *config, patch_kernel *kernel, bough_error *error) {
    if (table->count == 0)
        return FAIL(error, BOUGH_UNSUPPORTED, "the weights of its vision tower were left out");
    const tower_family *family = tower_family_of(config);
    return measure(table, config, error) &&
           join_kernel(table, stored, in_folder, config, kernel, error) &&
           (!family->finish_config || family->finish_config(config, error));
}

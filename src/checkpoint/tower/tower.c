#include "checkpoint/tower/tower.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "checkpoint/config/config.h"
#include "checkpoint/config/settings.h"
#include "checkpoint/fingerprint.h"
#include "checkpoint/formats/gguf_parts.h"
#include "checkpoint/formats/mlx.h"
#include "checkpoint/formats/safetensors.h"
#include "checkpoint/tensors/tensor_transform.h"
#include "checkpoint/tower/tower_names.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <xxhash.h>

typedef struct {
    tower_identity identity;
    stored_tensor *stored;
    int third; /* which third of a fused QKV tensor */
    tensor_transform source;
    tensor weights;
} entry;

/* The kernel of the patch embedding. Its frames are in one stored tensor, or each in its own. */
typedef struct {
    tensor summed;
    tensor pieces[MAX_FRAMES];
    int piece_count, frames;                     /* frames in each piece */
    size_t channel_step, frame_step, pixel_step; /* strides within a row of a piece */
} patch_kernel;

struct tower {
    char *path;
    bool in_folder;
    tensor_index stored;
    tower_config config;
    entry *entries;             /* sorted by name */
    uint64_t *hashes;           /* of each entry, once tower_fingerprint has been taken */
    _Atomic(float *) positions; /* see tower_positions */
    size_t count, capacity;
    patch_kernel kernel;
};

/* ---- Listing ---- */

static bool push(tower *files, entry added, bough_error *error) {
    if (!GROW(files->entries, files->capacity, files->count + 1, error)) return false;
    files->entries[files->count++] = added;
    return true;
}

static bool push_thirds(tower *files, entry fused, bough_error *error) {
    const char *name = fused.identity.name, *letters = strstr(name, "qkv");
    for (int third = 0; third < 3; third++) {
        entry part = {{.part = TOWER_QKV}, fused.stored, third};
        snprintf(part.identity.name, sizeof part.identity.name, "%.*s%c%s", (int)(letters - name),
                 name, letters[third], letters + 3);
        if (!push(files, part, error)) return false;
    }
    return true;
}

/* An entry starts with its name, so a bare name serves as a key too. */
static int by_name(const void *left, const void *right) { return strcmp(left, right); }

static bool list_tensors(tower *files, bough_error *error) {
    for (size_t i = 0; i < files->stored.count; i++) {
        entry found = {.stored = &files->stored.tensors[i]};
        const char *name = found.stored->name;
        if ((files->in_folder && !tower_owns(name)) ||
            mlx_is_companion(&files->stored, found.stored))
            continue;
        if (!tower_identify(name, &files->config, files->in_folder, &found.identity))
            return FAIL(error, BOUGH_UNSUPPORTED, "tensor %s is not part of a %s vision tower",
                        name, tower_family_name(files->config.family));
        if (found.identity.part == TOWER_UNUSED) continue;
        if (!(found.identity.part == TOWER_QKV ? push_thirds : push)(files, found, error))
            return false;
    }
    if (files->count == 0)
        return FAIL(error, BOUGH_UNSUPPORTED, "the weights of its vision tower were left out");
    qsort(files->entries, files->count, sizeof *files->entries, by_name);
    for (size_t i = 1; i < files->count; i++)
        if (by_name(&files->entries[i - 1], &files->entries[i]) == 0)
            return FAIL(error, BOUGH_INVALID, "tensor %s is stored twice",
                        files->entries[i].stored->name);
    return true;
}

static entry *find_entry(const tower *files, const char *name) {
    return bsearch(name, files->entries, files->count, sizeof *files->entries, by_name);
}

static entry *require(const tower *files, const char *name, bough_error *error) {
    entry *found = find_entry(files, name);
    if (!found) error_set(error, BOUGH_INVALID, "the vision tower's tensor %s is missing", name);
    return found;
}

/* ---- Shapes ---- */

static bool refuse_shape(const stored_tensor *stored, bough_error *error) {
    return FAIL(error, BOUGH_INVALID,
                "tensor %s is %" PRId64 " x %" PRId64 ", which does not fit the vision tower",
                stored->name, stored->rows, stored->columns);
}

static bool count_rows(const tower *files, const char *name, int *rows, bough_error *error) {
    const entry *found = require(files, name, error);
    if (!found) return false;
    *rows = (int)found->stored->rows;
    return *rows <= MAX_WIDTH || refuse_shape(found->stored, error);
}

/* Takes these sizes from the tensors' shapes, because an mmproj file does not state them. */
static bool measure(tower *files, bough_error *error) {
    tower_config *config = &files->config;
    int positions;
    if (!count_rows(files, "adapter.up.weight", &config->adapter, error) ||
        !count_rows(files, "adapter.down.weight", &config->output, error) ||
        !count_rows(files, TOWER_POSITIONS, &positions, error))
        return false;
    int side = config->table_side = (int)lround(sqrt(positions));
    /* Muse Glimmer's attention windows are as large as its table, and must hold whole 2 x 2
     * merges. */
    return (side * side == positions && side <= MAX_TABLE_SIDE &&
            (config->family != TOWER_MUSE || side % 2 == 0)) ||
           refuse_shape(find_entry(files, TOWER_POSITIONS)->stored, error);
}

static int input_width(const tower_config *config, tower_part part) {
    switch (part) {
    case TOWER_OF_INNER: return config->feed_forward;
    case TOWER_OF_MERGED: return 4 * config->hidden;
    case TOWER_OF_MERGED_INNER: return 4 * config->feed_forward;
    case TOWER_OF_ADAPTER: return config->adapter;
    case TOWER_PATCH: return config->frames * 3 * config->patch * config->patch;
    default: return config->hidden;
    }
}

static bool take_third(entry *each, int hidden, bough_error *error) {
    tensor *weights = &each->weights;
    int64_t *side = weights->rows == 1 ? &weights->columns : &weights->rows;
    if (*side != 3 * (int64_t)hidden) return refuse_shape(each->stored, error);
    *side = hidden;
    each->source.skipped = (size_t)(each->third * weights->rows * weights->columns);
    return true;
}

static bool describe(const tower *files, entry *each, bough_error *error) {
    const tower_config *config = &files->config;
    stored_tensor *stored = each->stored;
    tower_part part = each->identity.part;
    if (stored->is_words && !stored->scales &&
        !mlx_unpack(&files->stored, stored, input_width(config, part), error))
        return false;
    if (stored->rows == 1 && !type_is_float(stored->type))
        return FAIL(error, BOUGH_UNSUPPORTED, "tensor %s is a quantised vector", stored->name);
    each->source = (tensor_transform){(const stored_tensor *const *)&each->stored, 1};
    each->weights =
        (tensor){each->identity.name, stored->type, stored->rows, stored->columns, &each->source};
    if (part == TOWER_ROTATED && config->family == TOWER_MUSE && !files->in_folder)
        each->source.interleaved = (size_t)(config->hidden / config->heads);
    return part != TOWER_QKV || take_third(each, config->hidden, error);
}

/* ---- The patch's kernel ---- */

static void add_frames(const patch_kernel *kernel, const float *stored, float *sum) {
    size_t pixels = (size_t)kernel->summed.columns / 3;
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
    const patch_kernel *kernel = (const patch_kernel *)self;
    float *stored = NEW_ARRAY(float, (size_t)kernel->pieces[0].columns, error), *sums = out;
    memset(out, 0, (size_t)(count * self->columns) * sizeof *sums);
    bool ok = stored != NULL;
    for (int64_t row = 0; row < count; row++)
        for (int i = 0; ok && i < kernel->piece_count; i++) {
            ok = tensor_read(&kernel->pieces[i], first + row, 1, stored, error);
            if (ok) add_frames(kernel, stored, sums + row * self->columns);
        }
    free(stored);
    return ok;
}

static bool join_kernel(tower *files, bough_error *error) {
    static const char *const names[MAX_FRAMES] = {"patch.weight", "patch.weight.1"};
    const tower_config *config = &files->config;
    size_t pixels = (size_t)config->patch * (size_t)config->patch;
    patch_kernel *kernel = &files->kernel;
    *kernel = (patch_kernel){
        {names[0], TYPE_F32, config->hidden, (int64_t)(3 * pixels), .stand_in = read_kernel},
        .piece_count = !files->in_folder && config->family == TOWER_QWEN35 ? 2 : 1,
        .frames = files->in_folder ? config->frames : 1,
        .channel_step = pixels,
        .frame_step = 3 * pixels,
        .pixel_step = 1};
    int64_t length = kernel->frames * kernel->summed.columns;
    for (int i = 0; i < kernel->piece_count; i++) {
        const entry *piece = require(files, names[i], error);
        if (!piece) return false;
        const stored_tensor *stored = piece->stored;
        if (stored->outermost != config->hidden ||
            stored->rows / config->hidden * stored->columns != length)
            return refuse_shape(stored, error);
        kernel->pieces[i] = (tensor){names[i], TYPE_F32, config->hidden, length, &piece->source};
        if (stored->rank > 2 && stored->columns != config->patch) { /* MLX's channels come last */
            kernel->channel_step = 1;
            kernel->pixel_step = 3;
        } else if (config->family == TOWER_QWEN35) {
            kernel->channel_step = (size_t)kernel->frames * pixels;
            kernel->frame_step = pixels;
        }
    }
    return true;
}

static bool build_table(tower *files, bough_error *error) {
    if (!list_tensors(files, error) || !measure(files, error)) return false;
    for (size_t i = 0; i < files->count; i++)
        if (!describe(files, &files->entries[i], error)) return false;
    entry *positions = find_entry(files, TOWER_POSITIONS);
    if (positions->weights.columns != files->config.hidden)
        return refuse_shape(positions->stored, error);
    positions->weights.type = TYPE_F32;
    return join_kernel(files, error);
}

/* ---- Files ---- */

static bool open_gguf(tower *files, bough_error *error) {
    gguf *metadata = gguf_open_first_part(files->path, &files->stored, error);
    bool ok = metadata &&
              (tower_config_from_gguf(metadata, &files->config, error) ||
               FAIL_IN(error, "%s", files->path)) &&
              gguf_list_parts(metadata, &files->stored, error);
    gguf_close(metadata);
    return ok;
}

static bool open_folder(tower *files, bough_error *error) {
    json *root;
    bool packed;
    bool ok =
        settings_load(files->path, "config.json", &root, error) &&
        tower_config_from_folder(files->path, root, &files->config, error) &&
        (mlx_read_config(root, &packed, error) || FAIL_IN(error, "%s/config.json", files->path)) &&
        safetensors_list(files->path, packed, &files->stored, error);
    json_free(root);
    return ok;
}

tower *tower_open(const char *path, bough_error *error) {
    tower *files = NEW(tower, error);
    if (!files) return NULL;
    files->path = memory_text(path, strlen(path), error);
    files->in_folder = path_is_folder(path);
    if (files->path && (files->in_folder ? open_folder : open_gguf)(files, error) &&
        (build_table(files, error) || FAIL_IN(error, "%s", path)))
        return files;
    tower_close(files);
    return NULL;
}

void tower_close(tower *files) {
    if (!files) return;
    tensor_index_free(&files->stored);
    free(files->entries);
    free(files->hashes);
    free(files->positions);
    free(files->path);
    free(files);
}

bool tower_is_in(const checkpoint *model) {
    const char *folder = checkpoint_folder(model);
    json *root = NULL;
    bough_error ignored;
    tower_family kind;
    bool found = folder && settings_load(folder, "config.json", &root, &ignored) &&
                 tower_config_is_in(root, &kind);
    json_free(root);
    return found;
}

const char *tower_path(const tower *files) { return files->path; }
const tower_config *tower_shape(const tower *files) { return &files->config; }

const tensor *tower_find(const tower *files, const char *name) {
    const entry *found = find_entry(files, name);
    if (!found) return NULL;
    return found->identity.part == TOWER_PATCH ? &files->kernel.summed : &found->weights;
}

const tensor *tower_tensor(const tower *files, size_t index) {
    return index < files->count ? tower_find(files, files->entries[index].identity.name) : NULL;
}

/* ---- Reading ---- */

bool tower_fingerprint(tower *files, int threads, uint64_t *out, bough_error *error) {
    INVARIANT(!files->hashes);
    const tensor **all = NEW_ARRAY(const tensor *, files->count, error);
    files->hashes = NEW_ARRAY(uint64_t, files->count, error);
    for (size_t i = 0; all && i < files->count; i++) all[i] = tower_tensor(files, i);
    bool ok = all && files->hashes &&
              fingerprint_tensors(all, files->count, (scan_settings){.threads = threads},
                                  files->hashes, error);
    *out = XXH3_64bits(&files->config, sizeof files->config);
    for (size_t i = 0; ok && i < files->count; i++)
        *out = fingerprint_add(fingerprint_add_shape(*out, all[i]), files->hashes[i]);
    free((void *)all);
    return ok;
}

bool tower_read(const tower *files, const tensor *weights, void *out, bough_error *error) {
    size_t index = (size_t)(find_entry(files, weights->name) - files->entries);
    bough_error why = {0};
    if (tensor_read(weights, 0, weights->rows, out, &why) &&
        (!files->hashes ||
         fingerprint_rows(weights, 0, weights->rows, out) == files->hashes[index]))
        return true;
    if (why.status == BOUGH_NO_MEMORY) return FAIL_MEMORY(error);
    return FAIL(error, BOUGH_IO,
                "the vision tower's file %s since the model was loaded; restart to load it again",
                why.status == BOUGH_IO ? "has become unreadable" : "has changed");
}

const float *tower_positions(const tower *files, bough_error *error) {
    _Atomic(float *) *shared = &((tower *)files)->positions;
    float *known = atomic_load(shared);
    if (known) return known;
    const tensor *stored = tower_find(files, TOWER_POSITIONS);
    float *table = NEW_ARRAY(float, (size_t)(stored->rows * stored->columns), error);
    if (table && tower_read(files, stored, table, error) &&
        atomic_compare_exchange_strong(shared, &known, table))
        return table;
    free(table);
    return known;
}

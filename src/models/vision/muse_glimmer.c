/* Muse Glimmer's vision tower. An image is one crop, near its own size. Most layers attend within
 * windows, all use RoPE over columns and rows, and the adapter has three matmuls. In the prompt the
 * cells follow each other like text. */
#include "models/vision/tower_blocks.h"

#include "base/numbers.h"

#include <limits.h>
#include <math.h>

enum { PATCH, IMAGE_START, IMAGE_END };

/* ---- Files ---- */

static const name_row MODEL_NAMES[] = {
    {"patch_embd", "patch_embedder.patch_embedding", PART_PATCH_KERNEL, INPUT_PATCH},
    {"position_embd", "patch_embedder.position_embedding_table"},
    {"pre_ln", "ln_pre"},
    {"post_ln", "ln_post"},
    {"mm.0", "vision_adapter.fc1", .input = INPUT_MERGED},
    {"mm.1", "vision_adapter.fc2", .input = INPUT_ADAPTER},
    {"mm.2", "vision_projection", .input = INPUT_ADAPTER},
    {0},
};

static const name_row LAYER_NAMES[] = {
    {"ln1", "norm1"},
    {"attn_q", "attn.q_proj", PART_QUERY},
    {"attn_k", "attn.k_proj", PART_KEY},
    {"attn_v", "attn.v_proj"},
    {"attn_out", "attn.proj"},
    {"ln2", "norm2"},
    {0},
};

static bool read_windows(const settings *from, model_config *config, bough_error *error) {
    const json *types = json_get(from->object, "layer_types");
    for (int i = 0; i < config->layers; i++) {
        slice type = json_string(json_at(types, (size_t)i));
        bool windowed = config->tower.windowed[i] =
            types ? slice_is(type, "window_attention") : i % 4 != 3 && i != config->layers - 1;
        if (types && (json_count(types) != (size_t)config->layers ||
                      (!windowed && !slice_is(type, "full_attention"))))
            return FAIL(error, BOUGH_INVALID,
                        "vision_config.layer_types must have window_attention or full_attention "
                        "for each of %d layers",
                        config->layers);
    }
    return true;
}

static bool read_folder(const config_source *source, tower_config *config, bough_error *error) {
    const settings top = {source->root}, *from = &source->keys;
    bool exact = true;
    return settings_integer(from, "patch_temporal", 1, MAX_FRAMES, &config->frames, error) &&
           settings_expect(from, "merge_size", 2, error) &&
           settings_integer(&top, "projector_hidden_size", 1, MAX_WIDTH, &config->adapter, error) &&
           tower_read_gelu(&top, "projector_hidden_act", &exact, error) &&
           (exact || FAIL(error, BOUGH_UNSUPPORTED, "projector_hidden_act must be gelu"));
}

static bool read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    if (!read_windows(&source->keys, config, error) ||
        !settings_expect(&source->keys, "spatial_merge_size", 2, error))
        return false;
    if (layout->in_folder) return read_folder(source, &config->tower, error);
    /* An mmproj has the kernel's frames summed, and does not state the adapter's width. */
    const stored_tensor *adapter = tensor_index_find(source->stored, "mm.0.weight");
    if (adapter) config->tower.adapter = (int)MIN(adapter->rows, MAX_WIDTH);
    config->tower.frames = 1;
    return true;
}

static bool read_processor(const settings *from, tower_config *config, bough_error *error) {
    return settings_integer(from, "max_image_tokens", 1, INT_MAX, &config->most_rows, error);
}

static bool finish_config(model_config *config, bough_error *error) {
    int side = config->tower.table_side;
    return side % 2 == 0 ||
           FAIL(error, BOUGH_INVALID,
                "attention windows of %d x %d patches do not hold whole 2 x 2 merges", side, side);
}

/* ---- The network ---- */

static void build_tower(builder *build) {
    const model_config *config = build->config;
    int *widths = build->out->widths;
    emit_patches(build);
    emit_norm_in_place(build, "pre_ln", config->norm_epsilon);
    for (int layer = 0; layer < config->layers; layer++) {
        encoder_attend_step attention = {config->tower.windowed[layer] ? VIEW_WINDOW : VIEW_CROP,
                                         .rotated = true};
        emit_tower_layer(build, layer, attention, 1e-5F);
    }
    emit_norm_in_place(build, "post_ln", config->norm_epsilon);
    emit_merge(build, 4, true);
    widths[BUFFER_ADAPTED] = widths[BUFFER_ADAPTED_AGAIN] = config->tower.adapter;
    emit_activated(build, "mm.0", BUFFER_MERGED, BUFFER_ADAPTED, ACTIVATE_GELU);
    emit_activated(build, "mm.1", BUFFER_ADAPTED, BUFFER_ADAPTED_AGAIN, ACTIVATE_GELU);
    emit_output(build, "mm.2", BUFFER_ADAPTED_AGAIN, BUFFER_BRANCH);
}

/* ---- Images ---- */

/* Candidate grids often tie, as those of any square image do. transformers then takes the first
 * item of a Python set, so these two functions reproduce the order in which 64-bit CPython fills
 * the eight slots of such a set. */
enum { SLOTS = 8 };

static uint64_t hash_of_pair(grid pair) {
    const uint64_t first = 11400714785074694791U, second = 14029467366897019727U;
    const uint64_t fifth = 2870177450012600261U;
    const int items[] = {pair.rows, pair.columns};
    uint64_t hash = fifth;
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        hash += (uint64_t)items[i] * second;
        hash = (hash << 31 | hash >> 33) * first;
    }
    return hash + (COUNT_OF(items) ^ fifth ^ 3527539U);
}

static void add_to_set(grid slots[SLOTS], unsigned *taken, grid pair) {
    uint64_t hash = hash_of_pair(pair), slot = hash % SLOTS;
    while (*taken >> slot & 1 &&
           (slots[slot].rows != pair.rows || slots[slot].columns != pair.columns)) {
        hash >>= 5;
        slot = (5 * slot + 1 + hash) % SLOTS;
    }
    slots[slot] = pair;
    *taken |= 1U << slot;
}

/* Each side is rounded up or down, whichever keeps the proportions best. */
static image_cut cut_image(const vision *processor, image_size size) {
    double side = cell_pixels(processor->config);
    double most = MIN(processor->config->most_rows, MAX_IMAGE_ROWS);
    double rows = size.height / side, columns = size.width / side, ratio = columns / rows;
    if (rows * columns > most) {
        rows = sqrt(most / ratio);
        columns = rows * ratio;
    }
    grid slots[SLOTS] = {{0}};
    unsigned taken = 0;
    for (int i = 0; i < 4; i++)
        add_to_set(slots, &taken,
                   (grid){(int)(i / 2 ? ceil(rows) : floor(rows)),
                          (int)(i % 2 ? ceil(columns) : floor(columns))});
    grid best = {(int)fmax(1, rint(rows)), (int)fmax(1, rint(columns))};
    double least_error = INFINITY;
    for (const grid *each = slots; each < slots + SLOTS; each++) {
        if (grid_area(*each) == 0 || grid_area(*each) > most) continue;
        double error = fabs((double)each->rows / each->columns - (double)size.height / size.width);
        if (error < least_error) best = *each;
        least_error = fmin(error, least_error);
    }
    return (image_cut){best};
}

/* The table spans the image from edge to edge. */
static float edge_to_edge(int index, int count, int side) {
    return ((float)index + 0.5F) * (float)side / (float)count - 0.5F;
}

/* The learned positions are computed for the transposed grid, and then assigned to the patches in
 * reading order. That looks wrong unless the image is square, but transformers does it, following
 * the model's own code. */
static patch_position place_patch(const tower_config *config, grid patches, int y, int x) {
    int index = y * patches.columns + x;
    return (patch_position){
        {edge_to_edge(index / patches.rows, patches.columns, config->table_side),
         edge_to_edge(index % patches.rows, patches.rows, config->table_side)},
        {x + 1, y + 1}};
}

static void write_image(prompt_writer *to, const image_cut *cut) {
    put_text(to, to->processor->markers[IMAGE_START]);
    for (int y = 0; y < cut->whole.rows; y++)
        for (int x = 0; x < cut->whole.columns; x++)
            put_embedding(to, cell_index(to->processor, cut->whole, y, x), take_position(to));
    put_text(to, to->processor->markers[IMAGE_END]);
}

static const image_rules IMAGES = {
    .architecture = "muse-glimmer",
    .markers = {"<|patch|>", "<|image_start|>", "<|image_end|>"},
    .rotates = true,
    .has_windows = true,
    .norms_output = true,
    .cut = cut_image,
    .place = place_patch,
    .write_image = write_image,
    .write_text = put_text,
};

const tower_family MUSE_GLIMMER_TOWER = {
    .name = "Muse Glimmer",
    .network = {.gguf_name = "muse-glimmer",
                .hf_name = "muse_glimmer",
                .role = FAMILY_TOWER,
                .tensors = {MODEL_NAMES, LAYER_NAMES},
                .gguf_interleaves = true,
                .read_config = read_config,
                .build = build_tower},
    .defaults = {.layers = 50,
                 .hidden = 1536,
                 .feed_forward = 8960,
                 .heads = 16,
                 .norm_epsilon = 1e-5F,
                 .tower = {.patch = 14,
                           .frames = 2,
                           .cell = 2,
                           .adapter = 4096,
                           .most_patches = USUAL_MOST_PATCHES,
                           .most_rows = 4096,
                           .exact_gelu = true,
                           .lanczos = true}},
    .read_processor = read_processor,
    .finish_config = finish_config,
    .prefixes = {"vision_adapter.", "vision_projection."},
    .last_matrix = "mm.2.weight",
    .images = &IMAGES,
};

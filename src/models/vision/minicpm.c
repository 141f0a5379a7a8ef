/* MiniCPM-V 4.7's vision tower: SigLIP over each crop, with one merge of 2 x 2 patches part of the
 * way up and another at the top. The crops are a thumbnail, and slices of a large image. In the
 * prompt the slices tile a canvas, the thumbnail is stretched over it, and markers sit at the
 * corners. */
#include "models/vision/tower_blocks.h"

#include "base/numbers.h"
#include "base/printable.h"

#include <math.h>
#include <stdio.h>

enum { PAD, SLICE_START, SLICE_END, IMAGE_START, IMAGE_END, NEWLINE, ID_START, ID_END, DIGIT_0 };

enum { MAX_SLICES = 63, MAX_SLICE_SIDE = 1 << 14 };

/* ---- Files ---- */

static const name_row MODEL_NAMES[] = {
    {"vit_merger.ln1", "vit_merger.layer_norm1"},
    {"vit_merger.attn_q", "vit_merger.self_attn.q_proj"},
    {"vit_merger.attn_k", "vit_merger.self_attn.k_proj"},
    {"vit_merger.attn_v", "vit_merger.self_attn.v_proj"},
    {"vit_merger.attn_out", "vit_merger.self_attn.out_proj"},
    {"vit_merger.ds_ln", "vit_merger.pre_norm"},
    {"vit_merger.ds_ffn_up", "vit_merger.linear_1", .input = INPUT_MERGED},
    {"vit_merger.ds_ffn_down", "vit_merger.linear_2", .input = INPUT_MERGED_INNER},
    {"mm.input_norm", "merger.mlp.0.pre_norm"},
    {"mm.up", "merger.mlp.0.linear_1", .input = INPUT_MERGED},
    {"mm.down", "merger.mlp.0.linear_2", .input = INPUT_MERGED},
    /* Copies of the text model's own embeddings, for llama.cpp. */
    {"tok_embd_sep", "tok_embd_sep", PART_UNUSED, .whole = true},
    {0},
};

static void set_merges(tower_config *config, bool twice) {
    config->merges_twice = twice;
    config->cell = twice ? 4 : 2;
}

static bool read_mode(const settings *from, tower_config *config, bough_error *error) {
    slice mode = slice_of(config->merges_twice ? "16x" : "4x");
    if (!settings_text(from, "downsample_mode", &mode, error)) return false;
    set_merges(config, slice_is(mode, "16x"));
    return config->merges_twice || slice_is(mode, "4x") ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "downsample_mode \"%s\" is not supported (known: 16x, 4x)", printable(mode).text);
}

static bool expect_two_by_two(const settings *from, const char *key, bough_error *error) {
    const json *sides = json_get(from->object, key);
    return !sides ||
           (json_integer(json_at(sides, 0), 0) == 2 && json_integer(json_at(sides, 1), 0) == 2) ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s other than [2, 2] is not supported", key);
}

/* llama.cpp's converter puts these under keys that mean other things elsewhere. */
static bool read_gguf(const settings *from, tower_config *config, bough_error *error) {
    int factor = 4;
    if (!settings_integer(from, "max_slice_nums", 1, MAX_SLICES, &config->most_slices, error) ||
        !settings_integer(from, "image_size", 1, MAX_SLICE_SIDE, &config->slice_side, error) ||
        !settings_integer(from, "wa_layer_indexes", 0, MAX_LAYERS, &config->merged_after, error) ||
        !settings_integer(from, "projector.scale_factor", 2, 4, &factor, error))
        return false;
    set_merges(config, factor == 4);
    return factor != 3 ||
           FAIL(error, BOUGH_INVALID, "clip.vision.projector.scale_factor must be 2 or 4");
}

static bool read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    const settings top = {source->root};
    tower_config *tower = &config->tower;
    if (!layout->in_folder) return read_gguf(&source->keys, tower, error);
    return settings_integer(&top, "insert_layer_id", 0, MAX_LAYERS, &tower->merged_after, error) &&
           settings_expect(&top, "merger_times", 1, error) &&
           expect_two_by_two(&top, "merge_kernel_size", error) &&
           expect_two_by_two(&source->keys, "window_kernel_size", error) &&
           read_mode(&top, tower, error);
}

static bool read_processor(const settings *from, tower_config *config, bough_error *error) {
    bool slices = true;
    bool ok =
        read_mode(from, config, error) &&
        settings_integer(from, "max_slice_nums", 1, MAX_SLICES, &config->most_slices, error) &&
        settings_integer(from, "scale_resolution", 1, MAX_SLICE_SIDE, &config->slice_side, error) &&
        settings_flag(from, "use_image_id", &config->numbered, error) &&
        settings_flag(from, "slice_mode", &slices, error);
    if (!slices) config->most_slices = 1;
    return ok;
}

static bool finish_config(model_config *config, bough_error *error) {
    return !config->tower.merges_twice || config->tower.merged_after < config->layers ||
           FAIL(error, BOUGH_INVALID, "the vision tower merges after layer %d, but has only %d",
                config->tower.merged_after, config->layers);
}

/* ---- The network ---- */

/* The patches of a square attend to each other; then x = their mean + mlp(all four). */
static void emit_first_merge(builder *build) {
    float epsilon = build->config->norm_epsilon;
    build->out->widths[BUFFER_ADAPTED_AGAIN] = 4 * build->config->feed_forward;
    emit_self_attention(build, "vit_merger.", "vit_merger.ln1", "attn_out", epsilon,
                        (encoder_attend_step){VIEW_SQUARE});
    emit_merge(build, 4, false);
    emit_layer_norm(build, "vit_merger.ds_ln", BUFFER_MERGED, BUFFER_MERGED, epsilon);
    emit_activated(build, "vit_merger.ds_ffn_up", BUFFER_MERGED, BUFFER_ADAPTED_AGAIN,
                   ACTIVATE_GELU_TANH);
    emit_output(build, "vit_merger.ds_ffn_down", BUFFER_ADAPTED_AGAIN, BUFFER_RESIDUAL);
}

static void build_tower(builder *build) {
    const model_config *config = build->config;
    encoder_attend_step attention = {VIEW_CROP};
    emit_patches(build);
    if (!config->tower.merges_twice) leave_unbound(build, "vit_merger.");
    for (int layer = 0; layer < config->layers; layer++) {
        emit_tower_layer(build, layer, attention, config->norm_epsilon);
        if (!config->tower.merges_twice || layer != config->tower.merged_after) continue;
        emit_first_merge(build);
        attention.view = VIEW_MERGED_CROP;
    }
    emit_norm_in_place(build, "post_ln", config->norm_epsilon);
    emit_merge(build, 4, false);
    emit_layer_norm(build, "mm.input_norm", BUFFER_MERGED, BUFFER_MERGED, 1e-6F);
    emit_adapter(build, "mm.up", "mm.down");
}

/* ---- Crops ---- */

static double whole_units(double length, double unit) { return fmax(rint(length / unit), 1); }

/* A crop of these proportions, with about slice_side squared pixels. */
static grid fit_crop(const vision *processor, double height, double width) {
    double side = cell_pixels(processor->config), ratio = width / height;
    double fitted = floor(processor->config->slice_side / sqrt(ratio));
    return (grid){(int)whole_units(fitted, side), (int)whole_units(floor(fitted * ratio), side)};
}

/* Of the grids with about `wanted` slices, the one nearest to the image's proportions. */
static grid choose_slices(image_size size, int wanted, int most) {
    double proportions = log((double)size.width / size.height), least_error = INFINITY;
    grid best = {1, 1};
    for (int count = MAX(wanted - 1, 2); count <= MIN(wanted + 1, most); count++)
        for (int rows = 1; rows <= count; rows++) {
            int columns = count / rows;
            double error = fabs(proportions - log((double)columns / rows));
            if (count % rows || error > least_error || (error == least_error && rows <= best.rows))
                continue;
            best = (grid){rows, columns};
            least_error = error;
        }
    return best;
}

static image_cut cut_image(const vision *processor, image_size size) {
    const tower_config *config = processor->config;
    double share = (double)size.width * size.height / (config->slice_side * config->slice_side);
    int wanted = (int)fmin(ceil(share), config->most_slices);
    image_cut cut = {fit_crop(processor, size.height, size.width)};
    if (wanted <= 1) return cut;
    cut.slices = choose_slices(size, wanted, config->most_slices);
    cut.slice = fit_crop(processor, whole_units(size.height, cut.slices.rows),
                         whole_units(size.width, cut.slices.columns));
    return cut;
}

static patch_position place_patch(const tower_config *config, grid patches, int y, int x) {
    int row = y * config->table_side / patches.rows;
    int column = x * config->table_side / patches.columns;
    return (patch_position){{(float)row, (float)column}};
}

/* ---- The canvas ---- */

typedef struct {
    prompt_writer *to;
    int origin, row; /* row: the next of the tower's output */
} canvas;

static rope_position on(const canvas *sheet, int y, int x) {
    return (rope_position){sheet->origin, sheet->origin + y, sheet->origin + x};
}

static void pin(const canvas *sheet, int marker, int y, int x) {
    put_marker(sheet->to, sheet->to->processor->markers[marker], on(sheet, y, x));
}

/* Point `index` of `count`, spread evenly from 0 to length - 1. Ties round as they do after
 * torch.linspace, which computes in F32 from the nearer end. */
static int spread(int index, int count, int length) {
    if (count == 1) return 0;
    float last = (float)(length - 1), apart = last / (float)(count - 1);
    return (int)rintf(index < count / 2 ? apart * (float)index
                                        : last - apart * (float)(count - 1 - index));
}

static void draw_thumbnail(canvas *sheet, grid cells, grid extent) {
    int outside = sheet->origin > 0 ? -1 : 0;
    pin(sheet, IMAGE_START, outside, outside);
    for (int y = 0; y < cells.rows; y++)
        for (int x = 0; x < cells.columns; x++)
            put_embedding(sheet->to, sheet->row++,
                          on(sheet, spread(y, cells.rows, extent.rows),
                             spread(x, cells.columns, extent.columns)));
    pin(sheet, IMAGE_END, extent.rows, extent.columns);
}

static void draw_slice(canvas *sheet, grid cells, int top, int left) {
    pin(sheet, SLICE_START, top, left);
    for (int y = 0; y < cells.rows; y++)
        for (int x = 0; x < cells.columns; x++)
            put_embedding(sheet->to, sheet->row++, on(sheet, top + y, left + x));
    pin(sheet, SLICE_END, top + cells.rows - 1, left + cells.columns - 1);
}

/* The tokenizer gives each digit a token of its own. */
static void write_number(prompt_writer *to) {
    const bough_token *markers = to->processor->markers;
    char digits[16];
    snprintf(digits, sizeof digits, "%d", to->image);
    put_text(to, markers[ID_START]);
    for (const char *digit = digits; *digit; digit++) put_text(to, markers[DIGIT_0 + *digit - '0']);
    put_text(to, markers[ID_END]);
}

static void write_image(prompt_writer *to, const image_cut *cut) {
    if (to->processor->config->numbered) write_number(to);
    grid each = cut->slice;
    grid tiled = {cut->slices.rows * each.rows, cut->slices.columns * each.columns};
    grid extent = tiled.rows ? tiled : cut->whole;
    canvas sheet = {to, to->next};
    draw_thumbnail(&sheet, cut->whole, extent);
    for (int top = 0; top < tiled.rows; top += each.rows) {
        if (top) pin(&sheet, NEWLINE, top - 1, tiled.columns);
        for (int left = 0; left < tiled.columns; left += each.columns)
            draw_slice(&sheet, each, top, left);
    }
    to->open_canvas = sheet.origin;
    to->next = sheet.origin + MAX(extent.rows, extent.columns) + 1;
}

/* Newlines and markers right after an image belong to it, and take its origin as their position. */
static void write_text(prompt_writer *to, bough_token token) {
    for (int marker = SLICE_START; to->open_canvas >= 0 && marker <= NEWLINE; marker++)
        if (token == to->processor->markers[marker]) {
            pin(&(canvas){to, to->open_canvas}, marker, 0, 0);
            return;
        }
    to->open_canvas = -1;
    put_text(to, token);
}

static const image_rules IMAGES = {
    .architecture = "qwen35",
    .markers = {"<|image_pad|>", "<slice>", "</slice>", "<image>", "</image>", "\n", "<image_id>",
                "</image_id>", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9"},
    .cut = cut_image,
    .place = place_patch,
    .write_image = write_image,
    .write_text = write_text,
};

const tower_family MINICPM_TOWER = {
    .name = "MiniCPM-V 4.7",
    .network = {.gguf_name = "minicpmv4_7",
                .hf_name = "minicpmv4_7",
                .role = FAMILY_TOWER,
                .tensors = {MODEL_NAMES, .layer_prefix = "encoder.layers."},
                .read_config = read_config,
                .build = build_tower},
    .defaults = {.layers = 27,
                 .hidden = 1152,
                 .feed_forward = 4304,
                 .heads = 16,
                 .norm_epsilon = 1e-6F,
                 .tower = {.patch = 14,
                           .frames = 1,
                           .cell = 4,
                           .most_patches = USUAL_MOST_PATCHES,
                           .slice_side = 448,
                           .most_slices = 9,
                           .merged_after = 6,
                           .merges_twice = true,
                           .numbered = true}},
    .read_processor = read_processor,
    .finish_config = finish_config,
    .prefixes = {"merger.", "vit_merger."},
    .last_matrix = "mm.down.weight",
    .text = {.named_inside = true},
    .images = &IMAGES,
};

/* Qwen3.5's vision tower. An image is one crop, near its own size, and every patch attends to all
 * of it, with RoPE over rows and columns. In the prompt, each cell has its row and column as M-RoPE
 * positions, and all share one time position. */
#include "models/vision/tower_blocks.h"

#include "base/numbers.h"

#include <limits.h>
#include <math.h>

/* ---- Files ---- */

static const name_row MODEL_NAMES[] = {
    {"patch_embd", "patch_embed.proj", PART_PATCH_KERNEL},
    /* An mmproj's second frame of the kernel, which is added to the first. */
    {"patch_embd.weight.1", "patch_embed.proj.weight.1", PART_UNUSED, .whole = true},
    {"position_embd", "pos_embed"},
    {"post_ln", "merger.norm"},
    {"mm.0", "merger.linear_fc1", .input = INPUT_MERGED},
    {"mm.2", "merger.linear_fc2", .input = INPUT_MERGED},
    {0},
};

static const name_row LAYER_NAMES[] = {
    {"ln1", "norm1"},
    {"attn_qkv", "attn.qkv", PART_FUSED_QKV},
    {"attn_out", "attn.proj"},
    {"ln2", "norm2"},
    {"ffn_up", "mlp.linear_fc1"},
    {"ffn_down", "mlp.linear_fc2", .input = INPUT_INNER},
    {0},
};

static bool has_deepstack(const settings *from) {
    const gguf_value *layers = settings_in_metadata(from, "is_deepstack_layers");
    for (size_t i = 0; i < gguf_count(layers); i++)
        if (gguf_integer(layers, i, 0)) return true;
    return json_count(json_get(from->object, "deepstack_visual_indexes")) > 0;
}

static bool read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    const settings *from = &source->keys;
    tower_config *tower = &config->tower;
    if (has_deepstack(from))
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "a vision tower with deepstack layers, as Qwen3-VL's has, is not supported");
    if (!settings_expect(from, "spatial_merge_size", 2, error)) return false;
    if (layout->in_folder)
        return settings_integer(from, "temporal_patch_size", 1, MAX_FRAMES, &tower->frames, error);
    /* The epsilon that an mmproj states is its text model's. */
    config->norm_epsilon = tower_family_of(config)->defaults.norm_epsilon;
    return settings_integer(from, "image_min_pixels", 1, INT_MAX, &tower->least_pixels, error) &&
           settings_integer(from, "image_max_pixels", 1, INT_MAX, &tower->most_pixels, error);
}

static bool read_processor(const settings *from, tower_config *config, bough_error *error) {
    const settings size = {json_get(from->object, "size"), .prefix = "size"};
    return settings_integer(&size, "shortest_edge", 1, INT_MAX, &config->least_pixels, error) &&
           settings_integer(&size, "longest_edge", 1, INT_MAX, &config->most_pixels, error) &&
           settings_integer(from, "min_pixels", 1, INT_MAX, &config->least_pixels, error) &&
           settings_integer(from, "max_pixels", 1, INT_MAX, &config->most_pixels, error);
}

/* ---- The network ---- */

static void build_tower(builder *build) {
    const model_config *config = build->config;
    emit_patches(build);
    for (int layer = 0; layer < config->layers; layer++)
        emit_tower_layer(build, layer, (encoder_attend_step){VIEW_CROP, .rotated = true},
                         config->norm_epsilon);
    emit_norm_in_place(build, "post_ln", config->norm_epsilon);
    emit_merge(build, 4, false);
    emit_adapter(build, "mm.0", "mm.2");
}

/* ---- Images ---- */

static image_cut cut_image(const vision *processor, image_size size) {
    double side = cell_pixels(processor->config), limit = MAX_IMAGE_ROWS * side * side;
    double most = MIN(processor->config->most_pixels, limit);
    double least = MIN(processor->config->least_pixels, limit / 2);
    double height = size.height, width = size.width;
    double rows = rint(height / side), columns = rint(width / side);
    if (rows * columns * side * side > most) {
        double shrink = sqrt(height * width / most);
        rows = fmax(1, floor(height / shrink / side));
        columns = fmax(1, floor(width / shrink / side));
    } else if (rows * columns * side * side < least) {
        double stretch = sqrt(least / (height * width));
        rows = ceil(height * stretch / side);
        columns = ceil(width * stretch / side);
    }
    return (image_cut){{(int)rows, (int)columns}};
}

/* The first and last patches lie on the table's first and last entries. */
static float corner_to_corner(int index, int count, int side) {
    return (float)(index * (side - 1)) / (float)(count - 1);
}

static patch_position place_patch(const tower_config *config, grid patches, int y, int x) {
    return (patch_position){{corner_to_corner(y, patches.rows, config->table_side),
                             corner_to_corner(x, patches.columns, config->table_side)},
                            {y, x}};
}

/* The chat template writes the markers around the image. */
static void write_image(prompt_writer *to, const image_cut *cut) {
    int origin = to->next, row = 0;
    for (int y = 0; y < cut->whole.rows; y++)
        for (int x = 0; x < cut->whole.columns; x++)
            put_embedding(to, row++, (rope_position){origin, origin + y, origin + x});
    to->next += MAX(cut->whole.rows, cut->whole.columns);
}

static const image_rules IMAGES = {
    .architecture = "qwen35",
    .markers = {"<|image_pad|>"},
    .foreign_marker = "<slice>", /* MiniCPM-V's text model is otherwise identical */
    .rotates = true,
    .cut = cut_image,
    .place = place_patch,
    .write_image = write_image,
    .write_text = put_text,
};

const tower_family QWEN35_TOWER = {
    .name = "Qwen3.5",
    .network = {.gguf_name = "qwen3vl_merger",
                .hf_name = "qwen3_5",
                .role = FAMILY_TOWER,
                .tensors = {MODEL_NAMES, LAYER_NAMES, .layer_prefix = "blocks.",
                            .wrapper = "visual."},
                .read_config = read_config,
                .build = build_tower},
    .defaults = {.layers = 27,
                 .hidden = 1152,
                 .feed_forward = 4304,
                 .heads = 16,
                 .norm_epsilon = 1e-6F,
                 .tower = {.patch = 16,
                           .frames = 2,
                           .cell = 2,
                           .most_patches = USUAL_MOST_PATCHES,
                           .least_pixels = 1 << 16,
                           .most_pixels = 1 << 24}},
    .layers_key = "depth",
    .heads_key = "num_heads",
    .read_processor = read_processor,
    .last_matrix = "mm.2.weight",
    .images = &IMAGES,
};

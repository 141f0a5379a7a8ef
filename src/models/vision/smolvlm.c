/* The vision tower of SmolVLM and Idefics3: SigLIP over square tiles and one view of the whole
 * image, then a pixel shuffle and one matrix. In the prompt each tile follows a mark that gives its
 * row and column, and the whole view comes last. */
#include "models/vision/tower_blocks.h"

#include "base/numbers.h"

enum { IMAGE, AROUND_IMAGE };                         /* markers */
enum { NEWLINE, EMPTY_LINE, WHOLE_VIEW, FIRST_TILE }; /* phrases */

enum {
    MAX_TILES = 6,   /* along one side: the models know no marks for more */
    MAX_SIDE = 4096, /* transformers would scale an image down again from a larger size */
    MAX_CELL = 8,
};

/* ---- Files ---- */

static const name_row MODEL_NAMES[] = {
    {"mm.model.fc", "connector.modality_projection.proj", .input = INPUT_SHUFFLED},
    {0},
};

static bool read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    const settings top = {source->root}, *from = &source->keys;
    tower_config *tower = &config->tower;
    if (layout->in_folder)
        return settings_integer(&top, "scale_factor", 1, MAX_CELL, &tower->cell, error);
    if (!settings_integer(from, "projector.scale_factor", 1, MAX_CELL, &tower->cell, error) ||
        !settings_integer(from, "image_size", 1, MAX_SIDE, &tower->slice_side, error))
        return false;
    tower->longest_side = MIN(4 * tower->slice_side, MAX_SIDE); /* older files do not say */
    return settings_integer(from, "preproc_image_size", 1, MAX_SIDE, &tower->longest_side, error);
}

static bool read_processor(const settings *from, tower_config *config, bough_error *error) {
    const settings size = {json_get(from->object, "size"), .prefix = "size"};
    const settings tile = {json_get(from->object, "max_image_size"), .prefix = "max_image_size"};
    bool splits = true;
    bool ok = settings_integer(&size, "longest_edge", 1, MAX_SIDE, &config->longest_side, error) &&
              settings_integer(&tile, "longest_edge", 1, MAX_SIDE, &config->slice_side, error) &&
              settings_flag(from, "do_image_splitting", &splits, error);
    if (!splits) config->most_slices = 1;
    return ok;
}

static int round_up_to_even(int length) { return length + length % 2; }

static bool finish_config(model_config *config, bough_error *error) {
    tower_config *tower = &config->tower;
    int side = tower->table_side;
    if (tower->slice_side / tower->patch != side || side % tower->cell)
        return FAIL(error, BOUGH_INVALID,
                    "tiles of %d pixels do not fit %d x %d patches of %d pixels, merged %d x %d",
                    tower->slice_side, side, side, tower->patch, tower->cell, tower->cell);
    int tiles = tower->most_slices == 1
                    ? 1
                    : DIVIDE_UP(round_up_to_even(tower->longest_side), tower->slice_side);
    if (tiles > MAX_TILES)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "an image of %d pixels a side makes %d tiles a side; the limit is %d",
                    tower->longest_side, tiles, MAX_TILES);
    int crops = tiles == 1 ? 1 : tiles * tiles + 1;
    tower->most_patches = MIN(crops * side * side, MAX_IMAGE_PATCHES);
    return true;
}

/* ---- The network ---- */

static void build_tower(builder *build) {
    const model_config *config = build->config;
    emit_patches(build);
    for (int layer = 0; layer < config->layers; layer++)
        emit_tower_layer(build, layer, (encoder_attend_step){VIEW_CROP}, config->norm_epsilon);
    emit_norm_in_place(build, "post_ln", config->norm_epsilon);
    /* A cell's patches are consecutive rows, so joining them is the pixel shuffle. */
    emit_merge(build, cell_patches(&config->tower), false);
    emit_output(build, "mm.model.fc", BUFFER_MERGED, BUFFER_BRANCH);
}

/* ---- Images ---- */

/* The size with the same proportions whose longer side is `longest`. It rounds as transformers
 * does. */
static image_size with_longest_side(image_size size, int longest) {
    double ratio = (double)size.width / size.height;
    return size.width >= size.height ? (image_size){longest, (int)(longest / ratio)}
                                     : (image_size){(int)(longest * ratio), longest};
}

/* Every image is first scaled to one length, up or down, and then stretched to whole tiles. */
static image_cut cut_image(const vision *processor, image_size size) {
    const tower_config *config = processor->config;
    int tile = config->slice_side, cells = config->table_side / config->cell;
    image_size first = with_longest_side(size, config->longest_side);
    int *shorter = size.width >= size.height ? &first.height : &first.width;
    *shorter = MAX(round_up_to_even(*shorter), 1);
    image_cut cut = {.whole = {cells, cells}, .crop_side = tile, .first_size = first};
    int longest = ROUND_UP(MAX(first.width, first.height), tile);
    if (longest == tile || config->most_slices == 1) return cut;
    image_size tiled = with_longest_side(first, longest);
    cut.slice = cut.whole;
    cut.slices =
        (grid){DIVIDE_UP(MAX(tiled.height, 1), tile), DIVIDE_UP(MAX(tiled.width, 1), tile)};
    return cut;
}

static patch_position place_patch(const tower_config *config, grid patches, int y, int x) {
    (void)config;
    (void)patches;
    return (patch_position){{(float)y, (float)x}};
}

/* Crop 0 is the whole view. */
static void write_crop(prompt_writer *to, int mark, int crop, int rows) {
    put_text(to, to->processor->markers[AROUND_IMAGE]);
    put_phrase(to, mark);
    for (int row = 0; row < rows; row++) put_embedding(to, crop * rows + row, take_position(to));
}

static void write_image(prompt_writer *to, const image_cut *cut) {
    int rows = grid_area(cut->whole), crop = 1;
    for (int y = 0; y < cut->slices.rows; y++) {
        for (int x = 0; x < cut->slices.columns; x++)
            write_crop(to, FIRST_TILE + y * MAX_TILES + x, crop++, rows);
        put_phrase(to, y + 1 < cut->slices.rows ? NEWLINE : EMPTY_LINE);
    }
    write_crop(to, WHOLE_VIEW, 0, rows);
    put_text(to, to->processor->markers[AROUND_IMAGE]);
}

#define MARK(row, column) "<row_" #row "_col_" #column ">"
#define MARKS(row)                                                                                 \
    MARK(row, 1), MARK(row, 2), MARK(row, 3), MARK(row, 4), MARK(row, 5), MARK(row, 6)

static const image_rules IMAGES = {
    .architecture = "llama",
    .markers = {"<image>", "<fake_token_around_image>"},
    /* A tokenizer may have a token for each mark, or spell it out. */
    .phrases = {"\n", "\n\n", "<global-img>", MARKS(1), MARKS(2), MARKS(3), MARKS(4), MARKS(5),
                MARKS(6)},
    .cut = cut_image,
    .place = place_patch,
    .write_image = write_image,
    .write_text = put_text,
};

const tower_family SMOLVLM_TOWER = {
    .name = "SmolVLM",
    .network = {.gguf_name = "idefics3",
                .hf_name = "idefics3",
                .role = FAMILY_TOWER,
                .tensors = {MODEL_NAMES, .layer_prefix = "encoder.layers.",
                            .wrapper = "vision_model."},
                .read_config = read_config,
                .build = build_tower},
    .other_hf_name = "smolvlm",
    .defaults = {.layers = 12,
                 .hidden = 1152,
                 .feed_forward = 3072,
                 .heads = 16,
                 .norm_epsilon = 1e-6F,
                 .tower = {.patch = 32,
                           .frames = 1,
                           .cell = 2,
                           .longest_side = 4 * 364,
                           .slice_side = 364,
                           .lanczos = true}},
    .read_processor = read_processor,
    .finish_config = finish_config,
    .prefixes = {"connector."},
    .last_matrix = "mm.model.fc.weight",
    .text = {.named_inside = true, .wrapper = "text_model.", .heads = 32},
    .images = &IMAGES,
};

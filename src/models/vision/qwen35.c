/* Qwen3.5: one crop, near the image's own size. In the prompt, each cell has its row and column as
 * M-RoPE positions, and all share one time position. */
#include "models/vision/family.h"

#include "base/numbers.h"

#include <math.h>

static image_cut cut_image(const vision *processor, image_size size) {
    double side = processor->cell * processor->config->patch, limit = MAX_IMAGE_ROWS * side * side;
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

const vision_family VISION_QWEN35 = {
    .architecture = "qwen35",
    .markers = {"<|image_pad|>"},
    .foreign_marker = "<slice>", /* MiniCPM-V's text model is otherwise identical */
    .rotates = true,
    .cut = cut_image,
    .place = place_patch,
    .write_image = write_image,
    .write_text = put_text,
};

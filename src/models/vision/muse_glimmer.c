/* Muse Glimmer: one crop, near the image's own size. Its cells follow each other like text. */
#include "models/vision/family.h"

#include "base/numbers.h"

#include <math.h>

enum { PATCH, IMAGE_START, IMAGE_END };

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
    double side = processor->cell * processor->config->patch;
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

const vision_family VISION_MUSE = {
    .architecture = "muse-glimmer",
    .markers = {"<|patch|>", "<|image_start|>", "<|image_end|>"},
    .rotates = true,
    .cut = cut_image,
    .place = place_patch,
    .write_image = write_image,
    .write_text = put_text,
};

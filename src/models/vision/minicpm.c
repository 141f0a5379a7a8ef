/* MiniCPM-V 4.7: a thumbnail, and slices of a large image. In the prompt the slices tile a canvas,
 * the thumbnail is stretched over it, and markers sit at the corners. */
#include "models/vision/family.h"

#include "base/numbers.h"

#include <math.h>
#include <stdio.h>

enum { PAD, SLICE_START, SLICE_END, IMAGE_START, IMAGE_END, NEWLINE, ID_START, ID_END, DIGIT_0 };

/* ---- Sizes ---- */

static double whole_units(double length, double unit) { return fmax(rint(length / unit), 1); }

/* A crop of these proportions, with about slice_side squared pixels. */
static grid fit_crop(const vision *processor, double height, double width) {
    double side = processor->cell * processor->config->patch, ratio = width / height;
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
    float last = (float)(length - 1), step = last / (float)(count - 1);
    return (int)rintf(index < count / 2 ? step * (float)index
                                        : last - step * (float)(count - 1 - index));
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

const vision_family VISION_MINICPM = {
    .architecture = "qwen35",
    .markers = {"<|image_pad|>", "<slice>", "</slice>", "<image>", "</image>", "\n", "<image_id>",
                "</image_id>", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9"},
    .cut = cut_image,
    .place = place_patch,
    .write_image = write_image,
    .write_text = write_text,
};

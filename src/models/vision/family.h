/* What sets a family's images apart: their sizes, their place in a prompt, and their patches'
 * positions. Each is a pure function of the image's size. */
#pragma once

#include "models/vision/vision.h"

/* A cell is a square of patches that the tower merges into one embedding. */
typedef struct {
    int rows, columns;
} grid;

static inline int grid_area(grid size) { return size.rows * size.columns; }

/* The crops that the tower sees, each alone: the whole image, then its slices row by row. */
typedef struct {
    grid whole, slice; /* in cells */
    grid slices;       /* 0 x 0 if there are none */
} image_cut;

/* A point of the table of learned positions, which may lie between its entries or off its edge. */
typedef struct {
    float row, column;
} table_point;

typedef struct {
    table_point learned;
    int turns[2]; /* the positions that the two halves of RoPE's pairs turn by */
} patch_position;

/* A prompt as it grows. After a failure every call does nothing. */
typedef struct {
    const vision *processor;
    prompt_layout *out;
    size_t capacity, most_rows;
    int image;       /* the one being written, or the next */
    int next;        /* the position of the next text */
    int open_canvas; /* MiniCPM-V: the origin of an image that only markers have followed, or -1 */
    bool failed;
    bough_error *error;
} prompt_writer;

enum { MAX_MARKERS = 18 };

typedef struct {
    const char *architecture; /* what that of its text models starts with */
    /* Texts that must each be one token, which `vision.markers` then has; first the placeholder. */
    const char *markers[MAX_MARKERS];
    const char *foreign_marker; /* only another family's model has it; may be NULL */
    bool rotates;

    image_cut (*cut)(const vision *processor, image_size size);
    /* Of the patch at row y and column x of a crop of `patches`. */
    patch_position (*place)(const tower_config *config, grid patches, int y, int x);
    void (*write_image)(prompt_writer *to, const image_cut *cut);
    void (*write_text)(prompt_writer *to, bough_token token);
} vision_family;

extern const vision_family VISION_QWEN35, VISION_MINICPM, VISION_MUSE;

struct vision {
    tower *files;
    const tower_config *config;
    const vision_family *family;
    bough_token markers[MAX_MARKERS];
    int cell;           /* its side, in patches */
    int window;         /* its side, in cells; at least any crop's, if the tower has no windows */
    float norm_epsilon; /* of an RMS norm on each embedding; 0: there is none */
};

/* Checks the size, and the limits on what it becomes. */
bool vision_cut(const vision *processor, image_size size, image_cut *out, bough_error *error);

static inline int cut_cells(const image_cut *cut) {
    return grid_area(cut->whole) + grid_area(cut->slices) * grid_area(cut->slice);
}

/* The tower takes a crop's windows row by row, and a window's cells likewise. This is the place of
 * the cell at row y and column x in that order. */
int cell_index(const vision *processor, grid cells, int y, int x);

typedef struct {
    int time, row, column;
} rope_position;

void put_marker(prompt_writer *to, bough_token token, rope_position at);
/* `row` counts in the tower's output for the image. */
void put_embedding(prompt_writer *to, int row, rope_position at);
/* The next position for text, which it uses up. */
rope_position take_position(prompt_writer *to);
void put_text(prompt_writer *to, bough_token token);

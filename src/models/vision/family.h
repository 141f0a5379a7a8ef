/* How vision families differ: the size that an image is scaled to, its layout in a prompt, and its
 * patches' positions. Each is a pure function of the image's size. */
#pragma once

#include "models/vision/vision.h"

/* A cell is a square of patches that the tower merges into one embedding. */
typedef struct {
    int rows, columns;
} grid;

static inline int grid_area(grid size) { return size.rows * size.columns; }

/* The crops that the tower encodes separately: the whole image, then its slices row by row. */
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
    int turns[2]; /* the positions for the two halves of RoPE's pairs */
} patch_position;

/* Builds a prompt's layout row by row. After a failure every call does nothing. */
typedef struct {
    const vision *processor;
    prompt_layout *out;
    size_t capacity, most_rows;
    int image; /* the index of the image being written, or of the next */
    int next;  /* the RoPE position of the next text token */
    /* MiniCPM-V: the first position of the last image if only markers have followed it, or -1. */
    int open_canvas;
    bool failed;
    bough_error *error;
} prompt_writer;

enum { MAX_MARKERS = 18 };

typedef struct {
    const char *architecture; /* a prefix of its text models' architecture names */
    /* Texts that must each be one token, the image placeholder first. `vision.markers` has their
     * ids. */
    const char *markers[MAX_MARKERS];
    const char *foreign_marker; /* a token that reveals another family's model; may be NULL */
    bool rotates;

    image_cut (*cut)(const vision *processor, image_size size);
    /* The position of the patch at row y and column x of a crop whose size is `patches`. */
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
    int cell; /* the side of a cell, in patches */
    /* The side of an attention window, in cells. If the tower has no windows, it is at least the
     * side of any crop. */
    int window;
    float norm_epsilon; /* of an RMS norm on each embedding; 0: there is none */
};

/* Works out an image's crops, and checks its size and theirs against the limits. */
bool vision_cut(const vision *processor, image_size size, image_cut *out, bough_error *error);

static inline int cut_cells(const image_cut *cut) {
    return grid_area(cut->whole) + grid_area(cut->slices) * grid_area(cut->slice);
}

/* The tower takes a crop's windows row by row, and each window's cells row by row. This returns the
 * index, in that order, of the cell at row y and column x. */
int cell_index(const vision *processor, grid cells, int y, int x);

typedef struct {
    int time, row, column;
} rope_position;

void put_marker(prompt_writer *to, bough_token token, rope_position at);
/* `row` is an index into the tower's output for the image. */
void put_embedding(prompt_writer *to, int row, rope_position at);
/* Returns the next text position, and advances it. */
rope_position take_position(prompt_writer *to);
void put_text(prompt_writer *to, bough_token token);

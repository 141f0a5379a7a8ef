/* The part of a tower's descriptor that deals with images: the size that an image is scaled to, its
 * layout in a prompt, and its patches' positions. Each is a pure function of the image's size. */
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
    /* If not 0, the side of every crop in pixels, which its patches need not cover to the edge. */
    int crop_side;
    /* If not 0 x 0, the image is resized in a chain: to this size, then to the slices, and from
     * those to the whole crop. Otherwise both are made from the original. */
    image_size first_size;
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
    /* For a family's own use: the first position of the last image if only markers have followed
     * it. It starts as -1. */
    int open_canvas;
    bool failed;
    bough_error *error;
} prompt_writer;

enum { MAX_MARKERS = 18, MAX_PHRASES = 40 };

typedef struct image_rules {
    const char *architecture; /* a prefix of its text models' architecture names */
    /* Texts that must each be one token, the image placeholder first. `vision.markers` has their
     * ids. */
    const char *markers[MAX_MARKERS];
    /* Texts that may take any number of tokens, for put_phrase. */
    const char *phrases[MAX_PHRASES];
    const char *foreign_marker; /* a token that reveals another family's model; may be NULL */
    bool rotates;               /* the tower's attention has RoPE */
    bool has_windows;           /* each as large as the table of learned positions */
    bool norms_output;          /* by the text model's RMS norm, without weights */

    image_cut (*cut)(const vision *processor, image_size size);
    /* The position of the patch at row y and column x of a crop whose size is `patches`. */
    patch_position (*place)(const tower_config *config, grid patches, int y, int x);
    void (*write_image)(prompt_writer *to, const image_cut *cut);
    void (*write_text)(prompt_writer *to, bough_token token);
} image_rules;

struct vision {
    tower_files *files;
    const model_config *network;
    const tower_config *config; /* the network's */
    const image_rules *rules;
    bough_token markers[MAX_MARKERS];
    token_list phrases[MAX_PHRASES];
    /* The side of an attention window, in cells. If the tower has no windows, it is at least the
     * side of any crop. */
    int window;
    float norm_epsilon; /* of an RMS norm on each embedding; 0: there is none */
};

/* Works out an image's crops, and checks its size and theirs against the limits. */
bool vision_cut(const vision *processor, image_size size, image_cut *out, bough_error *error);

/* The side of a cell, in pixels. */
static inline int cell_pixels(const tower_config *config) { return config->cell * config->patch; }
static inline int cell_patches(const tower_config *config) { return config->cell * config->cell; }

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
void put_phrase(prompt_writer *to, int phrase);

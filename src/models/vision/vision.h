/* A model's vision support: its tower's files, and what an image becomes in a prompt. Once open, it
 * is read-only, and any thread may use it. */
#pragma once

#include "checkpoint/tower/tower.h"
#include "text/tokenizer/tokenizer.h"

enum {
    MAX_IMAGE_ROWS = 4096, /* embeddings of one image; a larger one is scaled down */
    USUAL_MOST_PATCHES = 4 * MAX_IMAGE_ROWS,
    MAX_IMAGE_PATCHES = 1 << 16,
    MAX_ASPECT_RATIO = 200,
};

typedef struct vision vision;

/* Opens the tower in the GGUF file `mmproj`, or with NULL the model's own, and checks that it fits
 * the model. It reads headers only, and keeps no pointer to the other arguments. */
vision *vision_open(const checkpoint *model, const tokenizer *vocabulary, const char *mmproj,
                    bough_error *error);
void vision_close(vision *processor);
/* Returns tower_fingerprint, which changes whenever the same pixels may give different embeddings.
 * Call it before other threads use `processor`. */
bool vision_fingerprint(vision *processor, int threads, uint64_t *out, bough_error *error);

const tower_files *vision_tower(const vision *processor);
/* The token that a chat template writes, once, for each image. */
bough_token vision_placeholder(const vision *processor);

typedef struct {
    int width, height;
} image_size;

typedef struct {
    bough_token token; /* the placeholder, if the row is an embedding */
    /* For an embedding: its image, and its row in the tower's output, which may come in any order.
     * Otherwise both are -1. */
    int image, row;
    int shift[3]; /* its position on each RoPE axis, minus its index in the prompt */
} prompt_row;

/* Release `rows` with free(). */
typedef struct {
    prompt_row *rows;
    size_t count;
    int next_shift; /* the shift, on all axes, of every token after the prompt */
} prompt_layout;

/* Replaces the nth placeholder with the markers and rows of the nth image. A row depends only on
 * the tokens and images up to its own. It fails if the numbers of placeholders and images differ,
 * or if an image's aspect ratio is over MAX_ASPECT_RATIO. More than `most_rows` rows give
 * BOUGH_TOO_LONG. */
bool vision_lay_out(const vision *processor, const bough_token *tokens, size_t count,
                    const image_size *images, size_t image_count, size_t most_rows,
                    prompt_layout *out, bough_error *error);

typedef struct {
    int patches, rows; /* the number of the tower's inputs, and of its outputs */
} image_extent;

/* Fails for an image that vision_lay_out would refuse. */
bool vision_measure(const vision *processor, image_size size, image_extent *out,
                    bough_error *error);

/* A prompt with images: which of its rows are theirs, and where every row stands for RoPE. */
#pragma once

#include "engine/images/tower.h"
#include "engine/path.h"

enum { MAX_IMAGES = 1024, MAX_PROMPT_PIXELS = 16 * MAX_IMAGE_PIXELS };

typedef struct {
    slice contents; /* its own copy of the file */
    image_facts facts;
    int rows;       /* of the tower's output */
    int first, end; /* they lie at these positions, perhaps with markers between */
} prompt_image;

/* A zeroed one is a prompt without images. */
typedef struct {
    prompt_image *images;
    size_t image_count;
    prompt_layout layout;
} pictured;

/* The embeddings that passes can use now. */
typedef struct {
    image_key key;
    const float *rows; /* NULL if there are none */
} seen_image;

bool pictured_check_count(uint64_t images, bough_error *error);
/* Checks the images and lays the prompt out. Close it after a failure too. */
bool pictured_open(pictured *out, loaded_tower *eyes, const bough_request_options *options,
                   bough_error *error);
void pictured_close(pictured *self);

/* The path's token, for a position in the layout. */
bough_token pictured_token(const pictured *self, int position);

/* These take any position, in the reply too. */
cache_mark pictured_mark(const pictured *self, int position, bough_token token);
/* Fills in the row's shifts, and any embedding, which is `width` floats and must be in `seen`. */
void pictured_place(const pictured *self, int position, const seen_image *seen, int width,
                    batch_row *row);
/* The image that the position lies in, or NULL. */
const prompt_image *pictured_image_at(const pictured *self, int position);
/* How many of so many rows come before the first whose embedding `seen` lacks. */
int pictured_readable(const pictured *self, const seen_image *seen, int position, int rows);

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
} multimodal_prompt;

/* The embeddings that passes can use now. */
typedef struct {
    image_key key;
    const float *rows; /* NULL if there are none */
} encoded_image;

bool multimodal_check_count(uint64_t images, bough_error *error);
/* Checks the images and lays the prompt out. Close it after a failure too. */
bool multimodal_open(multimodal_prompt *out, loaded_tower *vision_tower,
                     const bough_request_options *options, bough_error *error);
void multimodal_close(multimodal_prompt *self);

/* The path's token, for a position in the layout. */
bough_token multimodal_token(const multimodal_prompt *self, int position);

/* These take any position, in the reply too. */
cache_mark multimodal_mark(const multimodal_prompt *self, int position, bough_token token);
/* Fills in the row's shifts, and any embedding, which is `width` floats and must be in `seen`. */
void multimodal_place(const multimodal_prompt *self, int position, const encoded_image *encoded,
                      int width, batch_row *row);
/* The image that the position lies in, or NULL. */
const prompt_image *multimodal_image_at(const multimodal_prompt *self, int position);
/* How many of so many rows come before the first whose embedding `seen` lacks. */
int multimodal_rows_ready(const multimodal_prompt *self, const encoded_image *encoded, int position,
                          int rows);

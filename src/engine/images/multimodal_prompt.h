/* A prompt with images: which rows belong to which image, and each row's RoPE positions. */
#pragma once

#include "engine/images/tower.h"
#include "engine/path.h"

enum { MAX_IMAGES = 1024, MAX_PROMPT_PIXELS = 16 * MAX_IMAGE_PIXELS };

typedef struct {
    slice contents; /* its own copy of the file */
    image_facts facts;
    int rows;       /* of the tower's output */
    int first, end; /* the positions that its rows span, perhaps with marker tokens between */
} prompt_image;

/* A zeroed one is a prompt without images. */
typedef struct {
    prompt_image *images;
    size_t image_count;
    prompt_layout layout;
} multimodal_prompt;

/* The one image whose embeddings are available to passes. */
typedef struct {
    image_key key;
    const float *rows; /* NULL if there are none */
} encoded_image;

bool multimodal_check_count(uint64_t images, bough_error *error);
/* Checks the images and lays the prompt out. Close it after a failure too. */
bool multimodal_open(multimodal_prompt *out, loaded_tower *vision_tower,
                     const bough_request_options *options, bough_error *error);
void multimodal_close(multimodal_prompt *self);

/* Returns the token at a position of the prompt, or IMAGE_ROW inside an image. */
bough_token multimodal_token(const multimodal_prompt *self, int position);

/* This and the following functions accept any position, including those in the reply. */
cache_mark multimodal_mark(const multimodal_prompt *self, int position, bough_token token);
/* Fills in the row's RoPE shifts. An image's row also gets its embedding of `width` floats, which
 * must be in `encoded`. */
void multimodal_place(const multimodal_prompt *self, int position, const encoded_image *encoded,
                      int width, batch_row *row);
/* The image that the position lies in, or NULL. */
const prompt_image *multimodal_image_at(const multimodal_prompt *self, int position);
/* Of the `rows` rows from `position` on, counts those before the first image that is not
 * `encoded`. */
int multimodal_rows_ready(const multimodal_prompt *self, const encoded_image *encoded, int position,
                          int rows);

/* Encodes the images that running requests have come to, one at a time, and holds the latest. An
 * image that the prefix cache covers is never reached. A thread of its own reads the tower's
 * weights and prepares the pixels, and the tower runs in slices between passes. The engine's thread
 * makes every call here. */
#pragma once

#include "engine/scheduler.h"
#include "models/vision/patches.h"

typedef struct {
    bough_model *model;
    scheduler *queue; /* its `seen` has the key of `image`, and the rows once they are there */
    enum { IMAGE_IDLE, IMAGE_PREPARING, IMAGE_ENCODING } stage;
    prompt_image image; /* with its own copy of the file, since a request may leave at any time */
    background_job preparer;
    image_job *patches;
    encoding job;
    uint64_t encoded; /* images so far */
} image_encoder_queue;

/* `stirred` is called from another thread when image_queue_poll has something to collect. */
bool image_queue_open(image_encoder_queue *self, bough_model *model, scheduler *queue,
                      callback on_ready, bough_error *error);
/* A zeroed one may be closed and tended too. */
void image_queue_close(image_encoder_queue *self);

/* After each planned pass has run. True if requests that waited can now go on, or have failed. */
bool image_queue_poll(image_encoder_queue *self);

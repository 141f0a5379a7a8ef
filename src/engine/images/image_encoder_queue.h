/* Encodes the images that running requests have reached, one at a time, and keeps the latest one's
 * embeddings. An image that the prefix cache covers is never encoded. A background thread reads the
 * vision tower's weights and preprocesses the pixels. The tower itself runs in slices between
 * passes. Only the engine's thread calls these functions. */
#pragma once

#include "engine/scheduler.h"
#include "models/vision/patches.h"

typedef struct {
    bough_model *model;
    /* Its `current_image` gets the key of `image`, and then the embeddings once they are ready. */
    scheduler *queue;
    enum { IMAGE_IDLE, IMAGE_PREPARING, IMAGE_ENCODING } stage;
    prompt_image image; /* has its own copy of the file, since a request may end at any time */
    background_job preparer;
    image_job *patches;
    encoding job;
    uint64_t encoded; /* images so far */
} image_encoder_queue;

/* `on_ready` is called from another thread when image_queue_poll has something to collect. */
bool image_queue_open(image_encoder_queue *self, bough_model *model, scheduler *queue,
                      callback on_ready, bough_error *error);
/* A zeroed queue may be closed and polled too. */
void image_queue_close(image_encoder_queue *self);

/* Call after each pass. Returns true if waiting requests can now continue, or have failed. */
bool image_queue_poll(image_encoder_queue *self);

/* Image preprocessing: turns an image's pixels into an encoder job for the vision tower. */
#pragma once

#include "models/vision/vision.h"
#include "plan/encoder.h"

/* The job's views. Each divides the patches into segments that attention stays within. */
enum {
    VIEW_CROP,
    VIEW_WINDOW,
    VIEW_SQUARE,      /* 2 x 2 patches */
    VIEW_MERGED_CROP, /* once each square has become a row */
    TOWER_VIEWS
};

typedef struct image_job image_job;

/* Resizes and slices `rgb`, which is [height][width][3] and is not kept. `processor` must outlive
 * the result. The tower outputs as many rows as vision_measure gives, each as wide as the model's
 * residual. */
image_job *vision_prepare(const vision *processor, const uint8_t *rgb, image_size size,
                          bough_error *error);
void image_job_free(image_job *self);

/* The result points into `self`. */
encoder_job image_job_shape(const image_job *self);
/* The input_writer callback for the encoder queue. Its context is the image_job. */
bool image_job_write(void *context, int first, int count, float *residual, float *features,
                     bough_error *error);
/* Turns the tower's whole output into embeddings, in place. Call it once. */
void vision_finish(const vision *processor, float *output, int rows);

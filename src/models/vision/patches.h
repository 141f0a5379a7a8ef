/* An image's pixels as a job for its model's tower. */
#pragma once

#include "models/vision/vision.h"
#include "plan/encoder.h"

/* The job's sets of segments: what a tower's attention may stay within. */
enum {
    VIEW_CROP,
    VIEW_WINDOW,
    VIEW_SQUARE,      /* 2 x 2 patches */
    VIEW_MERGED_CROP, /* once each square has become a row */
    TOWER_VIEWS
};

typedef struct image_job image_job;

/* Resizes and slices `rgb`, which is [height][width][3] and is not kept. `sight` must outlive the
 * result. The tower gives vision_measure's count of rows, each as wide as the model's residual. */
image_job *vision_prepare(const vision *processor, const uint8_t *rgb, image_size size,
                          bough_error *error);
void image_job_free(image_job *self);

/* It points into `self`. */
encoder_job image_job_shape(const image_job *self);
/* An encoding's input_writer, whose context is the image_job. */
bool image_job_write(void *context, int first, int count, float *residual, float *features,
                     bough_error *error);
/* Turns the tower's whole output into embeddings, in place. Call it once. */
void vision_finish(const vision *processor, float *output, int rows);

/* A model's vision tower. Until the first image arrives, it holds only its files' headers and the
 * hashes that its weights had when the model was loaded. */
#pragma once

#include "backends/device.h"
#include "engine/encoders/encoder.h"
#include "engine/images/prefetch.h"
#include "engine/scope.h"
#include "image/decode.h"
#include "models/vision/vision.h"

#include <pthread.h>

/* A hash of an image's pixels, the vision tower and the caller's scope. */
typedef struct {
    uint64_t high, low;
} image_key;

static inline bool image_key_equal(image_key a, image_key b) {
    return a.high == b.high && a.low == b.low;
}

typedef struct {
    image_key key;
    image_size size;
} image_facts;

enum { KNOWN_FILES = 1024 };

typedef struct {
    vision *processor;
    encoder network;
    weight_prefetch *prefetch;
    uint64_t fingerprint;
    uint64_t bytes; /* the most memory that it takes, once an image has arrived */
    char *mmproj;   /* NULL if it is in the model's own files */

    pthread_mutex_t decoding; /* one file at a time, which bounds the memory for pixels */
    pthread_mutex_t lock;
    /* Recently examined files, guarded by `lock`. A conversation sends its images again with every
     * turn, and this saves decoding them again. */
    struct {
        image_key file;
        image_facts facts;
    } known[KNOWN_FILES];
} loaded_tower;

typedef struct {
    const char *reason; /* names no file, so clients may see it */
    bough_error fault;  /* set if a tower was found but cannot be used */
} no_tower;

/* Sets *out to the tower that options->mmproj asks for, or to NULL. It fails only if the user named
 * a file that cannot be used. */
bool tower_choose(const checkpoint *model, const tokenizer *vocabulary,
                  const bough_model_options *options, loaded_tower **out, no_tower *why_not,
                  bough_error *error);
void tower_free(loaded_tower *self);
/* Has the tower run beside the model's back end, whose head is on `device`. It may still be moved
 * to the CPU, so `bytes` becomes the larger of its needs in the two places. */
void tower_set_host(loaded_tower *self, backend *host, const device_info *device);
/* Chooses whether the tower runs on the CPU instead of the model's GPU. No engine may be
 * running. */
void tower_place_on_cpu(loaded_tower *self, bool on_cpu);

/* Does all the reading from the disk that the tower's next job needs. Call it off the engine's
 * thread, while the tower has no job. */
bool tower_read_weights(loaded_tower *self, bough_error *error);

/* Both are thread-safe. tower_examine skips decoding a file that it has recently seen in the same
 * scope. */
bool tower_decode(loaded_tower *self, slice contents, pixels *out, bough_error *error);
bool tower_examine(loaded_tower *self, slice contents, cache_scope scope, image_facts *out,
                   bough_error *error);

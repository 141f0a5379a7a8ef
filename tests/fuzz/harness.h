/* What the fuzz targets share. Beside the sanitizers, each holds its results to some INVARIANT. */
#pragma once

#include "base/buffer.h"
#include "base/numbers.h"

/* Changes an input in place, and returns its new length; or 0, to leave that to libFuzzer. */
typedef size_t mutator(char *data, size_t length, size_t room, uint64_t *random);

typedef struct {
    void (*start)(void); /* may be NULL */
    void (*run)(slice input);
    mutator *mutate; /* may be NULL */
} fuzz_target;

/* Each fuzz_NAME.c defines it. It runs inside an empty folder of its own. */
extern const fuzz_target TARGET;

/* These keep JSON well formed, and a GGUF's fields in their places. */
mutator mutate_json, mutate_gguf;

/* An input of several parts has a form feed between them. Takes the first off `rest`. */
slice next_part(slice *rest);
/* Takes a byte off the front; 0 if there is none. */
uint8_t next_byte(slice *rest);
/* The same for the same bytes, so that an input's random choices can be replayed. */
uint64_t seed_of(slice input);

/* Zeros follow the contents up to `size`. With neither, the file is removed. */
void write_file(const char *path, slice contents, uint64_t size);
/* Reads the input as edits to the file: bits flipped, and runs zeroed, copied, cut or added. */
void damage_file(const char *path, slice edits);

/* Aborts with the message unless `ok`. */
void require(bool ok, const bough_error *error);
/* A refusal must have a status and a message. */
void check_refusal(const bough_error *error);

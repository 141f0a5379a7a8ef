/* Reads and checks named settings, with the same calls for a JSON object and GGUF metadata. */
#pragma once

#include "base/json.h"
#include "checkpoint/formats/gguf.h"

typedef struct {
    const json *object;
    const gguf *metadata; /* if set, keys are looked up here, as "PREFIX.KEY" */
    const char *prefix;
} settings;

/* Whichever of the two spellings these settings use. */
static inline const char *settings_key(const settings *from, const char *json_key,
                                       const char *gguf_key) {
    return from->metadata ? gguf_key : json_key;
}

/* NULL if it is absent, or if the settings are JSON. */
const gguf_value *settings_in_metadata(const settings *from, const char *key);
bool settings_has(const settings *from, const char *key);
bool settings_require(const settings *from, const char *key, bough_error *error);

/* Each leaves *value alone if the key is absent or null, and fails, naming the key, for a value of
 * the wrong kind or outside [low, high]. */
bool settings_number(const settings *from, const char *key, double low, double high, double *value,
                     bough_error *error);
bool settings_float(const settings *from, const char *key, double low, double high, float *value,
                    bough_error *error);
bool settings_integer(const settings *from, const char *key, int low, int high, int *value,
                      bough_error *error);
bool settings_flag(const settings *from, const char *key, bool *value, bough_error *error);
bool settings_text(const settings *from, const char *key, slice *value, bough_error *error);

/* For a setting that Bough does not implement: fails unless it is absent or is `neutral`. */
bool settings_expect(const settings *from, const char *key, double neutral, bough_error *error);
/* The same for a flag that must be true. */
bool settings_expect_flag(const settings *from, const char *key, bough_error *error);

/* Loads a JSON object from "FOLDER/NAME". A missing file gives NULL, and is no error. */
bool settings_load(const char *folder, const char *name, json **out, bough_error *error);

/* Turning what a user calls a model into files on this machine. */
#pragma once

#include "base/error.h"

/* The model that `serve` and `run` use when none is named. */
extern const char HUB_DEFAULT_MODEL[];

/* Called about ten times a second while a file downloads, and once with done == total. */
typedef void hub_progress(void *context, const char *file_name, uint64_t done, uint64_t total);

typedef struct {
    char *path;  /* a GGUF file or a safetensors folder */
    char *quant; /* the :QUANT of a safetensors repository, to apply at load; or NULL */
    char *name;  /* what to call the model in replies */
} hub_model;

/* `model` is a file, a folder or OWNER/REPO[:QUANT]. What is already in the Hugging Face cache is
 * used without touching the network, unless `refresh` asks for the newest revision. */
bool hub_resolve(const char *model, bool refresh, hub_progress *progress, void *context,
                 hub_model *out, bough_error *error);
void hub_model_free(hub_model *model);

/* A language model in the cache. */
typedef struct {
    char *name; /* as hub_resolve takes it */
    uint64_t bytes;
    bool complete;
} hub_entry;

typedef struct {
    hub_entry *items; /* sorted by name */
    size_t count, capacity;
} hub_entries;

bool hub_list(hub_entries *out, bough_error *error);
void hub_entries_free(hub_entries *entries);

/* Removes all of OWNER/REPO from the cache, or just the files that OWNER/REPO:QUANT runs from. */
bool hub_remove(const char *model, uint64_t *freed, bough_error *error);

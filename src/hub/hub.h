/* Turning what a user calls a model into files on this machine. */
#pragma once

#include "base/error.h"

/* The model that `serve` and `run` use when none is named. */
extern const char HUB_DEFAULT_MODEL[];

/* Called about ten times a second while a file downloads, and once with done == total. */
typedef void hub_progress(void *context, const char *file_name, uint64_t done, uint64_t total);

typedef struct {
    char *path;          /* a GGUF file or a safetensors folder */
    char *quant;         /* the :QUANT of a safetensors repository, to apply at load; or NULL */
    char *name;          /* what to call the model in replies */
    const char *drafter; /* the repository of the catalog's drafter for it; or NULL */
    bool asked_hub;      /* the cache alone did not do */
} hub_model;

typedef struct {
    /* Fetch the newest revision, whether or not it fits in memory. Otherwise the model is about to
     * run, and what is already in the Hugging Face cache is used without touching the network. */
    bool pull;
    bool cache_only; /* fail with BOUGH_NOT_FOUND rather than touch the network */
    bool as_drafter; /* it is to draft for another model */
    bool as_embedder;
    /* How it will run, and in how much memory: these pick a file and stop a download. */
    const char *quant; /* overrides the :QUANT of safetensors; may be NULL */
    bough_engine_options limits;
    uint64_t free_memory;
    uint64_t gpu_memory; /* the part of it that GPUs have */
    bool with_drafter;   /* leave room for the catalog's */
    bool with_vision;    /* a download also brings what the model needs to see images */

    const bough_model_options *loading; /* for its KV types; NULL: the defaults */
    void (*say)(const char *line);      /* gets warnings, and the choice of file; may be NULL */
    hub_progress *progress;             /* may be NULL */
    void *context;
} hub_request;

/* `model` is a file, a folder, ALIAS[:QUANT], OWNER/REPO[:QUANT] or a link to the hub. */
bool hub_resolve(const char *model, const hub_request *request, hub_model *out, bough_error *error);
void hub_model_free(hub_model *model);

/* A language model in the cache. */
typedef struct {
    char *name; /* as hub_resolve takes it */
    char *path; /* as a prepared copy names its source; may be empty */
    uint64_t bytes;
    bool complete;
} hub_entry;

typedef struct {
    hub_entry *items; /* sorted by name */
    size_t count, capacity;
} hub_entries;

bool hub_list(hub_entries *out, bough_error *error);
void hub_entries_free(hub_entries *entries);

typedef struct {
    uint64_t freed;
    size_t copies;       /* prepared ones that went */
    bool downloads;      /* whether downloaded files went too */
    const char *drafter; /* the catalog's, if it is in the cache and has lost its model */
} hub_removal;

/* Removes all of a repository or an alias from the cache, with its prepared copies. With :QUANT it
 * removes just that GGUF model or, if there is none, just the prepared copies of that mix. For a
 * path, it removes only the prepared copies. No other repository is touched, not even the
 * drafter's: the cache does not record who else uses that. */
bool hub_remove(const char *model, hub_removal *out, bough_error *error);

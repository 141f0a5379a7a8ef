/* Resolves model names to files on this machine, downloading them if needed. Also lists and removes
 * downloads. */
#pragma once

#include "base/error.h"

/* Called about ten times a second while a file downloads, and once with done == total. */
typedef void hub_progress(void *context, const char *file_name, uint64_t done, uint64_t total);

typedef struct {
    char *path;          /* a GGUF file or a safetensors folder */
    char *quant;         /* the :QUANT of a safetensors repository, to apply at load; or NULL */
    char *name;          /* the model's name in API responses */
    const char *drafter; /* the repository of the catalog's drafter for it; or NULL */
    bool asked_hub;      /* the hub was contacted, rather than only the cache */
} hub_model;

typedef struct {
    /* If set, fetch the newest revision, whether or not it fits in memory. Otherwise the model is
     * about to run, and a copy in the Hugging Face cache is used without touching the network. */
    bool pull;
    bool cache_only; /* fail with BOUGH_NOT_FOUND rather than touch the network */
    bool as_drafter; /* the model will be a drafter for another */
    bool as_embedder;
    /* How the model will run, and in how much memory. These choose the quantisation, and stop the
     * download of a model that would not fit. */
    const char *quant; /* overrides the :QUANT of safetensors; may be NULL */
    bough_engine_options limits;
    uint64_t free_memory;
    uint64_t gpu_memory; /* the part of `free_memory` that is on GPUs */
    bool with_drafter;   /* leave room for the catalog's drafter */
    bool with_vision;    /* also download the files that image input needs */

    const bough_model_options *loading; /* for its KV types; NULL: the defaults */
    void (*say)(const char *line);      /* gets warnings, and the choice of file; may be NULL */
    hub_progress *progress;             /* may be NULL */
    void *context;
} hub_request;

/* `model` is a file, a folder, ALIAS[:QUANT], OWNER/REPO[:QUANT] or a link to the hub. NULL is the
 * default model, for which no path of the same name is taken. */
bool hub_resolve(const char *model, const hub_request *request, hub_model *out, bough_error *error);
void hub_model_free(hub_model *model);

/* A language model in the cache. */
typedef struct {
    char *name; /* in the form that hub_resolve takes */
    char *path; /* the source path that its quantised copies record; may be empty */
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
    size_t copies;       /* quantised copies removed */
    bool downloads;      /* whether downloaded files were removed too */
    const char *drafter; /* the catalog's drafter, if it remains in the cache without its model */
} hub_removal;

/* Removes a whole repository or alias from the cache, with its quantised copies. With :QUANT it
 * removes just that GGUF model or, if there is none, just the quantised copies of that preset. For
 * a path, it removes only the quantised copies. No other repository is touched, not even the
 * drafter's, because the cache does not record who else uses it. */
bool hub_remove(const char *model, hub_removal *out, bough_error *error);

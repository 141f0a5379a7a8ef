/* The engine's thread, and the public calls that talk to it. */
#pragma once

#include "engine/memory/memory_plan.h"

/* bough_engine_start, with the options about memory already settled. */
bough_engine *engine_start_planned(bough_model *model, const bough_engine_options *options,
                                   const memory_plan *memory, bough_error *error);
const memory_plan *engine_memory(const bough_engine *engine);
/* The disk cache's size limit in bytes. If it is 0 because of an error, *why_none is set. */
uint64_t engine_disk_bound(const bough_engine *engine, bough_error *why_none);
/* Returns true once, with the reason, after the first failed write to the disk cache. */
bool engine_take_disk_trouble(bough_engine *engine, bough_error *out);

/* Fails, saying why, unless requests may bring images. */
bool engine_check_vision(const bough_engine *engine, bough_error *error);
/* The prompt's length with its images' tokens, whether or not that fits the context. */
bool engine_count_prompt(const bough_engine *engine, const bough_request_options *options,
                         size_t *count, bough_error *error);

/* The engine's statistics as of its last pass. */
typedef struct {
    int running, waiting; /* requests */
    uint64_t passes, images_encoded;
    uint64_t budget_bytes; /* for everything, weights included */
    uint64_t active_bytes; /* KV and states that running requests use */
    uint64_t cached_bytes; /* KV and snapshots that only the prefix cache holds */
    uint64_t disk_bytes;   /* the cache's files */
} engine_load;
engine_load engine_stats(bough_engine *engine);

/* `read` prompt tokens have been prefilled, of which `cached` came from the prefix cache. Both are
 * 0 while the request is queued. */
typedef struct {
    int cached, read;
    double ms; /* since its prefill started */
} prefill_progress;
prefill_progress request_progress(bough_request *request);
/* Call after a TOKEN event, on the thread that reads events. Returns the usage up to and including
 * that token. */
bough_usage request_usage(bough_request *request);
/* Call after a TOKEN event, on the thread that reads events. The next event is then DONE, as if a
 * stop string had matched. */
void request_halt(bough_request *request);

/* Call before the first request. Drafting then starts from what earlier engines have learnt and
 * left in this folder, and leaves its own calibration there when the engine stops. */
void engine_keep_calibration(bough_engine *engine, const char *folder);

/* For benchmarks, between requests: restrict the shape of drafts, or make the drafters forget
 * earlier requests. */
typedef enum { DRAFT_TREE, DRAFT_CHAIN, DRAFT_NONE } draft_shape;
void engine_set_draft_shape(bough_engine *engine, draft_shape shape);
void engine_forget_replies(bough_engine *engine);
/* For tests, before the first request: replaces the clock that sizes drafts and prefill chunks. */
void engine_set_clock(bough_engine *engine, double (*clock)(void));

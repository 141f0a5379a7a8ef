/* A loaded model with its engine and chat template, as `serve`, `run` and `bench` need it. */
#pragma once

#include "chat/template/prompt.h"
#include "cli/load.h"

#include <stdio.h>

/* The option table entry for a bough_engine_options' context. */
/* clang-format off */
#define CONTEXT_OPTION(limits)                                                                     \
    {"--ctx", "-c", "N", "max tokens of prompt plus reply (default: from model and memory)",       \
     .integer = &(limits).context, .low = 2, .high = 1 << 24}
/* The entries for max_memory and cache_disk. Initialise cache_disk to DISK_BY_DEFAULT. */
#define MEMORY_OPTIONS(limits)                                                                     \
    {"--max-memory", NULL, "SIZE", "limit for weights, KV and cache (default: free memory)",       \
     .bytes = &(limits).max_memory, .low = 1, .high = 1e18},                                       \
    {"--cache-disk", NULL, "SIZE",                                                                 \
     "limit for the prompt cache on disk; 0 turns it off (default: up to 20G)",                    \
     .bytes = &(limits).cache_disk, .low = 0, .high = 1e18}
/* clang-format on */

/* For runner_start, as on the command line, a cache_disk of 0 turns the disk cache off. This value
 * asks for the default size. */
#define DISK_BY_DEFAULT UINT64_MAX

typedef struct {
    found_models found;
    bough_model *model;
    bough_engine *engine;
    chat_template *chat;     /* NULL if the model has no template that compiles */
    bough_error why_no_chat; /* the reason, if `chat` is NULL */
    hub_model found_embedder;
    bough_embedder *embedder; /* may be NULL */
} runner;

/* Call runner_stop afterwards, on failure too. */
bool runner_start(runner *out, const bough_model_options *wanted,
                  const bough_engine_options *limits, bough_error *error);
/* The same, with an embedding model if `embed_model` is not NULL. If `wanted` then names no model,
 * only the embedding model runs. */
bool runner_start_with(runner *out, const bough_model_options *wanted, const char *embed_model,
                       const bough_engine_options *limits, bough_error *error);
void runner_stop(runner *running);
/* Fails with the reason if there is no chat template. */
bool runner_check_chat(const runner *running, bough_error *error);
/* Prints the model, drafter, device, threads, context, memory plan and disk cache. */
void runner_describe(const runner *running, FILE *out);

/* All that the page pool and the prefix cache need to know of a model. They see nothing else of it,
 * so they also run on a bare back end. */
#pragma once

#include "engine/speculative/drafter.h"
#include "text/tokenizer/tokenizer.h"

/* The pool keeps a copy of this struct. Whatever it points to must outlive the pool. */
typedef struct {
    backend *device;      /* holds the bytes of the pages and states */
    drafter *draft_model; /* may be NULL; it uses the same page and state numbers */
    bool uses_gpu;        /* copies are then made in larger pieces */
    bool has_window;      /* states hold the keys and values of sliding-window layers */
    token_list stops;     /* tokens that end a message, which is a good place for a snapshot */

    /* These only go into the disk cache's keys. */
    uint64_t fingerprint;
    kv_types kv;
    int vocabulary;
    bool tower_on_cpu; /* the vision tower runs on the CPU, although the model is on a GPU */
} kv_cache_config;

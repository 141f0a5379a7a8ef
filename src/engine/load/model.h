/* What stands behind the public bough_model. */
#pragma once

#include "checkpoint/quant_cache/quant_cache.h"
#include "engine/encoders/encoder_queue.h"
#include "engine/images/tower.h"
#include "engine/speculative/drafter.h"
#include "text/grammar/lexicon.h"

#include <stdatomic.h>

struct bough_model {
    bough_model_info info;
    model_config config;
    text_config text; /* owns copies of the templates */
    tokenizer *vocabulary;
    token_list unused;        /* rows of the logits that have no token */
    token_list stops;         /* tokens that end a reply */
    size_t longest_piece;     /* in bytes */
    _Atomic(lexicon *) words; /* see model_lexicon */
    /* A fingerprint of the config and of every weight as loaded, the drafter's too, and of the
     * GPUs. It keys the disk cache. The tower's is in the keys of images instead. */
    uint64_t fingerprint;
    plan steps;
    struct placement *placed; /* see engine/load/placement.h */
    backend *device;
    plan draft_steps;
    drafter *draft_model;   /* NULL if look-up drafts alone, or nothing does */
    bough_error why_no_mtp; /* set if "auto" found a head, but could not use it */
    quant_cache_outcome quant_cache;
    bough_error why_no_quant_cache; /* for QUANT_CACHE_WITHOUT */
    encoder_queue encoder_queue;    /* of the encoders beside it, which its engine runs */
    uint64_t encoder_bytes;         /* the sum of their budget_encoder */
    uint64_t encoder_bytes_taken;   /* the part that is in memory already */
    loaded_tower *tower;            /* NULL if it takes no images */
    no_tower why_no_tower;
    atomic_bool has_engine;
};

/* bough_model_open, with progress reports if it has to quantise the model or its drafter. */
bough_model *model_open(const bough_model_options *options, load_progress progress,
                        bough_error *error);
/* Fails if it has more tokens than the model. */
tokenizer *model_tokenizer(const checkpoint *files, bough_error *error);
bool model_check_threads(int threads, bough_error *error);

/* Made when a grammar first needs it. Thread-safe. */
const lexicon *model_lexicon(const bough_model *model, bough_error *error);

/* Fails, saying why, unless the model has a vision tower. */
bool model_check_vision(const bough_model *model, bough_error *error);
/* Fails for good once a device of the model or its drafter has. Thread-safe. */
bool model_check_devices(const bough_model *model, bough_error *error);

/* Fails unless the token is a row of the model. The message names it as "FIELD[INDEX]". */
bool model_check_token(const bough_model *model, bough_token token, const char *field, size_t index,
                       bough_error *error);

/* The struct behind the public bough_model. */
#pragma once

#include "checkpoint/quant_cache/quant_cache.h"
#include "engine/encoders/encoder_queue.h"
#include "engine/images/tower.h"
#include "engine/kv_cache/config.h"
#include "text/grammar/lexicon.h"

#include <stdatomic.h>

enum { MAX_THREADS = 1024 };

/* What sampling needs to know about the vocabulary, worked out once. */
typedef struct {
    token_list unused;        /* rows of the logits that have no token */
    token_list stops;         /* tokens that end a reply */
    size_t longest_piece;     /* the longest text of a token, in bytes */
    _Atomic(lexicon *) words; /* see model_lexicon */
} model_tokens;

/* The embedding models and the vision tower that run between the model's passes. */
typedef struct {
    encoder_queue queue;   /* their jobs, which the model's engine runs */
    uint64_t bytes;        /* the sum of the embedding models' budget_encoder */
    uint64_t bytes_loaded; /* the part of that which is in memory already */
} model_encoders;

/* What loading did or had to do without, so that the user can be told. */
typedef struct {
    quant_cache_outcome quant_cache;
    bough_error why_no_quant_cache; /* for QUANT_CACHE_WITHOUT */
    bough_error why_no_mtp;         /* set if "auto" found an MTP head, but could not use it */
    no_tower why_no_tower;
} load_notes;

struct bough_model {
    bough_model_info info;
    model_config config;
    load_notes notes;

    /* Text. */
    text_config text; /* owns copies of the templates */
    tokenizer *vocabulary;
    model_tokens tokens;

    /* The forward pass, and where it runs. */
    plan steps;
    struct placement *placed; /* see engine/load/placement.h */
    backend *device;
    uint64_t scratch_bytes; /* in the host's memory, for its passes and its drafter's */
    /* A hash of the config, of every weight as loaded (the drafter's too) and of the GPUs. It keys
     * the disk cache. The vision tower's hash goes into the keys of images instead. */
    uint64_t fingerprint;

    /* What runs beside it. */
    plan draft_steps;
    drafter *draft_model; /* NULL if only prompt lookup drafts, or nothing does */
    loaded_tower *tower;  /* NULL if it takes no images */
    model_encoders encoders;

    atomic_bool has_engine;
    uint64_t
        draft_fingerprint; /* of the drafter's weights, even if `fingerprint` leaves them out */
};

/* bough_model_open, with progress reports if it has to quantise the model or its drafter. */
bough_model *model_open(const bough_model_options *options, load_progress progress,
                        bough_error *error);
/* Loads the tokenizer. Fails if it has more tokens than the model's vocabulary. */
tokenizer *model_tokenizer(const checkpoint *files, bough_error *error);
bool model_check_threads(int threads, bough_error *error);

/* What a page pool or a prefix cache for this model is opened with. */
kv_cache_config model_kv_cache_config(const bough_model *model);

/* Made when a grammar first needs it. Thread-safe. */
const lexicon *model_lexicon(const bough_model *model, bough_error *error);

/* Fails, saying why, unless the model has a vision tower. */
bool model_check_vision(const bough_model *model, bough_error *error);
/* Fails permanently once a device of the model or its drafter has been lost. Thread-safe. */
bool model_check_devices(const bough_model *model, bough_error *error);

/* Fails unless the token is a row of the model. The message names it as "FIELD[INDEX]". */
bool model_check_token(const bough_model *model, bough_token token, const char *field, size_t index,
                       bough_error *error);

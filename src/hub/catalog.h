/* The catalog of well-known models by alias, and the choice of a quantisation that fits this
 * machine. */
#pragma once

#include "base/buffer.h"
#include "engine/memory/budget.h"

/* A drafter for a catalog model. Its sizes have the same meaning as in catalog_entry. */
typedef struct {
    const char *repo; /* NULL if there is none */
    double parameters;
    uint64_t kv_bytes, state_bytes;
} catalog_drafter;

typedef struct {
    const char *alias, *repo;
    const char *quant;    /* for safetensors, the usual preset; NULL: choose a GGUF file */
    double parameters;    /* of the text model */
    uint64_t kv_bytes;    /* for each token */
    uint64_t state_bytes; /* for each running request */
    int context;          /* the model's trained context length */
    int useful_context;   /* the context that the chosen quantisation should leave memory for */
    catalog_drafter drafter;
} catalog_entry;

/* NULL past the last. */
const catalog_entry *catalog_at(size_t index);
/* Takes ALIAS[:QUANT], in any letter case. NULL if it is not that. */
const catalog_entry *catalog_find(const char *name);
const catalog_entry *catalog_find_repo(slice repo);
/* The repository of the catalog's drafter for this one, or NULL. */
const char *catalog_drafter_of(const char *repo);
/* "qwen3.8-27b, nanbeige, ..." */
void catalog_write_aliases(buffer *out);

/* The memory needs of the model with `weights` bytes of weights, and of its drafter if it has
 * one. */
budget catalog_budget(const catalog_entry *entry, uint64_t weights);
catalog_entry catalog_without_drafter(const catalog_entry *entry);
/* The largest context that fits beside these weights. The drafter is included if at least
 * LEAST_CONTEXT tokens still fit, and *drafted says whether it was. */
int catalog_context(const catalog_entry *entry, uint64_t weights, uint64_t free_memory,
                    bool *drafted);

/* The memory budget for choosing a quantisation. `gpu_memory` is the part of `free_memory` that is
 * on GPUs. */
uint64_t catalog_memory(const catalog_entry *entry, int context, uint64_t gpu_memory,
                        uint64_t free_memory);

/* One quantisation of a model. */
typedef struct {
    char label[48]; /* "UD-Q4_K_XL" */
    uint64_t bytes;
} catalog_offer;

/* Chooses the largest offer that leaves room for `context` tokens, or else the smallest. There must
 * be at least one. It never goes above the smallest nearly lossless offer, and takes an outdated or
 * unknown type only if there is nothing else. */
const catalog_offer *catalog_choose(const catalog_entry *entry, const catalog_offer *offers,
                                    size_t count, int context, uint64_t free_memory);
/* Whether it has 8 bits or more. */
bool catalog_is_nearly_lossless(const catalog_offer *offer);

/* Estimates which of the usual quantisations would be chosen, with sizes from the parameter
 * count. For safetensors those are the entry's preset and the smaller ones. */
catalog_offer catalog_estimate(const catalog_entry *entry, int context, uint64_t free_memory);

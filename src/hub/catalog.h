/* Well-known models by short names, and which of a model's files suits this machine. */
#pragma once

#include "base/buffer.h"
#include "engine/memory/budget.h"

/* Its sizes are as for a model. */
typedef struct {
    const char *repo; /* NULL if there is none */
    double parameters;
    uint64_t kv_bytes, state_bytes;
} catalog_drafter;

typedef struct {
    const char *alias, *repo;
    const char *quant;    /* for safetensors, the mix to apply; NULL: choose among GGUF files */
    double parameters;    /* of the text model */
    uint64_t kv_bytes;    /* for each token */
    uint64_t state_bytes; /* for each running request */
    int context;          /* the model's own */
    int useful_context;   /* what a choice of file leaves room for */
    catalog_drafter drafter;
} catalog_entry;

/* NULL past the last. */
const catalog_entry *catalog_at(size_t index);
/* Takes ALIAS[:QUANT], in any letter case. NULL if it is not that. */
const catalog_entry *catalog_find(const char *name);
const catalog_entry *catalog_find_repo(slice repo);
/* The repository that drafts for this one, or NULL. */
const char *catalog_drafter_of(const char *repo);
/* "qwen3.8-27b, nanbeige, ..." */
void catalog_write_aliases(buffer *out);

/* With the entry's drafter, if it has one. */
budget catalog_budget(const catalog_entry *entry, uint64_t weights);
catalog_entry catalog_without_drafter(const catalog_entry *entry);
/* The most context beside these weights. The drafter is counted if it leaves enough to run with,
 * and *drafted says so. */
int catalog_context(const catalog_entry *entry, uint64_t weights, uint64_t free_memory,
                    bool *drafted);

/* The memory in which to choose a file, of `free_memory` with `gpu_memory` of it in GPUs. */
uint64_t catalog_memory(const catalog_entry *entry, int context, uint64_t gpu_memory,
                        uint64_t free_memory);

/* One quantisation of a model. */
typedef struct {
    char label[48]; /* "UD-Q4_K_XL" */
    uint64_t bytes;
} catalog_offer;

/* Of one offer or more, the largest that leaves room for `context` tokens, or else the smallest.
 * It is never one above the smallest that is nearly lossless, and one of an outdated or unknown
 * type only if there is nothing else. */
const catalog_offer *catalog_choose(const catalog_entry *entry, const catalog_offer *offers,
                                    size_t count, int context, uint64_t free_memory);
/* Whether it has 8 bits or more. */
bool catalog_is_nearly_lossless(const catalog_offer *offer);

/* What would be chosen among the usual quantisations, sized from the parameter count. */
catalog_offer catalog_estimate(const catalog_entry *entry, uint64_t free_memory);

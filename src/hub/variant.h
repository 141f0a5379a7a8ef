/* Works out which models (variants) a repository offers, which of them a QUANT selects, and which
 * files each needs. */
#pragma once

#include "hub/cache.h"

#define HUB_CONFIG "config.json"
#define HUB_INDEX "model.safetensors.index.json"

/* The safetensors model, or one GGUF file with its further shards. Points into the listing. */
typedef struct {
    const hub_file *gguf; /* the first shard; NULL for safetensors */
    int shards;           /* 0 unless the name ends like -00001-of-00003.gguf */
    slice stem;           /* the path without that ending or ".gguf" */
    slice quant;          /* "Q4_K_M", "UD-Q4_K_XL"; empty if the name has none */
    slice label;  /* the QUANT that selects it: `quant` if that is unique, or else the path */
    bool drafter; /* its file is named like a block drafter's */
    bool known;   /* its name has a quantisation that Bough runs */
    int rank;     /* lower is a better default */
} hub_variant;

typedef struct {
    hub_variant *items; /* the best default first */
    size_t count;
} hub_variants;

/* The path to load, relative to the snapshot: the first GGUF file, or "" for the folder itself. */
static inline const char *hub_variant_name(const hub_variant *variant) {
    return variant->gguf ? variant->gguf->path : "";
}

/* Release out->items with free(). */
bool hub_variants_of(const hub_repo *repo, const hub_listing *listing, hub_variants *out,
                     bough_error *error);
/* Whether `quant` is a GGUF's label or its whole path, and not just a word of its name. */
bool hub_variant_is_called(const hub_variant *variant, const char *quant);
/* Returns the variant that `quant` selects, or the default for NULL. An error lists the available
 * ones. */
const hub_variant *hub_variant_choose(const hub_variants *variants, const char *quant,
                                      bough_error *error);
/* Appends the paths of the variant's files, the weights last. Safetensors shards are named by their
 * index file, so they are listed only once that is in the snapshot. On failure, `out` has the paths
 * found so far. */
bool hub_variant_files(const hub_repo *repo, const hub_listing *listing, const hub_variant *variant,
                       path_list *out, bough_error *error);
/* Appends the paths of the files that only image input needs: a GGUF's mmproj, or the preprocessor
 * settings. A variant counts as complete without them. */
bool hub_variant_tower_files(const hub_listing *listing, const hub_variant *variant, path_list *out,
                             bough_error *error);
/* Whether all the variant's files are in the cache. *bytes gets the size of what is there. */
bool hub_variant_is_cached(const hub_repo *repo, const hub_listing *listing,
                           const hub_variant *variant, uint64_t *bytes);
/* Whether a safetensors model has an index of shards rather than one model.safetensors. */
bool hub_is_sharded(const hub_listing *listing);

/* One cached commit and what it offers. */
typedef struct {
    hub_listing listing;
    hub_variants variants;
} hub_snapshot;

/* Calls `visit` on each of hub_cached_commits, in order, until it fails. */
typedef bool hub_visitor(void *context, const hub_repo *repo, const hub_snapshot *snapshot,
                         bough_error *error);
bool hub_each_snapshot(const hub_repo *repo, hub_visitor *visit, void *context, bough_error *error);

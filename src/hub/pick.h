/* Chooses the GGUF file or the preset for a model name that has no QUANT, by this machine's memory.
 * Each function reports its choice to the user. */
#pragma once

#include "hub/catalog.h"
#include "hub/hub.h"
#include "hub/variant.h"

/* Picks the preset for a safetensors model: the entry's own, which needs no report, or a smaller
 * one if memory is short. */
catalog_offer hub_pick_preset(const catalog_entry *entry, const hub_request *request);
/* Picks the best file that is complete in the cache. The label stays empty if there is none. */
bool hub_pick_cached(const catalog_entry *entry, const hub_repo *repo, const hub_request *request,
                     catalog_offer *out, bough_error *error);
/* Picks the best file in the newest revision. A file that is already downloaded, wholly or partly,
 * is preferred if it fits. Fails if even the smallest does not fit. */
bool hub_pick_offered(const catalog_entry *entry, const hub_repo *repo, const hub_snapshot *newest,
                      const hub_request *request, catalog_offer *out, bough_error *error);
/* Picks a file for a name that is a repository and not an alias. The default is the best-ranked
 * file, for which the label stays empty. If that would not fit and its download has not begun, this
 * picks the largest file that fits. */
bool hub_pick_smaller(const hub_repo *repo, const hub_snapshot *newest, const hub_request *request,
                      catalog_offer *out, bough_error *error);

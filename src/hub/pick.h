/* Which GGUF file a name without a QUANT means on this machine. Each tells the user its choice. */
#pragma once

#include "hub/catalog.h"
#include "hub/hub.h"
#include "hub/variant.h"

/* The best one that is complete in the cache. The label stays empty if there is none. */
bool hub_pick_cached(const catalog_entry *entry, const hub_repo *repo, const hub_request *request,
                     catalog_offer *out, bough_error *error);
/* The best one in the newest revision. One that was downloaded or begun before goes first, if it
 * fits. Fails if even the smallest does not fit. */
bool hub_pick_offered(const catalog_entry *entry, const hub_repo *repo, const hub_snapshot *newest,
                      const hub_request *request, catalog_offer *out, bough_error *error);
/* For a repository's own name: the best ranked file or, if that would not fit and has not been
 * begun, the largest one that fits. The label stays empty where the best ranked one stands. */
bool hub_pick_smaller(const hub_repo *repo, const hub_snapshot *newest, const hub_request *request,
                      catalog_offer *out, bough_error *error);

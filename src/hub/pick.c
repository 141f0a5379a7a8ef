#include "hub/pick.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/units.h"

#include <strings.h>

typedef enum { ANY, BEGUN, COMPLETE } progress_made;

typedef struct {
    progress_made least; /* how much of a variant must be downloaded for it to be added */
    bool only_known;     /* skip the quantisation types that have no rank */
    catalog_offer *items;
    size_t count, capacity;
} offer_list;

static const catalog_offer *find_offer(const offer_list *list, const char *label) {
    for (size_t i = 0; i < list->count; i++)
        if (strcasecmp(list->items[i].label, label) == 0) return &list->items[i];
    return NULL;
}

/* 0 if a shard is not listed. */
static uint64_t listed_bytes(const hub_repo *repo, const hub_listing *listing,
                             const hub_variant *variant) {
    path_list paths = {0};
    bough_error ignored;
    uint64_t bytes = 0;
    bool whole = hub_variant_files(repo, listing, variant, &paths, &ignored);
    for (size_t i = 0; whole && i < paths.count; i++) {
        const hub_file *entry = hub_listing_find(listing, paths.items[i]);
        whole = entry != NULL;
        if (whole) bytes += entry->size;
    }
    path_list_free(&paths);
    return whole ? bytes : 0;
}

/* Adds only files that a QUANT selects. If several files have the same QUANT, that is the one with
 * the shortest path. */
static bool add_offers(void *context, const hub_repo *repo, const hub_snapshot *snapshot,
                       bough_error *error) {
    offer_list *list = context;
    for (size_t i = 0; i < snapshot->variants.count; i++) {
        const hub_variant *item = &snapshot->variants.items[i];
        catalog_offer offer = {0};
        if (!item->gguf || (list->only_known && !item->known) ||
            !slice_equal(item->label, item->quant) || item->label.length >= sizeof offer.label)
            continue;
        uint64_t cached;
        bool complete = hub_variant_is_cached(repo, &snapshot->listing, item, &cached);
        if ((complete ? COMPLETE : cached ? BEGUN : ANY) < list->least) continue;
        memcpy(offer.label, item->label.data, item->label.length);
        offer.bytes = listed_bytes(repo, &snapshot->listing, item);
        if (!offer.bytes || find_offer(list, offer.label)) continue;
        if (!GROW(list->items, list->capacity, list->count + 1, error)) return false;
        list->items[list->count++] = offer;
    }
    return true;
}

static int wanted_context(const catalog_entry *entry, const hub_request *request) {
    int asked = request->limits.context;
    return asked ? MIN(asked, entry->context) : entry->useful_context;
}

static uint64_t memory_for(const catalog_entry *entry, const hub_request *request) {
    return catalog_memory(entry, wanted_context(entry, request), request->gpu_memory,
                          request->free_memory);
}

static catalog_offer choose(const catalog_entry *entry, const offer_list *list,
                            const hub_request *request) {
    return *catalog_choose(entry, list->items, list->count, wanted_context(entry, request),
                           memory_for(entry, request));
}

/* The drafter is optional, so only the model has to fit. */
static bool check_fit(const catalog_entry *entry, const catalog_offer *offer,
                      const hub_request *request, bough_error *error) {
    catalog_entry alone = catalog_without_drafter(entry);
    budget needs = catalog_budget(&alone, offer->bytes);
    return budget_check(&needs, &request->limits, request->free_memory, error);
}

static void announce(const catalog_entry *entry, const catalog_offer *offer, const char *reason,
                     const hub_request *request) {
    char line[512];
    snprintf(line, sizeof line, "%s: chose %s (%s), %s; %s:QUANT picks another", entry->alias,
             offer->label, size_in_words(offer->bytes).text, reason, entry->alias);
    if (request->say) request->say(line);
}

static void explain(const catalog_entry *entry, const catalog_offer *offer,
                    const hub_request *request) {
    int wanted = wanted_context(entry, request);
    bool drafted;
    uint64_t memory = memory_for(entry, request);
    int possible = catalog_context(entry, offer->bytes, memory, &drafted);
    const char *rank = possible < wanted                   ? "the smallest, which"
                       : catalog_is_nearly_lossless(offer) ? "which is nearly lossless and"
                                                           : "the largest that";
    char reason[160];
    snprintf(reason, sizeof reason, "%s leaves room for %d tokens of context%s in %s of %s", rank,
             MIN(possible, wanted), drafted ? " and the drafter" : "", size_in_words(memory).text,
             !request->gpu_memory            ? "free memory"
             : memory == request->gpu_memory ? "free GPU memory"
                                             : "GPU and host memory");
    announce(entry, offer, reason, request);
}

catalog_offer hub_pick_preset(const catalog_entry *entry, const hub_request *request) {
    int context = wanted_context(entry, request);
    uint64_t memory = memory_for(entry, request);
    catalog_offer offer = catalog_estimate(entry, context, memory);
    /* A pull quantises nothing, and a preset in the request overrides this one. */
    if (strcmp(offer.label, entry->quant) == 0 || request->pull || request->quant) return offer;
    char reason[200];
    snprintf(
        reason, sizeof reason,
        "which is less accurate than %s, because memory is short: that would leave no room for "
        "%d tokens of context in %s",
        entry->quant, context, size_in_words(memory).text);
    announce(entry, &offer, reason, request);
    return offer;
}

bool hub_pick_cached(const catalog_entry *entry, const hub_repo *repo, const hub_request *request,
                     catalog_offer *out, bough_error *error) {
    offer_list cached = {COMPLETE};
    *out = (catalog_offer){0};
    bool ok = hub_each_snapshot(repo, add_offers, &cached, error);
    if (ok && cached.count) {
        *out = choose(entry, &cached, request);
        announce(entry, out,
                 cached.count == 1 ? "which is in the cache"
                                   : "the best in the cache for the memory that is free",
                 request);
    }
    free(cached.items);
    return ok;
}

/* Prefers a file whose download has begun. Free memory varies from run to run, and that must not
 * start a second download. */
static bool pick_begun(const catalog_entry *entry, offer_list *begun, const offer_list *offered,
                       const hub_request *request, catalog_offer *out) {
    size_t kept = 0;
    bough_error ignored;
    for (size_t i = 0; i < begun->count; i++) {
        const catalog_offer *newest = find_offer(offered, begun->items[i].label);
        if (newest && check_fit(entry, newest, request, &ignored)) begun->items[kept++] = *newest;
    }
    begun->count = kept;
    if (!kept) return false;
    *out = choose(entry, begun, request);
    announce(entry, out, "as an earlier download did", request);
    return true;
}

static bool pick_afresh(const catalog_entry *entry, const offer_list *offered,
                        const hub_request *request, catalog_offer *out, bough_error *error) {
    if (!offered->count)
        return FAIL(error, BOUGH_NOT_FOUND, "the repository has no GGUF model to choose from");
    *out = choose(entry, offered, request);
    if (!check_fit(entry, out, request, error))
        return error->status == BOUGH_NO_MEMORY &&
               FAIL_IN(error, "nothing fits (bough pull %s:QUANT downloads one anyway); even as %s",
                       entry->alias, out->label);
    explain(entry, out, request);
    return true;
}

bool hub_pick_offered(const catalog_entry *entry, const hub_repo *repo, const hub_snapshot *newest,
                      const hub_request *request, catalog_offer *out, bough_error *error) {
    offer_list offered = {ANY}, begun = {BEGUN};
    bool ok = add_offers(&offered, repo, newest, error) &&
              hub_each_snapshot(repo, add_offers, &begun, error) &&
              (pick_begun(entry, &begun, &offered, request, out) ||
               pick_afresh(entry, &offered, request, out, error));
    free(offered.items);
    free(begun.items);
    return ok;
}

/* Until its header is read, a model outside the catalog is taken to have the KV cache of a dense
 * model of about 30B parameters. */
static catalog_entry sizes_for(const hub_repo *repo) {
    const catalog_entry *known = catalog_find_repo(slice_of(repo->id));
    catalog_entry entry =
        known ? catalog_without_drafter(known)
              : (catalog_entry){.kv_bytes = 128 << 10, .context = 8192, .useful_context = 8192};
    entry.alias = repo->id;
    return entry;
}

static bool leaves_room(const catalog_entry *entry, const catalog_offer *offer,
                        const hub_request *request) {
    budget needs = catalog_budget(entry, offer->bytes);
    return budget_context(&needs, request->free_memory) >= wanted_context(entry, request);
}

static void keep_smaller(offer_list *list, uint64_t bytes) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].bytes < bytes) list->items[kept++] = list->items[i];
    list->count = kept;
}

/* If nothing fits by this estimate, the best-ranked file is kept, and hub_preview decides from its
 * header. */
static void pick_below(const catalog_entry *entry, catalog_offer best, offer_list *offered,
                       offer_list *begun, const hub_request *request, catalog_offer *out) {
    if (find_offer(begun, best.label)) return;
    keep_smaller(offered, best.bytes);
    if (pick_begun(entry, begun, offered, request, out) || leaves_room(entry, &best, request))
        return;
    if (!offered->count) return;
    catalog_offer smaller = choose(entry, offered, request);
    if (!leaves_room(entry, &smaller, request)) return;
    *out = smaller;
    explain(entry, out, request);
}

bool hub_pick_smaller(const hub_repo *repo, const hub_snapshot *newest, const hub_request *request,
                      catalog_offer *out, bough_error *error) {
    *out = (catalog_offer){0};
    const catalog_entry entry = sizes_for(repo);
    hub_request anywhere = *request; /* the file may be spread over the GPUs and the host */
    anywhere.gpu_memory = 0;
    offer_list offered = {.least = ANY, .only_known = true}, begun = {.least = BEGUN};
    bool ok = add_offers(&offered, repo, newest, error) &&
              hub_each_snapshot(repo, add_offers, &begun, error);
    if (ok && offered.count && slice_is(newest->variants.items[0].label, offered.items[0].label))
        pick_below(&entry, offered.items[0], &offered, &begun, &anywhere, out);
    free(offered.items);
    free(begun.items);
    return ok;
}

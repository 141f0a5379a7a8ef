#include "hub/variant.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/formats/mmproj.h"
#include "checkpoint/tensors/quant_preset.h"
#include "models/registry.h"

#include <ctype.h>
#include <strings.h>

#define WEIGHTS "model.safetensors"

/* The quantisations that Bough runs, best default first: those of 4 bits and more by their
 * trade-off of size and quality, and then the smaller ones by quality. */
/* clang-format off */
static const char *const PREFERRED[] = {
    "Q4_K_M", "Q4_K_XL", "Q4_K", "Q4_K_S", "Q5_K_M", "Q5_K_XL", "Q5_K", "Q5_K_S",
    "IQ4_XS", "IQ4_NL", "Q4_0", "Q6_K", "Q8_0", "Q8_K", "Q5_0", "Q5_1", "Q4_1",
    "BF16", "F16", "FP16", "F32", "FP32",
    "Q3_K_XL", "Q3_K_L", "Q3_K_M", "Q3_K", "IQ3_M", "IQ3_S", "Q3_K_S", "IQ3_XS", "IQ3_XXS",
    "Q2_K_XL", "Q2_K", "IQ2_M", "Q2_K_S", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"};
/* clang-format on */

static bool same_letters(slice a, slice b) {
    return a.length == b.length && strncasecmp(a.data, b.data, a.length) == 0;
}

static bool begins_word(slice text, size_t at) {
    return at == 0 || !isalnum((uint8_t)text.data[at - 1]);
}

/* An underscore may precede a word, but does not end one: Q4_K is not a word of Q4_K_M. */
static size_t word_end(slice text, size_t at) {
    while (at < text.length && (isalnum((uint8_t)text.data[at]) || text.data[at] == '_')) at++;
    return at;
}

static bool has_word(slice text, slice word) {
    for (size_t at = 0, end = word.length; end <= text.length; at++, end++)
        if (begins_word(text, at) && word_end(text, end) == end &&
            same_letters((slice){text.data + at, word.length}, word))
            return true;
    return false;
}

static bool names_a_type(const char *word) {
    static const char *const starts[] = {"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        size_t length = strlen(starts[i]);
        if (strncasecmp(word, starts[i], length) == 0 && isdigit((uint8_t)word[length]))
            return true;
    }
    return false;
}

/* Finds the last word that names a weight type, including the "UD-" prefix of Unsloth's dynamic
 * quantisations. */
static slice find_quant(slice stem) {
    slice found = {stem.data, 0};
    for (size_t at = 0; at < stem.length; at++) {
        if (!begins_word(stem, at) || !names_a_type(stem.data + at)) continue;
        bool marked =
            at >= 3 && begins_word(stem, at - 3) && strncasecmp(stem.data + at - 3, "UD-", 3) == 0;
        size_t start = marked ? at - 3 : at;
        at = word_end(stem, at);
        found = (slice){stem.data + start, at - start};
    }
    return found;
}

static int place_in_preferred(slice quant) {
    int place = 0;
    while (place < (int)COUNT_OF(PREFERRED) && !same_letters(quant, slice_of(PREFERRED[place])))
        place++;
    return place;
}

/* Unsloth's UD-Q4_K_M ranks as Q4_K_M. Publishers also add endings of their own to the K types, as
 * in Q6_K_L or Q8_K_XL, and one that is not listed ranks as the plain type. */
static int rank_of(slice quant) {
    enum { MARK = sizeof "UD-" - 1, K_TYPE = sizeof "Q4_K" - 1 };
    if (quant.length > MARK && same_letters((slice){quant.data, MARK}, slice_of("UD-")))
        quant = (slice){quant.data + MARK, quant.length - MARK};
    int rank = place_in_preferred(quant);
    bool has_ending = quant.length > K_TYPE && strncasecmp(quant.data + 2, "_K_", 3) == 0;
    if (rank < (int)COUNT_OF(PREFERRED) || !has_ending) return rank;
    return place_in_preferred((slice){quant.data, K_TYPE});
}

static int five_digits(const char *text) {
    return strspn(text, "0123456789") == 5 ? (int)strtol(text, NULL, 10) : 0;
}

/* Cuts "-00001-of-00003" from the stem. False for a shard that is not the first. */
static bool read_shards(hub_variant *out) {
    enum { ENDING = sizeof "-00001-of-00003" - 1 };
    if (out->stem.length < ENDING) return true;
    const char *ending = out->stem.data + out->stem.length - ENDING;
    int shard = five_digits(ending + 1), shards = five_digits(ending + 10);
    if (*ending != '-' || strncmp(ending + 6, "-of-", 4) != 0 || !shard || !shards) return true;
    out->stem.length -= ENDING;
    out->shards = shards;
    return shard == 1;
}

/* Names are printed on a terminal, which also treats U+0080 to U+009F as control characters. */
static bool is_printable(const char *name) {
    for (const uint8_t *c = (const uint8_t *)name; *c; c++)
        if (*c < ' ' || *c == 0x7F || (*c == 0xC2 && c[1] < 0xA0)) return false;
    return true;
}

static bool is_named(const hub_variant *variant, const char *start) {
    return slice_starts_with(slice_of(path_last_part(variant->gguf->path)), start);
}

/* Whether a GGUF file is not a model, but a vision projector, a separate draft head or an
 * importance matrix. */
static bool is_companion(const hub_variant *variant) {
    const char *name = path_last_part(variant->gguf->path);
    return is_named(variant, "mtp-") || is_named(variant, "eagle3-") ||
           strcasestr(name, "mmproj") || (!variant->quant.length && strcasestr(name, "imatrix"));
}

static bool read_gguf_name(const hub_file *entry, hub_variant *out) {
    const char *extension = strrchr(entry->path, '.');
    if (!extension || strcasecmp(extension, ".gguf") != 0 || !is_printable(entry->path))
        return false;
    *out = (hub_variant){.gguf = entry, .stem = {entry->path, (size_t)(extension - entry->path)}};
    if (!read_shards(out)) return false;
    out->quant = find_quant(out->stem);
    out->rank = rank_of(out->quant);
    out->known = out->rank < (int)COUNT_OF(PREFERRED);
    out->drafter = is_named(out, "dflash-") || is_named(out, "dspark-");
    if (out->drafter) out->rank += (int)COUNT_OF(PREFERRED) + 1;
    return !is_companion(out);
}

/* Sorts files of one type next to each other, the one with the shortest path first. */
static int by_preference(const void *left, const void *right) {
    const hub_variant *a = left, *b = right;
    if (a->rank != b->rank) return a->rank - b->rank;
    int order = strncasecmp(a->quant.data, b->quant.data, MIN(a->quant.length, b->quant.length));
    if (!order) order = (int)a->quant.length - (int)b->quant.length;
    if (!order) order = (int)strlen(a->gguf->path) - (int)strlen(b->gguf->path);
    return order ? order : strcmp(a->gguf->path, b->gguf->path);
}

bool hub_is_sharded(const hub_listing *listing) { return !hub_listing_find(listing, WEIGHTS); }

static bool is_file_called(const hub_variant *variant, const char *name) {
    return variant->gguf && name && strcasecmp(variant->gguf->path, name) == 0;
}

static void narrow_to_scope(const hub_repo *repo, hub_variants *all) {
    if (repo->scope == HUB_BOTH || !all->count) return;
    bool drafters = repo->scope == HUB_DRAFTERS && all->items[all->count - 1].drafter;
    size_t kept = 0;
    for (const hub_variant *item = all->items; item < all->items + all->count; item++)
        if (item->drafter == drafters || is_file_called(item, repo->quant))
            all->items[kept++] = *item;
    all->count = kept;
}

bool hub_variants_of(const hub_repo *repo, const hub_listing *listing, hub_variants *out,
                     bough_error *error) {
    *out = (hub_variants){NEW_ARRAY(hub_variant, listing->count, error)};
    if (!out->items) return false;
    if (hub_listing_find(listing, HUB_CONFIG) &&
        (hub_listing_find(listing, WEIGHTS) || hub_listing_find(listing, HUB_INDEX)))
        out->items[out->count++] = (hub_variant){.quant = {""}, .label = {""}, .rank = -1};
    hub_variant next;
    for (size_t i = 0; i < listing->count; i++)
        if (read_gguf_name(&listing->files[i], &next)) out->items[out->count++] = next;
    qsort(out->items, out->count, sizeof next, by_preference);
    for (size_t i = 0; i < out->count; i++) {
        hub_variant *item = &out->items[i];
        bool taken = item->drafter || (i > 0 && same_letters(item->quant, item[-1].quant));
        if (item->gguf)
            item->label = item->quant.length && !taken ? item->quant : slice_of(item->gguf->path);
    }
    narrow_to_scope(repo, out);
    return true;
}

static void explain_choice(const hub_variants *variants, const char *fault, const char *quant,
                           bough_error *error) {
    enum { ROOM = 700 };
    buffer offer = {0};
    size_t i = variants->items[0].gguf ? 0 : 1;
    for (; i < variants->count && offer.length < ROOM; i++) {
        slice label = variants->items[i].label;
        buffer_format(&offer, "%s%.*s", offer.length ? ", " : "", (int)label.length, label.data);
    }
    error_set(error, BOUGH_NOT_FOUND, "%s matches '%.100s'; on offer: %s%s", fault, quant,
              buffer_view(&offer).data, i < variants->count ? " and more" : "");
    buffer_free(&offer);
}

bool hub_variant_is_called(const hub_variant *variant, const char *quant) {
    return variant->gguf &&
           (same_letters(variant->label, slice_of(quant)) || is_file_called(variant, quant));
}

const hub_variant *hub_variant_choose(const hub_variants *variants, const char *quant,
                                      bough_error *error) {
    if (!variants->count) {
        error_set(error, BOUGH_UNSUPPORTED,
                  "the repository has no GGUF model, nor a " HUB_CONFIG " with " WEIGHTS
                  " or its index");
        return NULL;
    }
    const hub_variant *first = variants->items, *match = NULL;
    if (!quant) return first;
    size_t matches = 0;
    for (const hub_variant *item = first; item < first + variants->count; item++) {
        if (!item->gguf) continue;
        if (hub_variant_is_called(item, quant)) return item;
        if (!has_word(slice_of(item->gguf->path), slice_of(quant))) continue;
        match = item;
        matches++;
    }
    if (matches == 1) return match;
    if (!matches && !first->gguf) {
        if (quant_preset_find(quant, error)) return first;
        if (variants->count == 1) return NULL;
    }
    explain_choice(variants, matches ? "more than one file" : "no file", quant, error);
    return NULL;
}

static bool add_gguf_files(const hub_variant *variant, path_list *out, bough_error *error) {
    char path[PATH_BYTES];
    bool ok = path_list_add(out, variant->gguf->path, error);
    for (int shard = 2; ok && shard <= variant->shards; shard++)
        ok = path_format(path, error, "%.*s-%05d-of-%05d%s", (int)variant->stem.length,
                         variant->stem.data, shard, variant->shards,
                         strrchr(variant->gguf->path, '.')) &&
             path_list_add(out, path, error);
    return ok;
}

static bool add_indexed_shards(const hub_repo *repo, const hub_listing *listing, path_list *out,
                               bough_error *error) {
    char path[PATH_BYTES];
    json *index = NULL;
    bool *seen = NEW_ARRAY(bool, listing->count, error);
    bool ok = seen && hub_snapshot_path(path, repo, listing, HUB_INDEX, error) &&
              json_load(path, &index, error);
    size_t before = out->count;
    for (json_member m = {0}; ok && json_next(json_get(index, "weight_map"), &m);) {
        const char *name = json_string(m.value).data;
        const hub_file *shard = hub_listing_find(listing, name);
        if (!is_printable(name))
            ok = FAIL(error, BOUGH_INVALID, HUB_INDEX " names a file with control characters");
        else if (!shard)
            ok = FAIL(error, BOUGH_INVALID, HUB_INDEX " names '%.200s', which is missing", name);
        else if (!seen[shard - listing->files])
            ok = seen[shard - listing->files] = path_list_add(out, name, error);
    }
    json_free(index);
    free(seen);
    return ok && (out->count > before || FAIL(error, BOUGH_INVALID, HUB_INDEX " names no weights"));
}

static bool is_optional_file(const char *path) {
    static const char *const names[] = {"generation_config.json", "special_tokens_map.json",
                                        "chat_template.jinja",
                                        "additional_chat_templates/tool_use.jinja"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(path, names[i]) == 0) return true;
    return false;
}

/* All zero until the config has been fetched. */
static model_config config_of(const hub_repo *repo, const hub_listing *listing) {
    char path[PATH_BYTES];
    model_config config = {0};
    bough_error ignored;
    if (hub_snapshot_path(path, repo, listing, HUB_CONFIG, &ignored))
        checkpoint_check_config(&FAMILIES, path, &config, &ignored);
    return config;
}

/* Without these files an embedding model would run, but might pool wrongly. So they are required
 * unless a complete listing shows that they do not exist. */
static bool add_pooling_files(const hub_listing *listing, path_list *out, bough_error *error) {
    static const char *const usual[] = {"modules.json", "sentence_bert_config.json",
                                        "1_Pooling/config.json"};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(usual); i++)
        if (!listing->whole || hub_listing_find(listing, usual[i]))
            ok = path_list_add(out, usual[i], error);
    return ok;
}

static bool add_text_files(const hub_listing *listing, path_list *out, bough_error *error) {
    bool ok = path_list_add(out, "tokenizer.json", error);
    /* Nearly every model has this file, so it is required unless a complete listing lacks it. */
    if (ok && (!listing->whole || hub_listing_find(listing, "tokenizer_config.json")))
        ok = path_list_add(out, "tokenizer_config.json", error);
    for (size_t i = 0; ok && i < listing->count; i++)
        if (is_optional_file(listing->files[i].path))
            ok = path_list_add(out, listing->files[i].path, error);
    return ok;
}

bool hub_variant_files(const hub_repo *repo, const hub_listing *listing, const hub_variant *variant,
                       path_list *out, bough_error *error) {
    if (variant->gguf) return add_gguf_files(variant, out, error);
    const model_config config = config_of(repo, listing);
    bool ok = path_list_add(out, HUB_CONFIG, error) &&
              (config.draft.kind == NETWORK_BLOCK || add_text_files(listing, out, error)) &&
              (!config.embedding.pooling || add_pooling_files(listing, out, error));
    if (!hub_is_sharded(listing)) return ok && path_list_add(out, WEIGHTS, error);
    return ok && path_list_add(out, HUB_INDEX, error) &&
           add_indexed_shards(repo, listing, out, error);
}

/* The listing is sorted, so on a tie this picks the same mmproj file that the loader will. */
static bool add_mmproj(const hub_listing *listing, const char *model, path_list *out,
                       bough_error *error) {
    const char *chosen = NULL;
    int best = 0;
    for (const hub_file *entry = listing->files; entry < listing->files + listing->count; entry++) {
        int merit = is_printable(entry->path) ? mmproj_merit(entry->path, model) : 0;
        if (merit > best) chosen = entry->path;
        best = MAX(best, merit);
    }
    return !chosen || path_list_add(out, chosen, error);
}

bool hub_variant_tower_files(const hub_listing *listing, const hub_variant *variant, path_list *out,
                             bough_error *error) {
    static const char *const names[] = {"preprocessor_config.json", "processor_config.json"};
    if (variant->gguf) return add_mmproj(listing, variant->gguf->path, out, error);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (hub_listing_find(listing, names[i]) && !path_list_add(out, names[i], error))
            return false;
    return true;
}

bool hub_variant_is_cached(const hub_repo *repo, const hub_listing *listing,
                           const hub_variant *variant, uint64_t *bytes) {
    path_list paths = {0};
    bough_error ignored;
    bool complete = hub_variant_files(repo, listing, variant, &paths, &ignored);
    *bytes = 0;
    for (size_t i = 0; i < paths.count; i++) {
        const hub_file *entry = hub_listing_find(listing, paths.items[i]);
        bool present = entry && hub_has_file(repo, listing, entry);
        if (entry) *bytes += present ? entry->size : hub_partial_bytes(repo, entry);
        complete = complete && present;
    }
    path_list_free(&paths);
    return complete;
}

bool hub_each_snapshot(const hub_repo *repo, hub_visitor *visit, void *context,
                       bough_error *error) {
    path_list commits = {0};
    bool ok = hub_cached_commits(repo, &commits, error);
    for (size_t i = 0; ok && i < commits.count; i++) {
        hub_snapshot snapshot = {0};
        ok = hub_cached_listing(repo, commits.items[i], &snapshot.listing, error) &&
             hub_variants_of(repo, &snapshot.listing, &snapshot.variants, error) &&
             visit(context, repo, &snapshot, error);
        free(snapshot.variants.items);
        hub_listing_free(&snapshot.listing);
    }
    path_list_free(&commits);
    return ok;
}

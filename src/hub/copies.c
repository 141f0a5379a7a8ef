#include "hub/copies.h"

#include "checkpoint/tensors/quant_preset.h"
#include "hub/settings.h"
#include "hub/variant.h"

bool hub_list_copies(quant_cache_entries *out, bough_error *error) {
    char folder[PATH_BYTES];
    bough_error nowhere; /* with no home folder there are none */
    *out = (quant_cache_entries){0};
    return !hub_quant_cache_folder(folder, &nowhere) || quant_cache_list(folder, out, error);
}

typedef bool source_test(const char *source, const char *path);

/* `quant` is the name of the only quantisation preset to remove, or NULL for all. */
static bool remove_matching(source_test *matches, const char *path, const char *quant,
                            size_t *count, uint64_t *freed, bough_error *error) {
    quant_cache_entries copies;
    bool ok = hub_list_copies(&copies, error);
    for (size_t i = 0; ok && i < copies.count; i++) {
        const quant_cache_header *header = &copies.items[i].header;
        if ((quant && strcmp(header->quant_preset, quant) != 0) || !matches(header->source, path))
            continue;
        ok = quant_cache_remove(&copies.items[i], freed, error);
        *count += ok;
    }
    quant_cache_entries_free(&copies);
    return ok;
}

static bool is_at(const char *source, const char *path) {
    char spelled[PATH_BYTES];
    bough_error ignored;
    return strcmp(source, path) == 0 ||
           (quant_cache_source(spelled, path, &ignored) && strcmp(source, spelled) == 0);
}

bool hub_remove_copies_of(const char *path, size_t *count, uint64_t *freed, bough_error *error) {
    return remove_matching(is_at, path, NULL, count, freed, error);
}

static bool is_below(const char *source, const char *folder) {
    return slice_starts_with(slice_of(source), folder) && source[strlen(folder)] == '/';
}

static bool is_snapshot_below(const char *source, const char *folder) {
    return is_below(source, folder) &&
           hub_is_hex(slice_of(path_last_part(source)), HUB_SHA1_DIGITS);
}

bool hub_remove_preset(const char *folder, const char *quant, size_t *count, uint64_t *freed,
                       bough_error *error) {
    bough_error unknown; /* a drafter's preset has a name that --quant does not accept */
    const quant_preset *known = quant_preset_find(quant, &unknown);
    return remove_matching(is_snapshot_below, folder, known ? quant_preset_name(known) : quant,
                           count, freed, error);
}

static bool is_orphan_below(const char *source, const char *folder) {
    char config[PATH_BYTES];
    bough_error ignored;
    return is_below(source, folder) && !path_is_file(source) &&
           path_format(config, &ignored, "%s/" HUB_CONFIG, source) && !path_is_file(config);
}

bool hub_remove_orphans(const char *folder, size_t *count, uint64_t *freed, bough_error *error) {
    return remove_matching(is_orphan_below, folder, NULL, count, freed, error);
}

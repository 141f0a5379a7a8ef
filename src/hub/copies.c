#include "hub/copies.h"

#include "hub/settings.h"
#include "hub/variant.h"

bool hub_list_copies(shelf_entries *out, bough_error *error) {
    char folder[PATH_BYTES];
    bough_error nowhere; /* with no home folder there are none */
    *out = (shelf_entries){0};
    return !hub_prepared_folder(folder, &nowhere) || shelf_list(folder, out, error);
}

typedef bool source_test(const char *source, const char *path);

static bool remove_matching(source_test *matches, const char *path, size_t *count, uint64_t *freed,
                            bough_error *error) {
    shelf_entries copies;
    bool ok = hub_list_copies(&copies, error);
    for (size_t i = 0; ok && i < copies.count; i++) {
        if (!matches(copies.items[i].header.source, path)) continue;
        ok = shelf_remove(&copies.items[i], freed, error);
        *count += ok;
    }
    shelf_entries_free(&copies);
    return ok;
}

static bool is_at(const char *source, const char *path) {
    char spelled[PATH_BYTES];
    bough_error ignored;
    return strcmp(source, path) == 0 ||
           (shelf_source(spelled, path, &ignored) && strcmp(source, spelled) == 0);
}

bool hub_remove_copies_of(const char *path, size_t *count, uint64_t *freed, bough_error *error) {
    return remove_matching(is_at, path, count, freed, error);
}

static bool is_orphan_below(const char *source, const char *folder) {
    char config[PATH_BYTES];
    bough_error ignored;
    return slice_starts_with(slice_of(source), folder) && source[strlen(folder)] == '/' &&
           !path_is_file(source) && path_format(config, &ignored, "%s/" HUB_CONFIG, source) &&
           !path_is_file(config);
}

bool hub_remove_orphans(const char *folder, size_t *count, uint64_t *freed, bough_error *error) {
    return remove_matching(is_orphan_below, folder, count, freed, error);
}

/* Finds the models in the Hugging Face cache, for `bough list`. */
#include "hub/hub.h"

#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/quant_cache/folder.h"
#include "hub/settings.h"
#include "hub/variant.h"
#include "models/registry.h"

#include <strings.h>

static void free_entry(const hub_entry *entry) {
    free(entry->name);
    free(entry->path);
}

void hub_entries_free(hub_entries *entries) {
    for (size_t i = 0; i < entries->count; i++) free_entry(&entries->items[i]);
    free(entries->items);
    *entries = (hub_entries){0};
}

/* The cache is shared with other programs, whose models Bough may not run. */
static bool is_runnable(const hub_repo *repo, const hub_listing *listing) {
    char config[PATH_BYTES];
    bough_error ignored;
    return hub_snapshot_path(config, repo, listing, HUB_CONFIG, &ignored) &&
           checkpoint_check_config(&FAMILIES, config, NULL, &ignored);
}

/* Takes ownership of the entry. If a name has several revisions, the first complete one is listed,
 * since that is the one that runs. */
static bool add_entry(hub_entries *out, hub_entry entry, bough_error *error) {
    size_t at = 0;
    while (at < out->count && strcmp(out->items[at].name, entry.name) != 0) at++;
    if (at == out->count && GROW(out->items, out->capacity, at + 1, error)) {
        out->items[out->count++] = entry;
        return true;
    }
    bool replaces = at < out->count && entry.complete && !out->items[at].complete;
    free_entry(replaces ? &out->items[at] : &entry);
    if (replaces) out->items[at] = entry;
    return at < out->count;
}

static char *source_of(const hub_repo *repo, const hub_listing *listing, const hub_variant *variant,
                       bough_error *error) {
    char path[PATH_BYTES], source[PATH_BYTES];
    bool found = hub_snapshot_path(path, repo, listing, hub_variant_name(variant), error) &&
                 quant_cache_source(source, path, error);
    return memory_text(source, found ? strlen(source) : 0, error);
}

static bool add_snapshot(void *context, const hub_repo *repo, const hub_snapshot *snapshot,
                         bough_error *error) {
    for (size_t i = 0; i < snapshot->variants.count; i++) {
        const hub_variant *item = &snapshot->variants.items[i];
        hub_entry entry = {0};
        entry.complete = hub_variant_is_cached(repo, &snapshot->listing, item, &entry.bytes);
        if (!entry.bytes || (!item->gguf && !is_runnable(repo, &snapshot->listing))) continue;
        entry.name = memory_format(error, "%s%s%.*s", repo->id, item->gguf ? ":" : "",
                                   (int)item->label.length, item->label.data);
        entry.path = source_of(repo, &snapshot->listing, item, error);
        if (!entry.name || !entry.path) {
            free_entry(&entry);
            return false;
        }
        if (!add_entry(context, entry, error)) return false;
    }
    return true;
}

/* Adds the models of a folder named models--OWNER--REPO, and skips any other folder. */
static bool add_folder(hub_entries *out, const char *folder, bough_error *error) {
    if (!slice_starts_with(slice_of(folder), HUB_FOLDER_PREFIX)) return true;
    const char *owner = folder + strlen(HUB_FOLDER_PREFIX), *gap = strstr(owner, "--");
    if (!gap || strchr(folder, ':')) return true;
    char name[PATH_BYTES];
    hub_repo repo;
    /* The QUANT is added so that even a repository called "x.gguf" is not taken for a file. */
    if (!path_format(name, error, "%.*s/%s:any", (int)(gap - owner), owner, gap + 2)) return false;
    if (!hub_is_repo_name(name)) return true;
    if (!hub_repo_locate(&repo, name, error)) return false;
    repo.scope = HUB_BOTH;
    /* In a shared cache, a folder that this user cannot read is skipped. */
    return hub_each_snapshot(&repo, add_snapshot, out, error) || error->status == BOUGH_IO;
}

static int by_name(const void *a, const void *b) {
    return strcasecmp(((const hub_entry *)a)->name, ((const hub_entry *)b)->name);
}

bool hub_list(hub_entries *out, bough_error *error) {
    *out = (hub_entries){0};
    char cache[PATH_BYTES];
    path_list folders = {0};
    bool ok = hub_cache_folder(cache, error) && folder_names(cache, &folders, error);
    for (size_t i = 0; ok && i < folders.count; i++) ok = add_folder(out, folders.items[i], error);
    path_list_free(&folders);
    if (!ok) hub_entries_free(out);
    if (out->count) qsort(out->items, out->count, sizeof *out->items, by_name);
    return ok;
}

/* Removes downloads and their quantised copies, for `bough rm`. */
#include "hub/hub.h"

#include "base/file.h"
#include "base/memory.h"
#include "hub/catalog.h"
#include "hub/copies.h"
#include "hub/name.h"
#include "hub/variant.h"

#include <sys/stat.h>
#include <unistd.h>

enum { MAX_MANIFEST_BYTES = 16 << 20 };

/* The files to remove. Nothing is removed until the list is complete. */
typedef struct {
    char gguf[PATH_BYTES]; /* the model's path in the repository; empty until one is found */
    bool exact;      /* the QUANT is that model's label or path, not just a word of its name */
    path_list links; /* under snapshots/ */
    path_list blobs; /* under blobs/; a blob that another link needs is kept */
} removal;

/* False if `path` is not a link. */
static bool read_link(const char *path, char target[PATH_BYTES]) {
    ssize_t length = readlink(path, target, PATH_BYTES - 1);
    if (length >= 0) target[length] = '\0';
    return length >= 0;
}

static bool is_same_file(const struct stat *known, const char *path) {
    struct stat other;
    return stat(path, &other) == 0 && other.st_dev == known->st_dev &&
           other.st_ino == known->st_ino;
}

/* Whether any link in the manifest still points to the shared file. If that cannot be determined,
 * the answer is true. */
static bool is_still_shared(const hub_repo *repo, const char *shared, const char *manifest) {
    char path[PATH_BYTES], *rest;
    struct stat status;
    buffer text = {0};
    bough_error ignored;
    bool used = stat(shared, &status) != 0 ||
                !file_read_all(manifest, MAX_MANIFEST_BYTES, &text, &ignored) || !text.length;
    for (char *line = used ? NULL : strtok_r(text.data, "\n", &rest); line && !used;
         line = strtok_r(NULL, "\n", &rest))
        used =
            !path_format(path, &ignored, "%s/%s", repo->cache, line) || is_same_file(&status, path);
    buffer_free(&text);
    return used;
}

/* huggingface_hub may store a blob once for all repositories, at CACHE/blobs/XX/HASH, and list the
 * links to it in HASH.refs. Such a blob is removed with its last link. */
static bool release_shared(const hub_repo *repo, const char *hash, uint64_t *freed,
                           bough_error *error) {
    char shared[PATH_BYTES], manifest[PATH_BYTES], lock_path[PATH_BYTES];
    if (!hub_is_hex(slice_of(hash), HUB_SHA256_DIGITS)) return true;
    if (!path_format(shared, error, "%s/blobs/%.2s/%s", repo->cache, hash, hash) ||
        !path_format(manifest, error, "%s.refs", shared) ||
        !path_format(lock_path, error, "%s.lock", shared))
        return false;
    if (!path_is_file(shared)) return true;
    int lock = hub_lock_file(lock_path, error);
    if (lock < 0) return error->status == BOUGH_BUSY; /* another process is adding a link to it */
    uint64_t uncounted = 0;
    bool ok = is_still_shared(repo, shared, manifest) ||
              (folder_remove(shared, freed, error) && folder_remove(manifest, &uncounted, error));
    close(lock);
    return ok;
}

static bool remove_blob(const hub_repo *repo, const char *name, uint64_t *freed,
                        bough_error *error) {
    char path[PATH_BYTES], target[PATH_BYTES];
    if (!path_format(path, error, "%s/blobs/%s", repo->folder, name)) return false;
    bool is_link = read_link(path, target);
    return folder_remove(path, freed, error) &&
           (!is_link || release_shared(repo, path_last_part(target), freed, error));
}

/* A partial file's name is its blob's hash, then a dot and a suffix. */
static slice hash_of(const char *name) { return (slice){name, strcspn(name, ".")}; }

static bool has_hash(const path_list *hashes, const char *name) {
    for (size_t i = 0; i < hashes->count; i++)
        if (slice_is(hash_of(name), hashes->items[i])) return true;
    return false;
}

/* Lists the files in blobs/, partial ones too, that have one of these hashes, or all of them if
 * `hashes` is NULL. Fails if one of them is being written. */
static bool find_blobs(const hub_repo *repo, const path_list *hashes, path_list *out,
                       bough_error *error) {
    char folder[PATH_BYTES];
    path_list names = {0};
    bool ok =
        path_format(folder, error, "%s/blobs", repo->folder) && folder_names(folder, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = names.items[i];
        if (hashes && !has_hash(hashes, name)) continue;
        ok = path_list_add(out, name, error);
        if (!ok || !slice_ends_with(slice_of(name), HUB_PARTIAL_SUFFIX)) continue;
        int lock = hub_lock_blob(repo, hash_of(name), error);
        ok = lock >= 0;
        if (ok) close(lock);
    }
    path_list_free(&names);
    return ok;
}

static bool remove_repo(const hub_repo *repo, uint64_t *freed, bough_error *error) {
    path_list blobs = {0};
    bool ok = find_blobs(repo, NULL, &blobs, error);
    for (size_t i = 0; ok && i < blobs.count; i++)
        ok = remove_blob(repo, blobs.items[i], freed, error);
    path_list_free(&blobs);
    return ok && folder_remove(repo->folder, freed, error);
}

static bool plan_file(removal *doomed, const hub_repo *repo, const hub_listing *listing,
                      const hub_file *entry, bough_error *error) {
    char path[PATH_BYTES], target[PATH_BYTES];
    if (!hub_snapshot_path(path, repo, listing, entry->path, error)) return false;
    const char *hash = read_link(path, target) ? path_last_part(target) : hub_blob_name(entry);
    return path_list_add(&doomed->links, path, error) &&
           (!*hash || path_list_add(&doomed->blobs, hash, error));
}

/* A vision tower's files are removed with the last model that uses them. */
static bool add_unshared_towers(const hub_repo *repo, const hub_snapshot *snapshot,
                                const hub_variant *chosen, path_list *out, bough_error *error) {
    const hub_variants *all = &snapshot->variants;
    path_list own = {0}, used = {0};
    bool ok = hub_variant_tower_files(&snapshot->listing, chosen, &own, error);
    for (const hub_variant *other = all->items; ok && other < all->items + all->count; other++) {
        uint64_t bytes;
        hub_variant_is_cached(repo, &snapshot->listing, other, &bytes);
        ok = other == chosen || other->drafter || !bytes ||
             hub_variant_tower_files(&snapshot->listing, other, &used, error);
    }
    for (size_t i = 0; ok && i < own.count; i++)
        ok = path_list_has(&used, own.items[i]) || path_list_add(out, own.items[i], error);
    path_list_free(&own);
    path_list_free(&used);
    return ok;
}

/* In a revision that lacks Q4_K_M, that QUANT may match UD-Q4_K_M. So the QUANT is first resolved
 * to one file's path, and only that file is removed, from every revision. */
static bool find_gguf(void *context, const hub_repo *repo, const hub_snapshot *snapshot,
                      bough_error *error) {
    removal *doomed = context;
    const hub_variant *chosen = hub_variant_choose(&snapshot->variants, repo->quant, error);
    uint64_t bytes = 0;
    if (chosen && chosen->gguf) hub_variant_is_cached(repo, &snapshot->listing, chosen, &bytes);
    if (!bytes) return true;
    bool exact = hub_variant_is_called(chosen, repo->quant);
    if (*doomed->gguf && (doomed->exact || !exact)) return true;
    doomed->exact = exact;
    return path_format(doomed->gguf, error, "%s", chosen->gguf->path);
}

static bool plan_snapshot(void *context, const hub_repo *repo, const hub_snapshot *snapshot,
                          bough_error *error) {
    const removal *doomed = context;
    const hub_listing *listing = &snapshot->listing;
    const hub_variant *chosen = snapshot->variants.items, *end = chosen + snapshot->variants.count;
    while (chosen < end && strcmp(hub_variant_name(chosen), doomed->gguf) != 0) chosen++;
    uint64_t bytes = 0;
    if (chosen < end) hub_variant_is_cached(repo, listing, chosen, &bytes);
    if (!bytes) return true;
    path_list paths = {0};
    bool ok = hub_variant_files(repo, listing, chosen, &paths, error) &&
              add_unshared_towers(repo, snapshot, chosen, &paths, error);
    for (size_t i = 0; ok && i < paths.count; i++) {
        const hub_file *entry = hub_listing_find(listing, paths.items[i]);
        ok = !entry || plan_file(context, repo, listing, entry, error);
    }
    path_list_free(&paths);
    return ok;
}

/* Lists the blobs that any snapshot links to. *files gets the number of files in all snapshots. */
static bool find_linked(const hub_repo *repo, path_list *out, size_t *files, bough_error *error) {
    char path[PATH_BYTES], target[PATH_BYTES];
    path_list names = {0};
    bool ok =
        path_format(path, error, "%s/snapshots", repo->folder) && folder_files(path, &names, error);
    for (size_t i = 0; ok && i < names.count; i++)
        ok = path_format(path, error, "%s/snapshots/%s", repo->folder, names.items[i]) &&
             (!read_link(path, target) || path_list_add(out, path_last_part(target), error));
    *files = names.count;
    path_list_free(&names);
    return ok;
}

static bool carry_out(const hub_repo *repo, const removal *doomed, uint64_t *freed,
                      bough_error *error) {
    char folder[PATH_BYTES];
    path_list blobs = {0}, linked = {0};
    size_t files_left = 0;
    bool ok = find_blobs(repo, &doomed->blobs, &blobs, error);
    for (size_t i = 0; ok && i < doomed->links.count; i++)
        ok = folder_remove(doomed->links.items[i], freed, error);
    ok = ok && find_linked(repo, &linked, &files_left, error);
    for (size_t i = 0; ok && i < blobs.count; i++)
        ok = path_list_has(&linked, blobs.items[i]) ||
             remove_blob(repo, blobs.items[i], freed, error);
    path_list_free(&blobs);
    path_list_free(&linked);
    if (!ok || files_left) return ok;
    /* rmdir fails while another model's partial file is there. */
    return path_format(folder, error, "%s/blobs", repo->folder) &&
           (rmdir(folder) != 0 || folder_remove(repo->folder, freed, error));
}

static bool not_cached(bough_error *error) {
    return FAIL(error, BOUGH_NOT_FOUND, "it is not in the cache (bough list shows what is)");
}

/* Safetensors files are never removed here, since all their QUANTs and other programs share
 * them. */
static bool remove_gguf(const hub_repo *repo, hub_removal *out, bough_error *error) {
    removal doomed = {0};
    bool ok = hub_each_snapshot(repo, find_gguf, &doomed, error);
    out->downloads = *doomed.gguf != '\0';
    ok = ok && (!out->downloads || (hub_each_snapshot(repo, plan_snapshot, &doomed, error) &&
                                    carry_out(repo, &doomed, &out->freed, error)));
    path_list_free(&doomed.links);
    path_list_free(&doomed.blobs);
    return ok;
}

/* `real` is the repository's folder in the form that quantised copies record. */
static bool remove_quant(const hub_repo *repo, const char *real, hub_removal *out,
                         bough_error *error) {
    if (!remove_gguf(repo, out, error)) return false;
    if (out->downloads) return hub_remove_orphans(real, &out->copies, &out->freed, error);
    if (!hub_remove_preset(real, repo->quant, &out->copies, &out->freed, error)) return false;
    if (out->copies) return true;
    if (!path_is_folder(repo->folder)) return not_cached(error);
    return FAIL(error, BOUGH_NOT_FOUND,
                "it is not in the cache, as a GGUF file or as a quantised copy (bough list shows "
                "what is, and bough rm %s removes the whole download)",
                repo->id);
}

static bool remove_files(const hub_repo *repo, hub_removal *out, bough_error *error) {
    char real[PATH_BYTES];
    if (!quant_cache_source(real, repo->folder, error)) return not_cached(error);
    if (repo->quant) return remove_quant(repo, real, out, error);
    /* Another program may have removed the download, and left its quantised copies behind. */
    out->downloads = path_is_folder(repo->folder);
    return (!out->downloads || remove_repo(repo, &out->freed, error)) &&
           hub_remove_orphans(real, &out->copies, &out->freed, error) &&
           (out->downloads || out->copies || not_cached(error));
}

static bool remove_download(const char *model, hub_removal *out, bough_error *error) {
    hub_repo repo;
    if (!hub_repo_locate(&repo, model, error) || !remove_files(&repo, out, error)) return false;
    const char *drafter = catalog_drafter_of(repo.id);
    if (!drafter || path_is_folder(repo.folder)) return true;
    if (!hub_repo_locate(&repo, drafter, error)) return false;
    if (path_is_folder(repo.folder)) out->drafter = drafter;
    return true;
}

static bool refuse_name(bough_error *error) {
    buffer aliases = {0};
    catalog_write_aliases(&aliases);
    error_set(error, BOUGH_NOT_FOUND,
              "it has no quantised copy, and is neither OWNER/REPO[:QUANT] nor an alias (%s); only "
              "downloads and quantised copies are removed, never a local path",
              buffer_view(&aliases).data);
    buffer_free(&aliases);
    return false;
}

/* As for --model, a name that exists as a local path is never taken for a download. */
static bool remove_named(const char *model, hub_removal *out, bough_error *error) {
    char name[PATH_BYTES];
    if (!hub_plain_name(name, model, HUB_LITERAL, error)) return false;
    if (!hub_is_repo_name(name) && !catalog_find(name)) return refuse_name(error);
    if (access(model, F_OK) == 0)
        return FAIL(error, BOUGH_NOT_FOUND,
                    "it is a local path, and has no quantised copy; to remove the download of that "
                    "name, run this in another folder");
    return remove_download(name, out, error);
}

bool hub_remove(const char *model, hub_removal *out, bough_error *error) {
    *out = (hub_removal){0};
    bool ok = hub_remove_copies_of(model, &out->copies, &out->freed, error) &&
              (out->copies || remove_named(model, out, error));
    return ok || FAIL_IN(error, "cannot remove %.500s", model);
}

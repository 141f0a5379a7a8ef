#include "hub/cache.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "hub/catalog.h"
#include "hub/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Checks an owner's or a repository's name against the hub's rules. Returns its length, or 0 if it
 * is invalid. */
static size_t name_part(const char *text) {
    size_t length =
        strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.");
    for (size_t i = 0; i < length; i++)
        if (strchr("-.", text[i]) && (i == 0 || i + 1 == length || text[i + 1] == text[i]))
            return 0;
    return length <= HUB_MAX_NAME_PART ? length : 0;
}

bool hub_is_repo_name(const char *name) {
    size_t owner = name_part(name);
    if (!owner || name[owner] != '/') return false;
    const char *repo = name + owner + 1, *end = repo + name_part(repo);
    if (end == repo) return false;
    if (*end) return end[0] == ':' && end[1];
    const char *extension = strrchr(repo, '.');
    return !extension ||
           (strcasecmp(extension, ".gguf") != 0 && strcasecmp(extension, ".safetensors") != 0);
}

bool hub_repo_locate(hub_repo *out, const char *name, bough_error *error) {
    const char *colon = strchr(name, ':');
    const catalog_entry *known = catalog_find(name);
    out->quant = colon ? colon + 1 : NULL;
    out->scope = HUB_MODELS;
    if (known) name = known->repo;
    INVARIANT(hub_is_repo_name(name));
    int owner = (int)strcspn(name, "/"), length = (int)strcspn(name, ":");
    snprintf(out->id, sizeof out->id, "%.*s", length, name);
    return hub_cache_folder(out->cache, error) &&
           path_format(out->folder, error, "%s/" HUB_FOLDER_PREFIX "%.*s--%s", out->cache, owner,
                       name, out->id + owner + 1);
}

bool hub_snapshot_path(char out[PATH_BYTES], const hub_repo *repo, const hub_listing *listing,
                       const char *name, bough_error *error) {
    return path_format(out, error, "%s/snapshots/%s%s%s", repo->folder, listing->commit,
                       *name ? "/" : "", name);
}

bool hub_blob_path(char out[PATH_BYTES], const hub_repo *repo, const hub_file *entry,
                   const char *suffix, bough_error *error) {
    return path_format(out, error, "%s/blobs/%s%s", repo->folder, hub_blob_name(entry), suffix);
}

/* -1 unless the path leads to a regular file. */
static int64_t size_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

bool hub_has_file(const hub_repo *repo, const hub_listing *listing, const hub_file *entry) {
    char path[PATH_BYTES];
    bough_error ignored;
    return hub_snapshot_path(path, repo, listing, entry->path, &ignored) &&
           size_of(path) == (int64_t)entry->size;
}

static int64_t blob_size(const hub_repo *repo, const hub_file *entry, const char *suffix) {
    char path[PATH_BYTES];
    bough_error ignored;
    return hub_blob_path(path, repo, entry, suffix, &ignored) ? size_of(path) : -1;
}

bool hub_has_blob(const hub_repo *repo, const hub_file *entry) {
    return blob_size(repo, entry, "") == (int64_t)entry->size;
}

uint64_t hub_partial_bytes(const hub_repo *repo, const hub_file *entry) {
    int64_t size = blob_size(repo, entry, HUB_PARTIAL_SUFFIX);
    return size < 0 ? 0 : MIN((uint64_t)size, entry->size);
}

static bool ref_points_at(const hub_repo *repo, const char *ref, const char *commit) {
    char path[PATH_BYTES];
    buffer text = {0};
    bough_error ignored;
    bool same = path_format(path, &ignored, "%s/refs/%s", repo->folder, ref) &&
                file_read_all(path, 2 * HUB_SHA1_DIGITS, &text, &ignored) &&
                slice_starts_with(buffer_view(&text), commit);
    buffer_free(&text);
    return same;
}

typedef struct {
    const char *commit;
    int64_t priority;
} candidate;

/* The order of hub_cached_commits, highest first. Negative for a folder that is not a snapshot, or
 * that belongs to another branch. */
static int64_t priority_of(const hub_repo *repo, const path_list *refs, const char *commit) {
    char path[PATH_BYTES];
    struct stat status;
    bough_error ignored;
    if (!hub_is_hex(slice_of(commit), HUB_SHA1_DIGITS) ||
        !path_format(path, &ignored, "%s/snapshots/%s", repo->folder, commit) ||
        stat(path, &status) != 0)
        return -1;
    if (ref_points_at(repo, "main", commit)) return INT64_MAX;
    for (size_t i = 0; i < refs->count; i++)
        if (ref_points_at(repo, refs->items[i], commit)) return -1;
    return MAX(status.st_mtime, 0);
}

static int by_priority(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    if (a->priority == b->priority) return strcmp(a->commit, b->commit);
    return a->priority > b->priority ? -1 : 1;
}

bool hub_cached_commits(const hub_repo *repo, path_list *out, bough_error *error) {
    char path[PATH_BYTES];
    path_list names = {0}, refs = {0};
    bool ok = path_format(path, error, "%s/snapshots", repo->folder) &&
              folder_names(path, &names, error) &&
              path_format(path, error, "%s/refs", repo->folder) && folder_files(path, &refs, error);
    candidate *found = ok ? NEW_ARRAY(candidate, names.count, error) : NULL;
    ok = found != NULL;
    for (size_t i = 0; ok && i < names.count; i++)
        found[i] = (candidate){names.items[i], priority_of(repo, &refs, names.items[i])};
    if (ok) qsort(found, names.count, sizeof *found, by_priority);
    for (size_t i = 0; ok && i < names.count && found[i].priority >= 0; i++)
        ok = path_list_add(out, found[i].commit, error);
    free(found);
    path_list_free(&names);
    path_list_free(&refs);
    return ok;
}

bool hub_tree_path(char out[PATH_BYTES], const hub_repo *repo, const char *commit,
                   bough_error *error) {
    return path_format(out, error, "%s/trees/%s.json", repo->folder, commit);
}

bool hub_cached_listing(const hub_repo *repo, const char *commit, hub_listing *out,
                        bough_error *error) {
    char path[PATH_BYTES];
    snprintf(out->commit, sizeof out->commit, "%s", commit);
    if (hub_tree_path(path, repo, commit, error) && hub_listing_load(out, path, error)) return true;
    path_list names = {0};
    bool ok = hub_snapshot_path(path, repo, out, "", error) && folder_files(path, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        ok = hub_snapshot_path(path, repo, out, names.items[i], error);
        /* A dangling link is listed too: it is a file that the commit has and the disk lacks. */
        int64_t size = size_of(path);
        ok = ok && hub_listing_add(out, slice_of(names.items[i]), MAX(size, 0), error);
    }
    path_list_free(&names);
    hub_listing_sort(out);
    return ok;
}

/* Tells backup programs to skip the cache; see the Cache Directory Tagging Specification. */
static bool tag_cache(const hub_repo *repo, bough_error *error) {
    char path[PATH_BYTES];
    return path_format(path, error, "%s/" HUB_CACHE_TAG, repo->cache) &&
           (path_is_file(path) ||
            path_replace(path, slice_of("Signature: 8a477f597d28d172789f06886806bc55\n"), error));
}

bool hub_snapshot_begin(const hub_repo *repo, const hub_listing *listing, bough_error *error) {
    char path[PATH_BYTES];
    hub_listing stored = {0};
    bool ok = tag_cache(repo, error) && hub_tree_path(path, repo, listing->commit, error) &&
              ((hub_listing_load(&stored, path, error) && stored.count == listing->count) ||
               hub_listing_save(listing, path, error));
    hub_listing_free(&stored);
    return ok && path_format(path, error, "%s/snapshots/%s/", repo->folder, listing->commit) &&
           folder_make_parents(path, error) &&
           path_format(path, error, "%s/blobs/", repo->folder) && folder_make_parents(path, error);
}

static bool make_link(const char *target, const char *blob, const char *path, bough_error *error) {
    unlink(path); /* remove a dangling link, or a file of the wrong size */
    if (symlink(target, path) == 0) return true;
    /* On a file system without symbolic links, such as exFAT, the snapshot holds the file
     * itself. */
    bool no_links = errno == EPERM || errno == ENOTSUP || errno == ENOSYS;
    return (no_links && rename(blob, path) == 0) || FAIL_SYSTEM(error, "cannot create %s", path);
}

bool hub_snapshot_link(const hub_repo *repo, const hub_listing *listing, const hub_file *entry,
                       bough_error *error) {
    if (hub_has_file(repo, listing, entry)) return true;
    char path[PATH_BYTES], blob[PATH_BYTES];
    buffer target = {0};
    for (const char *c = entry->path; *c; c++)
        if (*c == '/') buffer_add_text(&target, "../");
    buffer_format(&target, "../../blobs/%s", hub_blob_name(entry));
    bool ok = buffer_check(&target, error) && hub_blob_path(blob, repo, entry, "", error) &&
              hub_snapshot_path(path, repo, listing, entry->path, error) &&
              folder_make_parents(path, error) && make_link(target.data, blob, path, error);
    buffer_free(&target);
    return ok;
}

bool hub_snapshot_finish(const hub_repo *repo, const hub_listing *listing, bough_error *error) {
    char path[PATH_BYTES];
    return ref_points_at(repo, "main", listing->commit) ||
           (path_format(path, error, "%s/refs/main", repo->folder) &&
            path_replace(path, slice_of(listing->commit), error));
}

int hub_lock_file(const char *path, bough_error *error) {
    struct stat status;
    int descriptor = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    bool locked = descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) == 0;
    /* If the last holder has just removed the file, a lock on it would exclude nobody. */
    if (locked && fstat(descriptor, &status) == 0 && status.st_nlink) return descriptor;
    if (locked || errno == EWOULDBLOCK)
        error_set(error, BOUGH_BUSY, "another process is downloading it");
    else
        error_system(error, "cannot lock %s", path);
    if (descriptor >= 0) close(descriptor);
    return -1;
}

bool hub_lock_path(char out[PATH_BYTES], const hub_repo *repo, slice blob_name,
                   bough_error *error) {
    return path_format(out, error, "%s/.locks/%s/%.*s" HUB_LOCK_SUFFIX, repo->cache,
                       path_last_part(repo->folder), (int)blob_name.length, blob_name.data);
}

int hub_lock_blob(const hub_repo *repo, slice blob_name, bough_error *error) {
    char path[PATH_BYTES];
    bool ok = hub_lock_path(path, repo, blob_name, error) && folder_make_parents(path, error);
    return ok ? hub_lock_file(path, error) : -1;
}

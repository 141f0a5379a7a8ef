#include "hub/rollback.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Records the path and its parent folders inside the cache, if they do not exist yet. */
static bool note_absent(hub_rollback *rollback, const char *path, bough_error *error) {
    char part[PATH_BYTES];
    struct stat status;
    for (size_t end = strlen(rollback->repo->cache); path[end];) {
        end += 1 + strcspn(path + end + 1, "/");
        if (!path_format(part, error, "%.*s", (int)end, path)) return false;
        if (lstat(part, &status) == 0 || path_list_has(&rollback->created, part)) continue;
        if (!path_list_add(&rollback->created, part, error)) return false;
    }
    return true;
}

bool hub_rollback_begin(hub_rollback *out, const hub_repo *repo, const hub_listing *listing,
                        bough_error *error) {
    char path[PATH_BYTES];
    *out = (hub_rollback){.repo = repo, .folder_lock = -1};
    bool ok = folder_files(repo->folder, &out->before, error) &&
              path_format(path, error, "%s/" HUB_CACHE_TAG, repo->cache) &&
              note_absent(out, path, error) && hub_tree_path(path, repo, listing->commit, error) &&
              note_absent(out, path, error) && hub_snapshot_path(path, repo, listing, "", error) &&
              note_absent(out, path, error) && path_format(path, error, "%s/blobs", repo->folder) &&
              note_absent(out, path, error) && hub_snapshot_begin(repo, listing, error);
    if (ok) out->folder_lock = open(repo->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* This waits only while another process rolls back. */
    if (out->folder_lock >= 0) flock(out->folder_lock, LOCK_SH);
    return ok;
}

bool hub_rollback_note(hub_rollback *rollback, const hub_listing *listing, const hub_file *entry,
                       bool is_weights, bough_error *error) {
    const hub_repo *repo = rollback->repo;
    char path[PATH_BYTES];
    return hub_lock_path(path, repo, slice_of(hub_blob_name(entry)), error) &&
           note_absent(rollback, path, error) &&
           (is_weights ||
            (hub_blob_path(path, repo, entry, "", error) && note_absent(rollback, path, error) &&
             hub_snapshot_path(path, repo, listing, entry->path, error) &&
             note_absent(rollback, path, error)));
}

static bool has_other_download(const hub_rollback *rollback) {
    return rollback->folder_lock >= 0 && flock(rollback->folder_lock, LOCK_EX | LOCK_NB) != 0 &&
           errno == EWOULDBLOCK;
}

/* Any other new file is part of the weights or was written by another program, and rules out a
 * rollback. */
static bool gained_only_noted_files(const hub_rollback *rollback) {
    char path[PATH_BYTES];
    path_list now = {0};
    bough_error ignored;
    bool only = folder_files(rollback->repo->folder, &now, &ignored);
    for (size_t i = 0; only && i < now.count; i++)
        only = path_list_has(&rollback->before, now.items[i]) ||
               (path_format(path, &ignored, "%s/%s", rollback->repo->folder, now.items[i]) &&
                path_list_has(&rollback->created, path));
    path_list_free(&now);
    return only;
}

/* Only the holder of a lock may remove its file. A folder that is not empty stays. */
static void remove_created(const char *path) {
    bough_error ignored;
    bool is_lock = slice_ends_with(slice_of(path), HUB_LOCK_SUFFIX);
    int lock = is_lock ? hub_lock_file(path, &ignored) : -1;
    if (!is_lock || lock >= 0) remove(path);
    if (lock >= 0) close(lock);
}

void hub_rollback_end(hub_rollback *rollback, bool failed) {
    if (failed && !has_other_download(rollback) && gained_only_noted_files(rollback))
        for (size_t i = rollback->created.count; i > 0; i--)
            remove_created(rollback->created.items[i - 1]);
    if (rollback->folder_lock >= 0) close(rollback->folder_lock);
    path_list_free(&rollback->before);
    path_list_free(&rollback->created);
}

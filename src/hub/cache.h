/* One repository's place in the Hugging Face cache, laid out as huggingface_hub does it:
 *
 *   models--OWNER--REPO/blobs/HASH               contents; HASH.incomplete until they are verified
 *                       snapshots/COMMIT/PATH    a relative link to a blob
 *                       trees/COMMIT.json        all the files that the commit has
 *                       refs/main                the newest commit seen
 *   .locks/models--OWNER--REPO/HASH.lock         flock()ed by whoever writes that blob */
#pragma once

#include "base/folder.h"
#include "hub/listing.h"

enum { HUB_MAX_NAME_PART = 96 };
#define HUB_FOLDER_PREFIX "models--"
#define HUB_PARTIAL_SUFFIX ".incomplete"
#define HUB_LOCK_SUFFIX ".lock"
#define HUB_CACHE_TAG "CACHEDIR.TAG"

/* Which GGUF files to consider, where a repository has both models and drafters. A file that is
 * named by its full path is always considered. */
typedef enum { HUB_MODELS, HUB_DRAFTERS, HUB_BOTH } hub_scope;

typedef struct {
    char id[2 * HUB_MAX_NAME_PART + 2]; /* OWNER/REPO */
    const char *quant;                  /* points into the name given; NULL if it had none */
    hub_scope scope;
    char cache[PATH_BYTES], folder[PATH_BYTES];
} hub_repo;

/* Whether the name has the form OWNER/REPO[:QUANT], rather than that of a path. */
bool hub_is_repo_name(const char *name);
/* Fills in the cache paths for such a name, or for the catalog's ALIAS[:QUANT]. It does not access
 * the disk. */
bool hub_repo_locate(hub_repo *out, const char *name, bough_error *error);

/* The path of a commit's file in the cache. An empty `name` gives the snapshot's folder. */
bool hub_snapshot_path(char out[PATH_BYTES], const hub_repo *repo, const hub_listing *listing,
                       const char *name, bough_error *error);
bool hub_blob_path(char out[PATH_BYTES], const hub_repo *repo, const hub_file *entry,
                   const char *suffix, bough_error *error);
bool hub_tree_path(char out[PATH_BYTES], const hub_repo *repo, const char *commit,
                   bough_error *error);
bool hub_lock_path(char out[PATH_BYTES], const hub_repo *repo, slice blob_name, bough_error *error);
/* Whether the snapshot has the file, at its full size. */
bool hub_has_file(const hub_repo *repo, const hub_listing *listing, const hub_file *entry);
bool hub_has_blob(const hub_repo *repo, const hub_file *entry);
/* The size of an unfinished download of the file, at most the file's own; 0 if there is none. */
uint64_t hub_partial_bytes(const hub_repo *repo, const hub_file *entry);

/* Lists the cached commits of the main branch: refs/main first, then the others by modification
 * time, newest first. */
bool hub_cached_commits(const hub_repo *repo, path_list *out, bough_error *error);
/* Loads a commit's stored listing or, if it has none, lists the files in its snapshot. */
bool hub_cached_listing(const hub_repo *repo, const char *commit, hub_listing *out,
                        bough_error *error);

/* Stores the listing, so that a missing file is noticed without the network. */
bool hub_snapshot_begin(const hub_repo *repo, const hub_listing *listing, bough_error *error);
/* Links a verified blob into the snapshot. The caller holds the blob's lock. */
bool hub_snapshot_link(const hub_repo *repo, const hub_listing *listing, const hub_file *entry,
                       bough_error *error);
/* Points refs/main at the snapshot. */
bool hub_snapshot_finish(const hub_repo *repo, const hub_listing *listing, bough_error *error);

/* Each returns a descriptor that holds the lock until it is closed, or -1. Neither waits: a lock
 * that is taken gives BOUGH_BUSY. */
int hub_lock_file(const char *path, bough_error *error);
int hub_lock_blob(const hub_repo *repo, slice blob_name, bough_error *error);

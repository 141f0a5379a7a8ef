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

/* Which GGUF files count, where a repository has both. One named in full always does. */
typedef enum { HUB_MODELS, HUB_DRAFTERS, HUB_BOTH } hub_scope;

typedef struct {
    char id[2 * HUB_MAX_NAME_PART + 2]; /* OWNER/REPO */
    const char *quant;                  /* points into the name given; NULL if it had none */
    hub_scope scope;
    char cache[PATH_BYTES], folder[PATH_BYTES];
} hub_repo;

/* Whether this reads as OWNER/REPO[:QUANT], and not as a path. */
bool hub_is_repo_name(const char *name);
/* Takes such a name, or the catalog's ALIAS[:QUANT]. Touches no file. */
bool hub_repo_locate(hub_repo *out, const char *name, bough_error *error);

/* Where a commit's file belongs. An empty `name` gives the snapshot's folder. */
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

/* The cached commits of the main branch: refs/main, then the others, the latest changed first. */
bool hub_cached_commits(const hub_repo *repo, path_list *out, bough_error *error);
/* A commit's stored listing or, if it has none, what its snapshot holds. */
bool hub_cached_listing(const hub_repo *repo, const char *commit, hub_listing *out,
                        bough_error *error);

/* Stores the listing, so that a missing file is noticed without the network. */
bool hub_snapshot_begin(const hub_repo *repo, const hub_listing *listing, bough_error *error);
/* Gives a verified blob its name in the snapshot. The caller holds the blob's lock. */
bool hub_snapshot_link(const hub_repo *repo, const hub_listing *listing, const hub_file *entry,
                       bough_error *error);
/* Points refs/main at the snapshot. */
bool hub_snapshot_finish(const hub_repo *repo, const hub_listing *listing, bough_error *error);

/* Each returns a descriptor that holds the lock until it is closed, or -1. Neither waits: a lock
 * that is taken gives BOUGH_BUSY. */
int hub_lock_file(const char *path, bough_error *error);
int hub_lock_blob(const hub_repo *repo, slice blob_name, bough_error *error);

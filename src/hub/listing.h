/* The list of a repository's files at one commit. Names and hashes become paths on disk, so they
 * are validated here as they arrive: a commit or a hash must be hexadecimal, and a path must stay
 * inside its folder. */
#pragma once

#include "base/json.h"

enum { HUB_SHA1_DIGITS = 40, HUB_SHA256_DIGITS = 64, HUB_MAX_FILES = 100000, HUB_MAX_PATH = 1000 };

typedef struct {
    char *path;
    uint64_t size;
    char git_id[HUB_SHA1_DIGITS + 1];   /* empty for a file known only from the disk */
    char sha256[HUB_SHA256_DIGITS + 1]; /* LFS files only */
    char xet_id[HUB_SHA256_DIGITS + 1]; /* kept for huggingface_hub; may be empty */
} hub_file;

/* Start from {0}. */
typedef struct {
    char commit[HUB_SHA1_DIGITS + 1];
    bool whole; /* it lists all of the commit's files, not just those on disk */
    hub_file *files;
    size_t count, capacity;
} hub_listing;

bool hub_is_hex(slice text, size_t digits);
/* The name of the file's blob in the cache. */
static inline const char *hub_blob_name(const hub_file *entry) {
    return *entry->sha256 ? entry->sha256 : entry->git_id;
}

/* Adds a file without hashes. The pointer lasts until the next addition. */
hub_file *hub_listing_add(hub_listing *listing, slice path, int64_t size, bough_error *error);
/* Adds one page of the API's tree route. */
bool hub_listing_add_page(hub_listing *listing, const json *page, bough_error *error);
/* Call this after the last addition and before hub_listing_find. */
void hub_listing_sort(hub_listing *listing);
const hub_file *hub_listing_find(const hub_listing *listing, const char *path);
void hub_listing_free(hub_listing *listing);

/* These read and write huggingface_hub's trees/COMMIT.json, version 1. A failed load adds
 * nothing. */
bool hub_listing_load(hub_listing *listing, const char *path, bough_error *error);
bool hub_listing_save(const hub_listing *listing, const char *path, bough_error *error);

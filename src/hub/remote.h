/* Lists a repository's files on the hub, and downloads them into the cache. */
#pragma once

#include "hub/cache.h"
#include "hub/http.h"
#include "hub/hub.h"

/* Fetches the listing of the main branch's newest commit. */
bool hub_fetch_listing(hub_client *client, const hub_repo *repo, hub_listing *out,
                       bough_error *error);

typedef struct {
    hub_client *client;
    const hub_repo *repo;
    const hub_listing *listing;
    hub_progress *progress; /* may be NULL */
    void *context;
} hub_source;

bool hub_file_url(const hub_source *source, const hub_file *entry, buffer *url, bough_error *error);
/* Downloads one file into the snapshot, unless it is already there. Resumes a partial download, and
 * waits for any other process that is downloading the same file. */
bool hub_fetch_file(const hub_source *source, const hub_file *entry, bough_error *error);

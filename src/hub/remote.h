/* Asking the hub what a repository holds, and fetching its files into the cache. */
#pragma once

#include "hub/cache.h"
#include "hub/http.h"
#include "hub/hub.h"

/* The newest commit of the main branch. */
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
/* Puts one file in the snapshot, unless it is there. Resumes what an earlier run left, and waits
 * for another process that is at work on the same file. */
bool hub_fetch_file(const hub_source *source, const hub_file *entry, bough_error *error);

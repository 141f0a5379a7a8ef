/* Fetches a repository's newest commit and its list of files from the Hugging Face API. */
#include "hub/remote.h"

enum { MAX_REPLY_VALUES = 2000000, MAX_PAGES = 1000 };

static bool get_json(hub_client *client, const buffer *url, json **out, bough_error *error) {
    buffer text = {0};
    hub_sink sink = hub_sink_into(&text);
    *out = NULL;
    bool ok = buffer_check(url, error) && hub_get(client, url->data, &sink, error) &&
              (json_parse(buffer_view(&text), MAX_REPLY_VALUES, out, error) ||
               FAIL_IN(error, "the reply is not the hub's; check HF_ENDPOINT and any proxy"));
    buffer_free(&text);
    return ok;
}

static bool fetch_commit(hub_client *client, const hub_repo *repo, hub_listing *out,
                         bough_error *error) {
    buffer url = {0};
    buffer_format(&url, "%s/api/models/%s/revision/main", hub_client_endpoint(client), repo->id);
    json *info;
    bool ok = get_json(client, &url, &info, error);
    slice commit = json_string(json_get(info, "sha"));
    ok = ok && (hub_is_hex(commit, HUB_SHA1_DIGITS) ||
                FAIL(error, BOUGH_INVALID, "the hub's reply has no valid commit id"));
    if (ok) memcpy(out->commit, commit.data, commit.length);
    json_free(info);
    buffer_free(&url);
    return ok;
}

bool hub_fetch_listing(hub_client *client, const hub_repo *repo, hub_listing *out,
                       bough_error *error) {
    if (!fetch_commit(client, repo, out, error)) return false;
    buffer url = {0};
    /* The query is exactly huggingface_hub's, since mirrors and caches key on the whole URL. */
    buffer_format(&url, "%s/api/models/%s/tree/%s?recursive=true&expand=false",
                  hub_client_endpoint(client), repo->id, out->commit);
    bool ok = buffer_check(&url, error);
    for (int pages = 0; ok && url.length; pages++) {
        json *page = NULL;
        ok = (pages < MAX_PAGES ||
              FAIL(error, BOUGH_INVALID, "the list of files has more than %d pages", MAX_PAGES)) &&
             get_json(client, &url, &page, error) && hub_listing_add_page(out, page, error) &&
             hub_next_page(client, &url, error);
        json_free(page);
    }
    buffer_free(&url);
    hub_listing_sort(out);
    out->whole = ok;
    return ok;
}

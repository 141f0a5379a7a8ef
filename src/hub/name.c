#include "hub/name.h"

#include "hub/cache.h"
#include "hub/settings.h"

#include <curl/curl.h>
#include <strings.h>

/* Steps over the prefix, in any letter case, if the text starts with it. */
static bool skip(const char **text, const char *prefix) {
    size_t length = strlen(prefix);
    if (strncasecmp(*text, prefix, length) != 0) return false;
    *text += length;
    return true;
}

/* Returns the text after the hub's or the mirror's address, or NULL if it starts with neither. */
static const char *after_host(const char *text) {
    const char *mirror = HUB_SETTING("HF_ENDPOINT"), *rest = text;
    if (mirror && skip(&rest, mirror) && (rest[-1] == '/' || skip(&rest, "/"))) return rest;
    if (!skip(&text, "https://")) skip(&text, "http://");
    skip(&text, "www.");
    return skip(&text, "hf.co/") || skip(&text, "huggingface.co/") ? text : NULL;
}

/* Removes the first segment and its slash from `path`, and returns the segment. */
static slice next_segment(slice *path) {
    const char *slash = memchr(path->data, '/', path->length);
    slice segment = {path->data, slash ? (size_t)(slash - path->data) : path->length};
    size_t taken = segment.length + (slash != NULL);
    *path = (slice){path->data + taken, path->length - taken};
    return segment;
}

/* Reduces what follows OWNER/REPO in a link, such as "blob/main/FILE", to the file or folder. */
static bool read_page(slice *path, hub_reading reading, bough_error *error) {
    slice whole = *path, page = next_segment(path);
    if (!slice_is(page, "tree") && !slice_is(page, "blob") && !slice_is(page, "resolve") &&
        !slice_is(page, "raw")) {
        /* A link that was typed by hand may have a file right after the repository. */
        bool is_file = slice_ends_with(whole, ".gguf");
        *path = (slice){whole.data, is_file ? whole.length : 0};
        return is_file || !whole.length || reading == HUB_LENIENT ||
               FAIL(error, BOUGH_INVALID, "it leads neither to a repository nor to a file in one");
    }
    slice revision = next_segment(path);
    return !revision.length || slice_is(revision, "main") ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "it names the revision '%.*s', but only the main branch is downloaded",
                (int)revision.length, revision.data);
}

/* The hub's page for a GGUF's metadata has the file's name in its query string. */
static slice file_in_query(const char *link) {
    static const char KEY[] = "show_file_info=";
    const char *found = strstr(link, KEY), *value = found ? found + strlen(KEY) : "";
    return (slice){value, strcspn(value, "&#")};
}

/* A split GGUF is named by its first shard, whichever shard the link points to. */
static void name_first_shard(char *path) {
    static const char FIRST[] = "-00001-of-", ENDING[] = "-00002-of-00003.gguf";
    if (strlen(path) < strlen(ENDING)) return;
    char *ending = path + strlen(path) - strlen(ENDING);
    if (*ending == '-' && strspn(ending + 1, "0123456789") == 5 && !strncmp(ending + 6, "-of-", 4))
        memcpy(ending, FIRST, sizeof FIRST - 1);
}

/* Whether a QUANT, such as "latest" or "config.json", names no particular model. */
static bool means_repository(const char *quant) {
    slice text = slice_of(quant);
    return slice_is(text, "latest") ||
           (!strchr(quant, '/') &&
            (slice_ends_with(text, ".json") || slice_ends_with(text, ".md") ||
             slice_ends_with(text, ".safetensors")));
}

static bool add_quant(buffer *name, slice escaped, bough_error *error) {
    if (slice_ends_with(escaped, "/")) escaped.length--;
    if (!escaped.length) return true;
    int length;
    char *path = curl_easy_unescape(NULL, escaped.data, (int)escaped.length, &length);
    if (!path) return FAIL_MEMORY(error);
    bool ok = strlen(path) == (size_t)length || FAIL(error, BOUGH_INVALID, "it holds a NUL");
    name_first_shard(path);
    buffer_format(name, ":%s", path);
    curl_free(path);
    return ok;
}

/* `has_pages` is false for hf://OWNER/REPO/FILE, which has no "blob/main" before its file. */
static bool read_address(const char *text, bool has_pages, hub_reading reading, buffer *name,
                         bough_error *error) {
    slice path = {text, strcspn(text, "?#")};
    slice owner = next_segment(&path), repo = next_segment(&path);
    if (slice_is(owner, "datasets") || slice_is(owner, "spaces") || slice_is(owner, "collections"))
        return FAIL(error, BOUGH_INVALID, "it leads to one of the hub's %.*s, not to a model",
                    (int)owner.length, owner.data);
    buffer_format(name, "%.*s/%.*s", (int)owner.length, owner.data, (int)repo.length, repo.data);
    bool ok = true;
    if (memchr(repo.data, ':', repo.length)) {
        if (path.length) buffer_format(name, "/%.*s", (int)path.length, path.data);
    } else {
        slice viewed = file_in_query(text);
        ok = (!has_pages || read_page(&path, reading, error)) &&
             add_quant(name, viewed.length ? viewed : path, error);
    }
    if (!ok || !buffer_check(name, error)) return false;
    char *colon = strchr(name->data, ':');
    if (colon && reading == HUB_LENIENT && means_repository(colon + 1)) *colon = '\0';
    return hub_is_repo_name(name->data) ||
           FAIL(error, BOUGH_INVALID, "it has no valid OWNER/REPO after the hub's address");
}

bool hub_plain_name(char out[PATH_BYTES], const char *model, hub_reading reading,
                    bough_error *error) {
    if (!path_format(out, error, "%s", model)) return false;
    const char *rest = model;
    bool has_pages = !skip(&rest, "hf://");
    if (has_pages)
        rest = after_host(model);
    else
        skip(&rest, "models/");
    if (!rest && !strstr(model, "://")) return true;
    buffer name = {0};
    bool ok = rest ? read_address(rest, has_pages, reading, &name, error) &&
                         path_format(out, error, "%s", name.data)
                   : FAIL(error, BOUGH_UNSUPPORTED,
                          "models are downloaded only from huggingface.co, or from the mirror "
                          "that HF_ENDPOINT names");
    buffer_free(&name);
    return ok || FAIL_IN(error, "cannot use the address '%.500s'", model);
}

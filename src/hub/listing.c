#include "hub/listing.h"

#include "base/folder.h"
#include "base/memory.h"
#include "base/printable.h"

#include <inttypes.h>

enum { TREE_FORMAT_VERSION = 1 };
/* This limit keeps sums over a whole listing from overflowing. */
static const int64_t MAX_FILE_BYTES = INT64_C(100000000000000);

bool hub_is_hex(slice text, size_t digits) {
    for (size_t i = 0; i < text.length; i++)
        if (!text.data[i] || !strchr("0123456789abcdef", text.data[i])) return false;
    return text.length == digits;
}

static bool stays_inside(slice path) {
    for (size_t start = 0, at = 0; at <= path.length; at++) {
        if (at < path.length && path.data[at] != '/') continue;
        slice part = {path.data + start, at - start};
        if (!part.length || slice_is(part, ".") || slice_is(part, "..")) return false;
        start = at + 1;
    }
    return path.length <= HUB_MAX_PATH && !memchr(path.data, '\0', path.length);
}

static bool refuse(slice path, const char *fault, bough_error *error) {
    return FAIL(error, BOUGH_INVALID, "the hub lists a file with %s: '%s'", fault,
                printable(path).text);
}

static bool check_entry(const hub_listing *listing, slice path, int64_t size, bough_error *error) {
    if (listing->count == HUB_MAX_FILES)
        return FAIL(error, BOUGH_UNSUPPORTED, "the repository has more than %d files",
                    HUB_MAX_FILES);
    if (!stays_inside(path)) return refuse(path, "an unsafe name", error);
    return (size >= 0 && size <= MAX_FILE_BYTES) || refuse(path, "a bad size", error);
}

hub_file *hub_listing_add(hub_listing *listing, slice path, int64_t size, bough_error *error) {
    if (!check_entry(listing, path, size, error) ||
        !GROW(listing->files, listing->capacity, listing->count + 1, error))
        return NULL;
    char *copy = memory_text(path.data, path.length, error);
    if (!copy) return NULL;
    listing->files[listing->count] = (hub_file){.path = copy, .size = (uint64_t)size};
    return &listing->files[listing->count++];
}

static bool copy_hash(char *out, const json *value, size_t digits) {
    slice text = json_string(value);
    bool valid = hub_is_hex(text, digits);
    if (valid) memcpy(out, text.data, digits);
    return valid;
}

static bool set_hashes(hub_file *entry, const json *git_id, const json *sha256, const json *xet_id,
                       bough_error *error) {
    /* Anyone may list a gated repository, but its hashes then come as asterisks. */
    if (slice_starts_with(json_string(sha256), "***"))
        return FAIL(error, BOUGH_NOT_FOUND,
                    "the repository is gated: accept its terms on its page, and set HF_TOKEN to "
                    "a token of that account");
    copy_hash(entry->xet_id, xet_id, HUB_SHA256_DIGITS);
    return (copy_hash(entry->git_id, git_id, HUB_SHA1_DIGITS) &&
            (!sha256 || copy_hash(entry->sha256, sha256, HUB_SHA256_DIGITS))) ||
           refuse(slice_of(entry->path), "a bad checksum", error);
}

bool hub_listing_add_page(hub_listing *listing, const json *page, bough_error *error) {
    if (json_kind_of(page) != JSON_ARRAY)
        return FAIL(error, BOUGH_INVALID, "the hub's list of files is %s, not an array",
                    json_kind_name(page));
    for (size_t i = 0; i < json_count(page); i++) {
        const json *item = json_at(page, i);
        if (!slice_is(json_string(json_get(item, "type")), "file")) continue;
        hub_file *entry = hub_listing_add(listing, json_string(json_get(item, "path")),
                                          json_integer(json_get(item, "size"), -1), error);
        const json *sha256 = json_get(json_get(item, "lfs"), "oid");
        if (!entry ||
            !set_hashes(entry, json_get(item, "oid"), sha256, json_get(item, "xetHash"), error))
            return false;
    }
    return true;
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const hub_file *)a)->path, ((const hub_file *)b)->path);
}

void hub_listing_sort(hub_listing *listing) {
    if (listing->count) qsort(listing->files, listing->count, sizeof(hub_file), by_path);
}

const hub_file *hub_listing_find(const hub_listing *listing, const char *path) {
    hub_file key = {.path = (char *)path};
    return listing->count ? bsearch(&key, listing->files, listing->count, sizeof key, by_path)
                          : NULL;
}

static void drop_files(hub_listing *listing) {
    while (listing->count) free(listing->files[--listing->count].path);
}

void hub_listing_free(hub_listing *listing) {
    drop_files(listing);
    free(listing->files);
    *listing = (hub_listing){0};
}

bool hub_listing_load(hub_listing *listing, const char *path, bough_error *error) {
    json *root;
    if (!json_load(path, &root, error)) return false;
    const json *files = json_get(root, "files");
    bool ok = (json_integer(json_get(root, "format_version"), 0) == TREE_FORMAT_VERSION &&
               json_kind_of(files) == JSON_OBJECT) ||
              FAIL(error, BOUGH_UNSUPPORTED, "%s has an unknown format", path);
    for (json_member m = {0}; ok && json_next(files, &m);) {
        int64_t size = json_integer(json_get(m.value, "size"), -1);
        hub_file *entry = hub_listing_add(listing, slice_of(m.key), size, error);
        ok = entry && set_hashes(entry, json_get(m.value, "blob_id"),
                                 json_get(m.value, "lfs_sha256"), NULL, error);
    }
    json_free(root);
    if (!ok) drop_files(listing);
    hub_listing_sort(listing);
    listing->whole = ok;
    return ok;
}

static void write_entry(buffer *out, const hub_file *entry) {
    json_write_string(out, slice_of(entry->path));
    buffer_format(out, ": {\"size\": %" PRIu64 ", \"blob_id\": \"%s\"", entry->size, entry->git_id);
    if (*entry->sha256)
        buffer_format(out, ", \"lfs_sha256\": \"%s\", \"lfs_size\": %" PRIu64, entry->sha256,
                      entry->size);
    if (*entry->xet_id) buffer_format(out, ", \"xet_hash\": \"%s\"", entry->xet_id);
    buffer_add_byte(out, '}');
}

bool hub_listing_save(const hub_listing *listing, const char *path, bough_error *error) {
    buffer text = {0};
    buffer_format(&text, "{\"format_version\": %d, \"files\": {", TREE_FORMAT_VERSION);
    for (size_t i = 0; i < listing->count; i++) {
        buffer_add_text(&text, i ? ",\n " : "\n ");
        write_entry(&text, &listing->files[i]);
    }
    buffer_add_text(&text, "\n}}\n");
    bool ok = buffer_check(&text, error) && path_replace(path, buffer_view(&text), error);
    buffer_free(&text);
    return ok;
}

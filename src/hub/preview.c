#include "hub/preview.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/load/kv_choice.h"
#include "engine/memory/budget.h"
#include "models/model.h"
#include "models/registry.h"
#include "text/tokenizer/tokenizer.h"

#include <inttypes.h>

/* A range request is as long as its offset in the file, so ranges double, within these bounds. */
enum { MIN_RANGE = 512 << 10, MAX_RANGE = 4 << 20 };

typedef struct preview preview;

typedef struct {
    preview *owner;
    const hub_file *entry;
} remote_file;

struct preview {
    const hub_source *source;
    char snapshot[PATH_BYTES]; /* with a final slash */
    remote_file *files;        /* one for each file of the listing */
    /* The range that was fetched last. */
    const hub_file *held;
    uint64_t start;
    buffer bytes;
    bool no_ranges;
};

static bool fetch_range(preview *self, const hub_file *entry, uint64_t start, uint64_t size,
                        bough_error *error) {
    buffer url = {0};
    hub_sink sink = hub_sink_into(&self->bytes);
    sink.size = size;
    sink.start = start;
    sink.is_part = true;
    buffer_truncate(&self->bytes, 0);
    bool ok = hub_file_url(self->source, entry, &url, error) &&
              hub_get(self->source->client, url.data, &sink, error);
    buffer_free(&url);
    self->held = ok ? entry : NULL;
    self->start = start;
    self->no_ranges |= sink.range_ignored;
    return ok || FAIL_IN(error, "%s", entry->path);
}

static bool read_remote(void *context, uint64_t offset, void *out, size_t bytes,
                        bough_error *error) {
    const hub_file *entry = ((remote_file *)context)->entry;
    preview *self = ((remote_file *)context)->owner;
    if (offset > entry->size || bytes > entry->size - offset)
        return FAIL(error, BOUGH_INVALID, "%s is cut off: it ends before byte %" PRIu64,
                    entry->path, offset + bytes);
    for (uint64_t at = offset, end = offset + bytes; at < end;) {
        bool held =
            self->held == entry && at >= self->start && at - self->start < self->bytes.length;
        uint64_t reach = MIN(MAX(at, MIN_RANGE), MAX_RANGE);
        if (!held && !fetch_range(self, entry, at, MIN(reach, entry->size - at), error))
            return false;
        size_t part = MIN(end, self->start + self->bytes.length) - at;
        memcpy((char *)out + (at - offset), self->bytes.data + (at - self->start), part);
        at += part;
    }
    return true;
}

static bool open_remote(void *context, file *out, const char *path, bough_error *error) {
    preview *self = context;
    const hub_listing *listing = self->source->listing;
    bool inside = slice_starts_with(slice_of(path), self->snapshot);
    const hub_file *entry =
        inside ? hub_listing_find(listing, path + strlen(self->snapshot)) : NULL;
    if (!entry) return FAIL(error, BOUGH_NOT_FOUND, "the repository has no %s", path);
    if (hub_has_file(self->source->repo, listing, entry)) return file_open(out, path, error);
    remote_file *remote = &self->files[entry - listing->files];
    *remote = (remote_file){self, entry};
    *out = (file){memory_text(path, strlen(path), error), -1, entry->size, .fetch = read_remote,
                  .context = remote};
    return out->path != NULL;
}

static bool check_model(const checkpoint *files, const hub_request *request, bough_error *error) {
    /* Whether a block drafter suits its target model is known only when both are loaded. */
    if (checkpoint_config(files)->draft.kind && (request->as_drafter || request->pull)) return true;
    plan steps;
    bool embeds =
        request->pull ? checkpoint_config(files)->embedding.pooling != 0 : request->as_embedder;
    if (!(embeds ? model_build_embedder : model_build_plan)(files, &steps, error)) return false;
    steps.kv = kv_choose(&steps, request->loading ? request->loading : &(bough_model_options){0});
    budget needs = budget_of(&steps, checkpoint_config(files)->context);
    model_free_plan(&steps);
    if (!request->pull && !embeds &&
        !budget_check(&needs, &request->limits, request->free_memory, error))
        return false;
    tokenizer *vocabulary = tokenizer_load(files, error);
    if (vocabulary) tokenizer_free(vocabulary);
    return vocabulary != NULL;
}

/* Removes the snapshot's folder from an error message, since the files are not there yet. */
static void drop_folder(char *message, const char *folder) {
    size_t length = strlen(folder);
    for (char *at = message; (at = strstr(at, folder));)
        memmove(at, at + length, strlen(at + length) + 1);
}

bool hub_preview(const hub_source *source, const char *name, const char *quant,
                 const hub_request *request, bough_error *error) {
    preview self = {source};
    char folder[PATH_BYTES], path[PATH_BYTES];
    if (!hub_snapshot_path(folder, source->repo, source->listing, "", error) ||
        !hub_snapshot_path(path, source->repo, source->listing, name, error) ||
        !path_format(self.snapshot, error, "%s/", folder))
        return false;
    self.files = NEW_ARRAY(remote_file, source->listing->count, error);
    if (!self.files) return false;
    const file_opener opener = {open_remote, &self};
    checkpoint *files = checkpoint_open_with(&FAMILIES, path, quant, &opener, error);
    bool ok = (files && check_model(files, request, error)) || self.no_ranges;
    if (!ok) drop_folder(error->message, self.snapshot);
    checkpoint_close(files);
    buffer_free(&self.bytes);
    free(self.files);
    return ok;
}

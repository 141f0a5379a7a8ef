/* Resolves a model's name to a local path: a file or folder, a cached download, or a new one. */
#include "hub/hub.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "checkpoint/checkpoint.h"
#include "hub/name.h"
#include "hub/pick.h"
#include "hub/preview.h"
#include "hub/rollback.h"
#include "hub/settings.h"
#include "models/registry.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

static const char DEFAULT_MODEL[] = "smollm3";

/* Smaller downloads skip hub_preview, which would cost nearly as much as the download. */
enum { LARGE_DOWNLOAD_BYTES = 32 << 20 };

void hub_model_free(hub_model *model) {
    free(model->path);
    free(model->quant);
    free(model->name);
    *model = (hub_model){0};
}

static bool copy_text(char **out, const char *text, bough_error *error) {
    *out = memory_text(text, strlen(text), error);
    return *out != NULL;
}

/* API responses name a local model by its file or folder name, without the path. A file's symbolic
 * link is not resolved, because in the cache it points to a hash. */
static bool use_local(const char *path, bool is_folder, hub_model *out, bough_error *error) {
    char *real = is_folder ? realpath(path, NULL) : NULL;
    slice name = slice_of(path_last_part(real ? real : path));
    if (slice_ends_with(name, ".gguf")) name.length -= strlen(".gguf");
    out->name = memory_text(name.data, name.length, error);
    free(real);
    return out->name && copy_text(&out->path, path, error);
}

static bool use_variant(const hub_repo *repo, const hub_listing *listing,
                        const hub_variant *variant, hub_model *out, bough_error *error) {
    char path[PATH_BYTES];
    return hub_snapshot_path(path, repo, listing, hub_variant_name(variant), error) &&
           copy_text(&out->path, path, error) &&
           (variant->gguf || !repo->quant || copy_text(&out->quant, repo->quant, error));
}

/* ---- From the cache ---- */

typedef struct {
    hub_model *found; /* its path is NULL until a model is found */
    int rank;
    bough_error miss; /* set if a cached listing has no such QUANT */
} search;

/* Without a QUANT, any complete variant will do, and the best of them wins. */
static bool search_snapshot(void *context, const hub_repo *repo, const hub_snapshot *snapshot,
                            bough_error *error) {
    search *state = context;
    const hub_variant *item = snapshot->variants.items, *end = item + snapshot->variants.count;
    if (repo->quant) {
        if (state->found->path) return true;
        item = hub_variant_choose(&snapshot->variants, repo->quant, error);
        if (!item && snapshot->listing.whole && !state->miss.status) state->miss = *error;
        if (!item) return true;
        end = item + 1;
    }
    for (uint64_t bytes; item < end && (!state->found->path || item->rank < state->rank); item++) {
        if (!hub_variant_is_cached(repo, &snapshot->listing, item, &bytes)) continue;
        state->rank = item->rank;
        hub_model_free(state->found);
        return use_variant(repo, &snapshot->listing, item, state->found, error);
    }
    return true;
}

/* ---- From the hub ---- */

static const hub_file *require(const hub_listing *listing, const char *path, bough_error *error) {
    const hub_file *entry = hub_listing_find(listing, path);
    if (!entry) error_set(error, BOUGH_UNSUPPORTED, "the repository has no %s", path);
    return entry;
}

static bool is_weights(const char *path) {
    return strcasestr(path, ".gguf") || slice_ends_with(slice_of(path), ".safetensors");
}

static bool fetch(const hub_source *source, hub_rollback *rollback, const char *path,
                  bough_error *error) {
    const hub_file *entry = require(source->listing, path, error);
    return entry && hub_rollback_note(rollback, source->listing, entry, is_weights(path), error) &&
           hub_fetch_file(source, entry, error);
}

/* Fetches the small files that say whether Bough can run a safetensors model, and which other files
 * it needs. */
static bool fetch_description(const hub_source *source, hub_rollback *rollback,
                              bough_error *error) {
    char config[PATH_BYTES];
    return fetch(source, rollback, HUB_CONFIG, error) &&
           hub_snapshot_path(config, source->repo, source->listing, HUB_CONFIG, error) &&
           checkpoint_check_config(&FAMILIES, config, NULL, error) &&
           (!hub_is_sharded(source->listing) || fetch(source, rollback, HUB_INDEX, error));
}

/* Fails before a long download if the repository lacks a file or the disk is too small. */
static bool check_ahead(const hub_source *source, const path_list *paths, uint64_t *needed,
                        bough_error *error) {
    const hub_repo *repo = source->repo;
    for (size_t i = 0; i < paths->count; i++) {
        const hub_file *entry = require(source->listing, paths->items[i], error);
        if (!entry) return false;
        if (!hub_has_file(repo, source->listing, entry) && !hub_has_blob(repo, entry))
            *needed += entry->size - hub_partial_bytes(repo, entry);
    }
    struct statvfs disk;
    /* Some network file systems report no blocks at all. */
    if (statvfs(repo->folder, &disk) != 0 || !disk.f_blocks) return true;
    uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    return *needed <= room ||
           FAIL(error, BOUGH_IO,
                "the download needs %s, but the disk that holds %s has %s free; free some space, "
                "or set HF_HOME to a folder on another disk",
                size_in_words(*needed).text, repo->cache, size_in_words(room).text);
}

static bool fetch_some(const hub_source *source, hub_rollback *rollback, const path_list *paths,
                       bool weights, bough_error *error) {
    for (size_t i = 0; i < paths->count; i++)
        if (is_weights(paths->items[i]) == weights &&
            !fetch(source, rollback, paths->items[i], error))
            return false;
    return true;
}

/* refs/main is updated last, so that an interrupted update leaves the old revision in use. */
static bool fetch_variant(const hub_source *source, const hub_variant *variant,
                          const hub_request *request, bough_error *error) {
    path_list paths = {0};
    uint64_t needed = 0;
    const char *quant = request->quant || variant->gguf ? request->quant : source->repo->quant;
    hub_rollback rollback;
    bool ok = hub_rollback_begin(&rollback, source->repo, source->listing, error) &&
              (variant->gguf || fetch_description(source, &rollback, error)) &&
              hub_variant_files(source->repo, source->listing, variant, &paths, error) &&
              (!request->with_vision ||
               hub_variant_tower_files(source->listing, variant, &paths, error)) &&
              check_ahead(source, &paths, &needed, error) &&
              fetch_some(source, &rollback, &paths, false, error) &&
              (needed < LARGE_DOWNLOAD_BYTES ||
               hub_preview(source, hub_variant_name(variant), quant, request, error)) &&
              fetch_some(source, &rollback, &paths, true, error);
    path_list_free(&paths);
    ok = ok && hub_snapshot_finish(source->repo, source->listing, error);
    hub_rollback_end(&rollback, !ok);
    return ok;
}

static const hub_variant *choose_variant(const hub_repo *repo, const catalog_entry *unpicked,
                                         const hub_snapshot *newest, const hub_request *request,
                                         bough_error *error) {
    catalog_offer picked = {0};
    bool may_shrink = !unpicked && !repo->quant && !request->as_drafter && !request->as_embedder;
    if ((unpicked && !hub_pick_offered(unpicked, repo, newest, request, &picked, error)) ||
        (may_shrink && !hub_pick_smaller(repo, newest, request, &picked, error)))
        return NULL;
    return hub_variant_choose(&newest->variants, *picked.label ? picked.label : repo->quant, error);
}

/* Downloads from the newest revision. `unpicked` is the catalog entry whose file is still to be
 * chosen, or NULL. If the hub cannot be reached, the error includes `miss`, since a mistyped QUANT
 * is then the likelier cause. */
static bool pull(const hub_repo *repo, const catalog_entry *unpicked, const hub_request *request,
                 const bough_error *miss, hub_model *out, bough_error *error) {
    hub_snapshot newest = {0};
    hub_source source = {hub_client_open(error), repo, &newest.listing, request->progress,
                         request->context};
    bool ok = source.client && hub_fetch_listing(source.client, repo, &newest.listing, error);
    if (!ok && miss->status) error_prefix(error, "%s; looking for a newer revision", miss->message);
    if (ok && hub_client_dropped_token(source.client) && request->say)
        request->say("warning: the hub rejected the token in HF_TOKEN or the token file, which may "
                     "have expired; going on without it");
    ok = ok && hub_variants_of(repo, &newest.listing, &newest.variants, error);
    const hub_variant *chosen = ok ? choose_variant(repo, unpicked, &newest, request, error) : NULL;
    ok = chosen && fetch_variant(&source, chosen, request, error) &&
         use_variant(repo, &newest.listing, chosen, out, error);
    out->asked_hub = true;
    free(newest.variants.items);
    hub_listing_free(&newest.listing);
    hub_client_close(source.client);
    return ok;
}

static bool use_cached(const hub_repo *repo, const catalog_entry *unpicked,
                       const hub_request *request, search *state, bough_error *error) {
    if (!unpicked) return hub_each_snapshot(repo, search_snapshot, state, error);
    catalog_offer picked;
    if (!hub_pick_cached(unpicked, repo, request, &picked, error)) return false;
    hub_repo narrowed = *repo;
    narrowed.quant = picked.label;
    return !*picked.label || hub_each_snapshot(&narrowed, search_snapshot, state, error);
}

static bool use_repo(const hub_repo *repo, const catalog_entry *known, const hub_request *request,
                     hub_model *out, bough_error *error) {
    catalog_entry alone = known ? catalog_without_drafter(known) : (catalog_entry){0};
    const catalog_entry *unpicked = repo->quant ? NULL : known;
    if (unpicked && !request->with_drafter) unpicked = &alone;
    search cached = {out};
    if ((!request->pull || hub_is_offline()) &&
        !use_cached(repo, unpicked, request, &cached, error))
        return false;
    if (out->path) return true;
    if (request->cache_only) return FAIL(error, BOUGH_NOT_FOUND, "it is not in the cache");
    if (!hub_is_offline()) return pull(repo, unpicked, request, &cached.miss, out, error);
    if (cached.miss.status) return FAIL(error, cached.miss.status, "%s", cached.miss.message);
    return FAIL(error, BOUGH_NOT_FOUND, "%s %s, and HF_HUB_OFFLINE forbids a download",
                path_is_folder(repo->folder) ? "not complete in" : "not in", repo->cache);
}

static bool refuse_path(const char *model, bough_error *error) {
    if (errno != ENOENT && errno != ENOTDIR) return FAIL_SYSTEM(error, "cannot open %.500s", model);
    const char *colon = strrchr(model, ':');
    char before[PATH_BYTES];
    bool has_quant = colon && path_format(before, error, "%.*s", (int)(colon - model), model) &&
                     (path_is_folder(before) || path_is_file(before));
    buffer advice = {0};
    buffer_add_text(&advice,
                    has_quant
                        ? "a local model takes --quant, not :QUANT"
                        : "a model on Hugging Face is named OWNER/REPO[:QUANT], or by an alias: ");
    if (!has_quant) catalog_write_aliases(&advice);
    error_set(error, BOUGH_NOT_FOUND, "no such file or folder: '%.500s' (%s)", model,
              buffer_view(&advice).data);
    buffer_free(&advice);
    return false;
}

/* Prefixes the error with the model's name. If a folder called "models" exists, "models/llama" was
 * probably meant as a path, and the message says so. */
static void name_the_model(const hub_repo *repo, bough_error *error) {
    char owner[sizeof repo->id];
    snprintf(owner, sizeof owner, "%.*s", (int)strcspn(repo->id, "/"), repo->id);
    if (path_is_folder(owner) && !path_is_folder(repo->folder))
        error_prefix(error, "no such file or folder: '%s'; as a Hugging Face model", repo->id);
    else
        error_prefix(error, "%s", repo->id);
}

/* `unopened` is the errno from trying the name as a path. */
static bool use_download(const char *model, int unopened, const hub_request *request,
                         hub_model *out, bough_error *error) {
    char name[PATH_BYTES];
    hub_repo repo;
    if (!hub_plain_name(name, model, HUB_LENIENT, error)) return false;
    const catalog_entry *known = catalog_find(name);
    if (!known && !hub_is_repo_name(name)) {
        errno = unopened;
        return refuse_path(model, error);
    }
    if (!hub_repo_locate(&repo, name, error)) return false;
    if (request->as_drafter) repo.scope = HUB_DRAFTERS;
    catalog_offer preset;
    if (known && known->quant && !repo.quant) {
        preset = hub_pick_preset(known, request);
        repo.quant = preset.label;
    }
    bool ok = use_repo(&repo, known, request, out, error) && copy_text(&out->name, name, error);
    out->drafter = catalog_drafter_of(repo.id);
    if (!ok) name_the_model(&repo, error);
    return ok;
}

bool hub_resolve(const char *model, const hub_request *request, hub_model *out,
                 bough_error *error) {
    *out = (hub_model){0};
    struct stat status;
    bool ok = model && stat(model, &status) == 0
                  ? use_local(model, S_ISDIR(status.st_mode), out, error)
                  : use_download(model ? model : DEFAULT_MODEL, errno, request, out, error);
    if (!ok) hub_model_free(out);
    return ok;
}

/* Opening a model, and the calls that need only its tokenizer. */
#include "engine/load/model.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "checkpoint/fingerprint.h"
#include "engine/load/kv_choice.h"
#include "engine/load/placement.h"
#include "engine/load/weight_watch.h"
#include "engine/speculative/choose.h"
#include "models/model.h"
#include "models/registry.h"
#include "plan/attention.h"

bool model_check_threads(int threads, bough_error *error) {
    return (threads >= 0 && threads <= MAX_THREADS) ||
           FAIL(error, BOUGH_INVALID, "threads must be from 0 to %d, not %d", MAX_THREADS, threads);
}

static bool copy_template(const char *source, const char **copy, bough_error *error) {
    *copy = source ? memory_text(source, strlen(source), error) : NULL;
    return *copy || !source;
}

static bool copy_configs(bough_model *model, const checkpoint *files, bough_error *error) {
    const text_config *text = checkpoint_text_config(files);
    model->config = *checkpoint_config(files);
    model->text = *text;
    model->text.tool_chat_template = NULL;
    return copy_template(text->chat_template, &model->text.chat_template, error) &&
           copy_template(text->tool_chat_template, &model->text.tool_chat_template, error);
}

static bool add_token(token_list *list, bough_token token, bough_error *error) {
    if (!GROW(list->items, list->capacity, list->count + 1, error)) return false;
    list->items[list->count++] = token;
    return true;
}

tokenizer *model_tokenizer(const checkpoint *files, bough_error *error) {
    tokenizer *vocabulary = tokenizer_load(files, error);
    int rows = checkpoint_config(files)->vocabulary;
    if (!vocabulary || tokenizer_size(vocabulary) <= rows) return vocabulary;
    FAIL(error, BOUGH_INVALID,
         "the tokenizer has ids up to %d, but the model's vocabulary has only %d tokens",
         tokenizer_size(vocabulary) - 1, rows);
    tokenizer_free(vocabulary);
    return NULL;
}

static bool load_vocabulary(bough_model *model, const checkpoint *files, bough_error *error) {
    model->vocabulary = model_tokenizer(files, error);
    if (!model->vocabulary) return false;
    int size = tokenizer_size(model->vocabulary), rows = model->config.vocabulary;
    for (bough_token token = 0; token < rows; token++) {
        size_t length = tokenizer_piece(model->vocabulary, token).length;
        model->tokens.longest_piece = MAX(model->tokens.longest_piece, length);
        bool stops = token < size && tokenizer_is_stop(model->vocabulary, token);
        if (stops && !add_token(&model->tokens.stops, token, error)) return false;
        if (!stops && !length && !add_token(&model->tokens.unused, token, error)) return false;
    }
    return true;
}

/* Makes the plan read its quantised tensors through the quant cache. Returns NULL if there can be
 * none. */
static quant_cache *use_quant_cache(plan *steps, const checkpoint *files, const char *path,
                                    const bough_model_options *options, load_progress progress,
                                    bough_error *why) {
    const char *folder = options->prepared_folder;
    const scan_settings scan = {.threads = options->threads, .progress = progress};
    quant_cache *copy = folder ? quant_cache_open(files, path, folder, scan, why) : NULL;
    for (size_t i = 0; copy && i < steps->weight_count; i++)
        steps->weights[i].source = quant_cache_tensor(copy, steps->weights[i].source);
    return copy;
}

static bool quantises(const plan *steps, const checkpoint *files, const quant_cache *copy) {
    return checkpoint_preset(files) && plan_is_quantised(steps) &&
           !(copy && quant_cache_is_complete(copy));
}

static bool add_to_fingerprint(bough_model *model, const checkpoint *files, uint64_t weights,
                               bough_error *error) {
    uint64_t settings;
    if (!fingerprint_settings(files, &settings, error)) return false;
    model->fingerprint = fingerprint_add(fingerprint_add(model->fingerprint, settings), weights);
    return true;
}

static bool load_weights(bough_model *model, const checkpoint *files, const draft_choice *draft,
                         const bough_model_options *options, load_progress progress,
                         bough_error *error) {
    /* This may wait for another process that is loading the same model, so free memory is measured
     * only afterwards. */
    quant_cache *copy = use_quant_cache(&model->steps, files, options->path, options, progress,
                                        &model->notes.why_no_quant_cache);
    if (!copy && model->notes.why_no_quant_cache.status)
        model->notes.quant_cache = QUANT_CACHE_WITHOUT;
    if (!quantises(&model->steps, files, copy)) progress.report = NULL;
    weight_watch *watch = weight_watch_open(&model->steps, progress, error);
    const placement_job job = draft_placement_job(model, draft, options);
    const device_settings settings = {options->threads, options->shader_folder};
    if (watch) model->device = placement_open(model->placed, &job, &settings, error);
    uint64_t weights = watch ? weight_watch_close(watch) : 0;
    if (copy) model->notes.quant_cache = quant_cache_close(copy, &model->notes.why_no_quant_cache);
    if (!model->device) return false;
    model->fingerprint = placement_fingerprint(model->placed);
    return add_to_fingerprint(model, files, weights, error);
}

/* The drafter is part of the fingerprint if its keys and values are cached with the model's. */
static bool load_drafter(bough_model *model, const draft_choice *draft,
                         const bough_model_options *options, load_progress progress,
                         bough_error *error) {
    if (!draft->files) return true;
    bough_error ignored; /* a drafter is small, so quantising it again is quick */
    quant_cache *copy = use_quant_cache(&model->draft_steps, draft->files, draft->path, options,
                                        progress, &ignored);
    if (!quantises(&model->draft_steps, draft->files, copy)) progress.report = NULL;
    weight_watch *watch = weight_watch_open(&model->draft_steps, progress, error);
    bool ok = watch && draft_load(model, draft, error);
    uint64_t weights = watch ? weight_watch_close(watch) : 0;
    if (copy) quant_cache_close(copy, &ignored);
    model->draft_fingerprint = weights;
    return ok && (!model->draft_model->page_bytes ||
                  add_to_fingerprint(model, draft->files, weights, error));
}

/* The drafter runs on the device that has the model's head, so the model must have been placed. */
static uint64_t drafter_host_scratch(const bough_model *model) {
    const device_info *device = model->placed->shares[0].device;
    memory_needs needs = device_needs(device, &model->draft_steps);
    return device_is_gpu(device) ? needs.host : needs.scratch;
}

static void describe(bough_model *model, const checkpoint *files, const draft_choice *draft) {
    const bough_error *note = &model->placed->choice.note;
    model->info = (bough_model_info){
        .architecture = model->config.architecture,
        .device = model->device->device,
        .threads = model->device->threads,
        .vocabulary = model->config.vocabulary,
        .context = model->config.context,
        .parameters = checkpoint_parameters(files),
        .weight_bytes = model->device->weight_bytes,
        .kv_bytes_per_token = model->device->page_bytes / PAGE_TOKENS,
        .sampling = model->text.sampling,
        .draft = model->draft_model ? model->draft_model->kind
                 : draft->off       ? "off"
                                    : "lookup",
        .key_type = kv_type_name(model->steps.kv.keys),
        .value_type = kv_type_name(model->steps.kv.values),
        .image_token = model->tower ? vision_placeholder(model->tower->processor) : -1,
        .device_note = note->status ? note->message : NULL,
    };
}

static bool load(bough_model *model, const bough_model_options *options, load_progress progress,
                 bough_error *error) {
    if (!options->path) return FAIL(error, BOUGH_INVALID, "the model's path is missing");
    if (!model_check_threads(options->threads, error)) return false;
    const device_wish wish = {options->device, options->gpu_layers};
    model->placed = NEW(placement, error);
    if (!model->placed || !kv_check_names(options, error) ||
        !device_choose(&wish, &model->placed->choice, error))
        return false;
    checkpoint *files = checkpoint_open(&FAMILIES, options->path, options->quant, error);
    if (!files) return false;
    draft_choice draft = {0};
    bool ok = copy_configs(model, files, error) && model_build_plan(files, &model->steps, error) &&
              load_vocabulary(model, files, error) &&
              tower_choose(files, model->vocabulary, options, &model->tower,
                           &model->notes.why_no_tower, error);
    if (ok) model->steps.kv = kv_choose(&model->steps, options);
    ok = ok && draft_choose(model, files, options, &draft, error);
    /* A plan's needs can be asked only before its weights are loaded. */
    if (ok) model->scratch_bytes = budget_scratch(&model->steps);
    /* Parsing a tokenizer takes much memory: hand it back before the weights take theirs. */
    memory_trim();
    ok = ok && load_weights(model, files, &draft, options, progress, error);
    if (ok && draft.files) model->scratch_bytes += drafter_host_scratch(model);
    ok = ok && load_drafter(model, &draft, options, progress, error);
    if (ok && model->tower)
        tower_set_host(model->tower, model->device, model->placed->shares[0].device);
    if (ok) describe(model, files, &draft);
    checkpoint_close(draft.files);
    checkpoint_close(files);
    memory_trim();
    return ok;
}

bough_model *model_open(const bough_model_options *options, load_progress progress,
                        bough_error *error) {
    bough_model *model = NEW(bough_model, error);
    if (model && encoder_queue_open(&model->encoders.queue, error) &&
        load(model, options, progress, error))
        return model;
    bough_model_close(model);
    return NULL;
}

bough_model *bough_model_open(const bough_model_options *options, bough_error *error) {
    if (!CHECK_OPTIONS(options, error)) return NULL;
    return model_open(options, (load_progress){0}, error);
}

void bough_model_close(bough_model *model) {
    if (!model) return;
    INVARIANT(!atomic_load(&model->has_engine));
    tower_free(model->tower);
    if (model->draft_model) model->draft_model->close(model->draft_model);
    model_free_plan(&model->draft_steps);
    if (model->device) model->device->close(model->device);
    model_free_plan(&model->steps);
    free(model->placed);
    lexicon_free(atomic_load(&model->tokens.words));
    if (model->vocabulary) tokenizer_free(model->vocabulary);
    free(model->tokens.unused.items);
    free(model->tokens.stops.items);
    free((char *)model->text.chat_template);
    free((char *)model->text.tool_chat_template);
    encoder_queue_close(&model->encoders.queue);
    free(model);
}

const bough_model_info *bough_model_describe(const bough_model *model) { return &model->info; }

kv_cache_config model_kv_cache_config(const bough_model *model) {
    return (kv_cache_config){
        .device = model->device,
        .draft_model = model->draft_model,
        .uses_gpu = model->placed->gpu_count > 0,
        .has_window = plan_ring_window(&model->steps) > 0,
        .stops = model->tokens.stops,
        .fingerprint = model->fingerprint,
        .kv = model->steps.kv,
        .vocabulary = model->info.vocabulary,
        .tower_on_cpu = model->tower && model->tower->network.on_cpu,
    };
}

const lexicon *model_lexicon(const bough_model *model, bough_error *error) {
    _Atomic(lexicon *) *shared = &((bough_model *)model)->tokens.words;
    lexicon *known = atomic_load(shared);
    lexicon *made = known ? NULL : lexicon_new(model->vocabulary, error);
    if (made && atomic_compare_exchange_strong(shared, &known, made)) return made;
    lexicon_free(made);
    return known;
}

bool model_check_vision(const bough_model *model, bough_error *error) {
    return model->tower || FAIL(error, BOUGH_UNSUPPORTED, "this model takes no images: %s",
                                model->notes.why_no_tower.reason);
}

bool model_check_devices(const bough_model *model, bough_error *error) {
    backend *beside = model->draft_model ? model->draft_model->device : NULL;
    return backend_works(model->device, error) && (!beside || backend_works(beside, error));
}

bool model_check_token(const bough_model *model, bough_token token, const char *field, size_t index,
                       bough_error *error) {
    if (token >= 0 && token < model->info.vocabulary) return true;
    return FAIL(error, BOUGH_INVALID, "%s[%zu] is token %d, but this model's ids run from 0 to %d",
                field, index, token, model->info.vocabulary - 1);
}

bool bough_tokenize(const bough_model *model, const char *text, size_t length, unsigned flags,
                    bough_token **tokens, size_t *count, bough_error *error) {
    token_list list = {0};
    if (!tokenizer_encode(model->vocabulary, (slice){text, length}, NULL, flags, &list, error)) {
        free(list.items);
        return false;
    }
    *tokens = list.items;
    *count = list.count;
    return true;
}

bool bough_detokenize(const bough_model *model, const bough_token *tokens, size_t count,
                      char **text, size_t *length, bough_error *error) {
    for (size_t i = 0; i < count; i++)
        if (!model_check_token(model, tokens[i], "tokens", i, error)) return false;
    buffer out = {0};
    buffer_add_text(&out, "");
    tokenizer_decode(model->vocabulary, tokens, count, &out);
    if (!buffer_check(&out, error)) {
        buffer_free(&out);
        return false;
    }
    *text = out.data;
    *length = out.length;
    return true;
}

void bough_free(void *memory) { free(memory); }

const char *bough_version(void) { return BOUGH_VERSION; }

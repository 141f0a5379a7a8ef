#include "cli/runner.h"

#include "base/units.h"
#include "cli/terminal/terminal.h"
#include "engine/engine.h"
#include "engine/kv_cache/disk/folder.h"
#include "engine/load/placement.h"
#include "hub/settings.h"

/* Deletes expired prompts of earlier runs, even though the disk cache is off in this one. */
static void sweep_unused_folder(void) {
    char folder[PATH_BYTES];
    bough_error why;
    if (hub_prompt_folder(folder, &why) && !cache_folder_sweep(folder, &why))
        cli_warn("expired prompts could not be deleted from the disk cache", &why);
}

static bool start_engine(runner *out, bough_engine_options limits, bough_error *error) {
    char folder[PATH_BYTES];
    bough_error why = {0};
    if (limits.cache_disk && hub_prompt_folder(folder, &why)) limits.cache_folder = folder;
    if (!limits.cache_disk) sweep_unused_folder();
    if (limits.cache_disk == DISK_BY_DEFAULT) limits.cache_disk = 0;
    out->engine = bough_engine_start(out->model, &limits, error);
    if (out->engine && limits.cache_folder) engine_disk_bound(out->engine, &why);
    if (why.status) cli_warn("continuing without a disk cache (BOUGH_HOME sets its folder)", &why);
    if (out->engine && hub_tuning_folder(folder, &why))
        engine_keep_calibration(out->engine, folder);
    return out->engine != NULL;
}

static void warn_if_no_vision(const runner *running) {
    bough_error why = running->model->notes.why_no_tower.fault;
    if (running->model->tower) engine_check_vision(running->engine, &why);
    if (why.status) cli_warn("continuing without image input", &why);
}

/* `quant` is NULL if there is a chat model, since --quant then applies to that. */
static bool find_embedder(runner *out, const char *name, const char *quant, bough_error *error) {
    return cli_resolve(name, (hub_request){.as_embedder = true, .quant = quant},
                       &out->found_embedder, error) ||
           FAIL_IN(error, "--embed-model");
}

static bool open_embedder(runner *out, const bough_model_options *wanted, uint64_t max_memory,
                          bough_error *error) {
    const hub_model *found = &out->found_embedder;
    char shaders[PATH_BYTES];
    bough_embedder_options options = {
        .path = found->path,
        .quant = !out->model && wanted->quant ? wanted->quant : found->quant,
        .beside = out->model,
        .device = wanted->device,
        .threads = wanted->threads,
        .shader_folder = hub_shader_folder(shaders, error) ? shaders : NULL,
        .max_memory = max_memory,
    };
    out->embedder = bough_embedder_open(&options, error);
    return out->embedder || FAIL_IN(error, "--embed-model");
}

bool runner_start(runner *out, const bough_model_options *wanted,
                  const bough_engine_options *limits, bough_error *error) {
    return runner_start_with(out, wanted, NULL, limits, error);
}

bool runner_start_with(runner *out, const bough_model_options *wanted, const char *embed_model,
                       const bough_engine_options *limits, bough_error *error) {
    *out = (runner){0};
    if (!jinja_check_clock(error)) return false;
    if (embed_model && !find_embedder(out, embed_model, wanted->path ? NULL : wanted->quant, error))
        return false;
    if (embed_model && !wanted->path) return open_embedder(out, wanted, limits->max_memory, error);
    bough_model_options options = *wanted;
    options.context = limits->context;
    options.parallel = limits->parallel;
    options.max_memory = limits->max_memory;
    out->model = cli_load(&options, &out->found, error);
    if (!out->model) return false;
    out->chat = chat_template_load(&out->model->text, out->model->vocabulary, &out->why_no_chat);
    if (!out->chat && out->why_no_chat.status == BOUGH_NO_MEMORY) return FAIL_MEMORY(error);
    if (embed_model && !open_embedder(out, wanted, limits->max_memory, error)) return false;
    if (!start_engine(out, *limits, error)) return false;
    warn_if_no_vision(out);
    return true;
}

void runner_stop(runner *running) {
    bough_engine_stop(running->engine);
    bough_embedder_close(running->embedder);
    hub_model_free(&running->found_embedder);
    if (running->chat) chat_template_free(running->chat);
    cli_close(running->model);
    found_models_free(&running->found);
}

bool runner_check_chat(const runner *running, bough_error *error) {
    if (running->chat) return true;
    *error = running->why_no_chat;
    return FAIL_IN(error, "cannot chat with %s", running->found.model.name);
}

static void describe_drafter(const hub_model *found, const char *kind, FILE *out) {
    fputs("draft    ", out);
    if (found->name) {
        terminal_write(out, slice_of(found->name));
        fprintf(out, " (%s) and lookup\n", kind);
    } else {
        fprintf(out, "%s%s\n", kind, slice_is(slice_of(kind), "mtp") ? " and lookup" : "");
    }
}

static void describe_share(const split_share *share, bool has_head, FILE *out) {
    fprintf(out, "         %s", share->device->id);
    if (device_is_gpu(share->device)) {
        fputs(" (", out);
        terminal_write(out, slice_of(share->device->gpu.name));
        fputc(')', out);
    }
    int layers = split_layers(share->sections);
    if (layers)
        fprintf(out, ": %d layer%s%s\n", layers, layers == 1 ? "" : "s",
                has_head ? " and the head" : "");
    else
        fputs(": the embedding table\n", out);
}

static void describe_device(const char *device, int threads, FILE *out) {
    fprintf(out, "device   %s, %d thread%s\n", device, threads, threads == 1 ? "" : "s");
}

static void describe_devices(const bough_model *model, FILE *out) {
    const placement *placed = model->placed;
    describe_device(model->info.device, model->info.threads, out);
    for (int i = 0; i < placed->share_count && (placed->gpu_count || placed->share_count > 1); i++)
        describe_share(&placed->shares[i], i == 0, out);
    if (placed->choice.note.status != BOUGH_NOT_FOUND) return;
    fputs("         ", out);
    terminal_write(out, slice_of(placed->choice.note.message));
    fputc('\n', out);
}

static void describe_tower(const loaded_tower *vision_tower, FILE *out) {
    fputs("images   encoded by ", out);
    terminal_write(out, slice_of(vision_tower->mmproj ? path_last_part(vision_tower->mmproj)
                                                      : "the model's vision tower"));
    fprintf(out, "%s, which uses up to %s once an image arrives\n",
            vision_tower->network.on_cpu ? " on the CPU" : "",
            size_in_words(vision_tower->bytes).text);
}

static void describe_memory(const runner *running, FILE *out) {
    const bough_engine *engine = running->engine;
    const memory_plan *memory = engine_memory(engine);
    fprintf(out, "memory   up to %s: weights %s, ", size_in_words(memory_plan_total(memory)).text,
            size_in_words(memory->weights).text);
    if (memory->drafter) fprintf(out, "drafter %s, ", size_in_words(memory->drafter).text);
    if (memory->encoders) fprintf(out, "encoders %s, ", size_in_words(memory->encoders).text);
    fprintf(out, "scratch %s, states %s, KV and cache %s\n", size_in_words(memory->scratch).text,
            size_in_words(memory->states).text, size_in_words(memory->pool).text);
    if (memory->has_vision) describe_tower(running->model->tower, out);
    bough_error reported;
    uint64_t disk = engine_disk_bound(engine, &reported);
    if (disk) fprintf(out, "disk     up to %s of cached prompts\n", size_in_words(disk).text);
}

static void describe_embedder(const runner *running, FILE *out) {
    const bough_embedder_info *info = bough_embedder_describe(running->embedder);
    fputs("embeds   ", out);
    terminal_write(out, slice_of(running->found_embedder.name));
    fprintf(out, " (%s, %s): %d dimensions, %s pooling, up to %d tokens\n", info->architecture,
            size_in_words(info->weight_bytes).text, info->dimensions, info->pooling, info->context);
    if (!running->model) describe_device(info->device, info->threads, out);
}

void runner_describe(const runner *running, FILE *out) {
    if (running->embedder) describe_embedder(running, out);
    if (!running->model) return;
    const bough_model_info *info = bough_model_describe(running->model);
    fputs("model    ", out);
    terminal_write(out, slice_of(running->found.model.name));
    fprintf(out, " (%s, %s)\n", info->architecture, size_in_words(info->weight_bytes).text);
    describe_drafter(&running->found.drafter, info->draft, out);
    fprintf(out, "KV cache %s keys, %s values, %s per token\n", info->key_type, info->value_type,
            size_in_words(info->kv_bytes_per_token).text);
    describe_devices(running->model, out);
    fprintf(out, "context  %d tokens\n", bough_engine_context(running->engine));
    describe_memory(running, out);
}

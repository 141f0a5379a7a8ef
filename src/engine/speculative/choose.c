#include "engine/speculative/choose.h"

#include "base/machine.h"
#include "base/numbers.h"
#include "engine/load/placement.h"
#include "engine/speculative/block.h"
#include "engine/speculative/mtp.h"
#include "engine/speculative/small_model.h"
#include "models/model.h"
#include "models/registry.h"

static const char SMALL_MODEL_QUANT[] = "q4_k";

static bool is_quantised(const checkpoint *files) {
    for (size_t i = 0; i < checkpoint_tensor_count(files); i++)
        if (!type_is_float(checkpoint_tensor(files, i)->type)) return true;
    return false;
}

/* Models of one family may differ in their control tokens, and in how many ids they have. */
static bool check_same_tokens(const tokenizer *own, const checkpoint *files, bough_error *error) {
    tokenizer *other = tokenizer_load(files, error);
    if (!other) return false;
    int shared = MIN(tokenizer_size(own), tokenizer_size(other));
    bough_token token = 0;
    while (token < shared &&
           (tokenizer_is_control(own, token) || tokenizer_is_control(other, token) ||
            slice_equal(tokenizer_piece(own, token), tokenizer_piece(other, token))))
        token++;
    tokenizer_free(other);
    return token == shared ||
           FAIL(error, BOUGH_INVALID,
                "its tokenizer is not the model's: token %d stands for another text", token);
}

static network_kind kind_of(const draft_choice *choice) {
    return checkpoint_config(choice->files)->draft.kind;
}

static bool plan_small_model(bough_model *model, draft_choice *out, bough_error *error) {
    if (plan_is_quantised(&model->steps) && !is_quantised(out->files)) {
        checkpoint_close(out->files);
        out->files = checkpoint_open(&FAMILIES, out->path, SMALL_MODEL_QUANT, error);
    }
    if (!out->files || !model_build_plan(out->files, &model->draft_steps, error)) return false;
    model->draft_steps.kv = model->steps.kv;
    return check_same_tokens(model->vocabulary, out->files, error);
}

/* A drafter in floats is quantised if the model is, and it takes the model's KV types. */
static bool plan_drafter(bough_model *model, const checkpoint *files, draft_choice *out,
                         bough_error *error) {
    if (kind_of(out) == NETWORK_MODEL) return plan_small_model(model, out, error);
    if (plan_is_quantised(&model->steps)) checkpoint_quantise_drafter(out->files);
    return model_build_drafter(files, &model->steps, out->files, &model->draft_steps, &out->heads,
                               error);
}

static bool plan_mtp(bough_model *model, const checkpoint *files, const char *path,
                     draft_choice *out, bough_error *error) {
    if (!checkpoint_has_mtp(files))
        return FAIL(error, BOUGH_INVALID, "%s has no MTP head to draft with", path);
    out->path = path;
    out->files = checkpoint_open_mtp(&FAMILIES, path, error);
    return (out->files && plan_drafter(model, files, out, error)) || FAIL_IN(error, "the MTP head");
}

/* An MTP head that the user did not ask for must not stop the model from loading. */
static bool try_mtp(bough_model *model, const checkpoint *files, const bough_model_options *options,
                    draft_choice *out, bough_error *error) {
    bough_error why;
    if (!checkpoint_has_mtp(files)) return true;
    if (plan_mtp(model, files, options->path, out, &why)) {
        const placement_job job = draft_placement_job(model, out, options);
        if (placement_make(model->placed, &job, &why)) return true;
    }
    model->notes.why_no_mtp = why;
    checkpoint_close(out->files);
    *out = (draft_choice){0};
    model_free_plan(&model->draft_steps);
    kv_types kv = model->steps.kv;
    model_free_plan(&model->steps);
    bool ok = model_build_plan(files, &model->steps, error);
    model->steps.kv = kv;
    return ok;
}

bool draft_choose(bough_model *model, const checkpoint *files, const bough_model_options *options,
                  draft_choice *out, bough_error *error) {
    const char *name = options->draft ? options->draft : "auto";
    out->off = strcmp(name, "off") == 0;
    if (out->off || strcmp(name, "lookup") == 0) return true;
    if (strcmp(name, "auto") == 0) return try_mtp(model, files, options, out, error);
    if (strcmp(name, "mtp") == 0) return plan_mtp(model, files, options->path, out, error);
    out->path = name;
    out->files = checkpoint_open(&FAMILIES, name, NULL, error);
    return (out->files && plan_drafter(model, files, out, error)) ||
           FAIL_IN(error, "the drafter %s", name);
}

/* A small model has pages of its own, a fixed number for each sequence. */
static memory_needs small_model_needs(const device_info *device, const plan *steps) {
    memory_needs needs = device_needs(device, steps);
    needs.state += SMALL_MODEL_SLOTS / PAGE_TOKENS * needs.page;
    needs.page = 0;
    return needs;
}

static memory_needs feature_drafter_needs(const device_info *device, const plan *steps) {
    memory_needs needs = device_needs(device, steps);
    needs.weights += budget_host_weights(steps);
    needs.state += feature_drafter_backlog_bytes(steps);
    return needs;
}

placement_job draft_placement_job(const bough_model *model, const draft_choice *choice,
                                  const bough_model_options *options) {
    placement_job job = {&model->steps,
                         model->config.context,
                         {options->context, options->parallel, options->max_memory},
                         machine_free_memory()};
    if (!choice->files) return job;
    job.draft_steps = &model->draft_steps;
    job.draft_needs = kind_of(choice) == NETWORK_MODEL ? small_model_needs : feature_drafter_needs;
    return job;
}

static drafter *load_small_model(bough_model *model, const model_config *config,
                                 bough_error *error) {
    backend *device = model->device->open_beside(model->device, &model->draft_steps, error);
    return device ? small_model_open(device, config->vocabulary, config->context, error) : NULL;
}

bool draft_load(bough_model *model, const draft_choice *choice, bough_error *error) {
    if (!choice->files) return true;
    const feature_drafter_parts parts = {choice->files, &model->draft_steps, choice->heads,
                                         model->device};
    switch (kind_of(choice)) {
    case NETWORK_MODEL:
        model->draft_model = load_small_model(model, checkpoint_config(choice->files), error);
        break;
    case NETWORK_MTP: model->draft_model = mtp_open(&parts, error); break;
    case NETWORK_BLOCK: model->draft_model = block_drafter_open(&parts, error); break;
    }
    return model->draft_model != NULL;
}

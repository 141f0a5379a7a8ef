#include "models/model.h"

#include "models/blocks.h"
#include "models/drafters/dflash_config.h"

#include <stdlib.h>
#include <string.h>

static bool plan_uses(const plan *built, const tensor *source) {
    for (size_t i = 0; i < built->weight_count; i++)
        if (built->weights[i].source == source) return true;
    return false;
}

/* If no step reads a tensor, the model has an operation that the family's code leaves out, and its
 * output would be wrong. */
static bool check_all_used(const builder *build) {
    for (size_t i = 0; i < checkpoint_tensor_count(build->files); i++) {
        const tensor *each = checkpoint_tensor(build->files, i);
        if (!plan_uses(build->out, each) && !may_be_unbound(build, each))
            return FAIL(build->error, BOUGH_UNSUPPORTED,
                        "tensor %s has no place in a %s model of %d layers", each->name,
                        build->config->architecture, build->config->layers);
    }
    return true;
}

static bool run_builder(builder *build, void (*family)(builder *build)) {
    build->layer = NO_LAYER;
    family(build);
    if (!build->failed && check_all_used(build)) return true;
    model_free_plan(build->out);
    return false;
}

static bool build_model(const checkpoint *files, const draft_config *drafter, plan *out,
                        bough_error *error) {
    *out = (plan){0};
    const model_config *config = checkpoint_config(files);
    if (config->draft.kind)
        return FAIL(error, BOUGH_INVALID,
                    "this is a block drafter, which cannot run alone: name the model that it was "
                    "trained for, and give this as the draft");
    if (config->embedding.pooling)
        return FAIL(
            error, BOUGH_INVALID,
            "this is an embedding model, which writes no text: serve it with --embed-model");
    builder build = {files, config, out, drafter, .error = error};
    for (int i = 0; drafter && i < drafter->target_layer_count; i++) {
        out->widths[BUFFER_HIDDEN_STATES] += config->hidden;
        build.selects_last |= drafter->hidden_state_layers[i] == config->layers;
    }
    return run_builder(&build, config->family->build);
}

bool model_build_plan(const checkpoint *files, plan *out, bough_error *error) {
    return build_model(files, NULL, out, error);
}

bool model_build_embedder(const checkpoint *files, plan *out, bough_error *error) {
    *out = (plan){0};
    const model_config *config = checkpoint_config(files);
    if (!config->embedding.pooling)
        return FAIL(error, BOUGH_UNSUPPORTED, "embeddings need a BERT model, and this one is %s",
                    config->architecture);
    return run_builder(&(builder){files, config, out, .error = error}, config->family->build);
}

/* 0 stands for a size that the drafter does not state. */
static bool check_same(const char *what, int own, int wanted, bough_error *error) {
    return !own || own == wanted ||
           FAIL(error, BOUGH_INVALID,
                "it was made for a model whose %s is %d, but this one's is %d", what, own, wanted);
}

static bool check_token(const char *what, bough_token token, int vocabulary, bough_error *error) {
    return token < vocabulary ||
           FAIL(error, BOUGH_INVALID, "%s is %d, but the model's ids run from 0 to %d", what, token,
                vocabulary - 1);
}

static bool check_fit(const checkpoint *files, const model_config *model, bough_error *error) {
    const model_config *own = checkpoint_config(files);
    const draft_config *draft = &own->draft;
    /* Some drafters' configs count the target's MTP head as one of its layers. */
    int layers = draft->target_layers - (draft->target_layers == model->layers + 1);
    bool ok = check_same("hidden size", own->hidden, model->hidden, error) &&
              check_same("vocabulary size", own->vocabulary, model->vocabulary, error) &&
              check_same("number of layers", layers, model->layers, error) &&
              check_token("its mask token", draft->mask_token, model->vocabulary, error);
    for (int i = 0; ok && i < draft->scored; i++)
        ok = check_token("a token of its head", checkpoint_scored_tokens(files)[i],
                         model->vocabulary, error);
    for (int i = 0; ok && i < draft->target_layer_count; i++)
        if (draft->hidden_state_layers[i] > model->layers)
            return FAIL(error, BOUGH_INVALID,
                        "it reads the output of layer %d, but the model's run from 0 to %d",
                        draft->hidden_state_layers[i] - 1, model->layers - 1);
    return ok;
}

bool model_build_drafter(const checkpoint *model_files, plan *model, const checkpoint *files,
                         plan *out, draft_heads *heads, bough_error *error) {
    const model_config *target = checkpoint_config(model_files);
    model_config config = *checkpoint_config(files);
    config.vocabulary = target->vocabulary;
    dflash_fit_target(&config, target->family);
    *out = (plan){0};
    *heads = (draft_heads){0};
    plan rebuilt;
    if (!check_fit(files, target, error) ||
        !build_model(model_files, &config.draft, &rebuilt, error))
        return false;
    builder build = {files, &config, out, .target = &rebuilt, .heads = heads, .error = error};
    bool ok = run_builder(&build, config.draft.kind == NETWORK_MTP ? config.family->mtp.build
                                                                   : config.family->build);
    rebuilt.kv = out->kv = model->kv;
    model_free_plan(ok ? model : &rebuilt);
    if (ok) *model = rebuilt;
    return ok;
}

bool model_build_tower(const vision *processor, plan *out, bough_error *error) {
    *out = (plan){0};
    const checkpoint *files = tower_network(vision_tower(processor));
    const model_config *config = checkpoint_config(files);
    return run_builder(&(builder){files, config, out, .error = error}, config->family->build) ||
           FAIL_IN(error, "the vision tower in %s", tower_path(vision_tower(processor)));
}

void model_free_plan(plan *built) {
    free(built->steps);
    free(built->weights);
    *built = (plan){0};
}

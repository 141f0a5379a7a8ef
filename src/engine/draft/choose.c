#include "engine/draft/choose.h"

#include "base/numbers.h"
#include "engine/draft/small_model.h"
#include "model/model.h"

static const char DRAFTER_QUANT[] = "q4_k";

static bool is_quantised(const checkpoint *files) {
    for (size_t i = 0; i < checkpoint_tensor_count(files); i++)
        if (!type_is_float(checkpoint_tensor(files, i)->type)) return true;
    return false;
}

static bool runs_quantised(const plan *steps) {
    for (size_t i = 0; i < steps->weight_count; i++)
        if (!type_is_float(steps->weights[i].type)) return true;
    return false;
}

/* A drafter in floats is quantised if the model is. */
static bool open_files(const bough_model *model, const char *path, draft_choice *out,
                       bough_error *error) {
    out->files = checkpoint_open(path, NULL, error);
    if (!out->files || is_quantised(out->files) || !runs_quantised(&model->steps))
        return out->files != NULL;
    checkpoint_close(out->files);
    out->quant = DRAFTER_QUANT;
    out->files = checkpoint_open(path, out->quant, error);
    return out->files != NULL;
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

bool draft_choose(bough_model *model, const bough_model_options *options, draft_choice *out,
                  bough_error *error) {
    const char *name = options->draft ? options->draft : "auto";
    out->kind = strcmp(name, "off") == 0 ? "off" : "lookup";
    if (strcmp(name, "auto") == 0 || strcmp(name, out->kind) == 0) return true;
    out->kind = "model";
    return (open_files(model, name, out, error) &&
            model_build_plan(out->files, &model->draft_steps, error) &&
            check_same_tokens(model->vocabulary, out->files, error)) ||
           FAIL_IN(error, "the drafter %s", name);
}

void draft_add_budget(const bough_model *model, const draft_choice *choice, budget *needs) {
    if (!choice->files) return;
    budget own = budget_of(&model->draft_steps, 0);
    needs->weights += own.weights;
    needs->state += own.state + SMALL_MODEL_SLOTS * own.kv;
}

bool draft_load(bough_model *model, const draft_choice *choice, bough_error *error) {
    if (!choice->files) return true;
    backend *device = model->device->open_beside(model->device, &model->draft_steps, error);
    if (!device) return false;
    const model_config *config = checkpoint_config(choice->files);
    model->guesser = small_model_open(device, config->vocabulary, config->context, error);
    return model->guesser != NULL;
}

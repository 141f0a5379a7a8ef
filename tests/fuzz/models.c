#include "models.h"

#include "base/utf8.h"
#include "harness.h"
#include "models/model.h"
#include "models/registry.h"
#include "text/grammar/lexicon.h"

#include <stdlib.h>

enum { MEMORY = 256 << 20, REPLY_TOKENS = 4 };

void try_tokenizer(const tokenizer *vocabulary, slice text) {
    bough_error error = {0};
    token_list tokens = {0};
    if (!tokenizer_encode(vocabulary, text, NULL, BOUGH_ADD_SPECIAL | BOUGH_PARSE_SPECIAL, &tokens,
                          &error))
        check_refusal(&error);
    for (size_t i = 0; i < tokens.count; i++)
        INVARIANT(tokens.items[i] >= 0 && tokens.items[i] < tokenizer_size(vocabulary));
    buffer decoded = {0};
    tokenizer_decode(vocabulary, tokens.items, tokens.count, &decoded);
    INVARIANT(utf8_valid_length(buffer_view(&decoded)) == decoded.length);
    buffer_free(&decoded);
    free(tokens.items);
    if (tokenizer_size(vocabulary) < 100) lexicon_free(lexicon_new(vocabulary, &error));
}

tokenizer *tokenizer_of(const char *path) {
    bough_error error;
    checkpoint *files = checkpoint_open(&FAMILIES, path, NULL, &error);
    tokenizer *vocabulary = files ? tokenizer_load(files, &error) : NULL;
    require(vocabulary, &error);
    checkpoint_close(files);
    return vocabulary;
}

uint64_t reply_sum(bough_engine *engine, const bough_token *prompt, size_t count) {
    bough_error error;
    bough_request_options options = {.prompt = prompt,
                                     .prompt_count = count,
                                     .max_tokens = REPLY_TOKENS,
                                     .ignore_eos = true,
                                     .logprobs = true,
                                     .sampling = {.top_p = 1, .repeat_penalty = 1}};
    bough_request *request = bough_submit(engine, &options, &error);
    bough_event event = {BOUGH_EVENT_ERROR};
    uint64_t sum = 1;
    while (request && bough_next(request, -1, &event) && event.kind == BOUGH_EVENT_TOKEN)
        sum = sum * 31 + seed_of((slice){(const char *)&event.chosen, sizeof event.chosen});
    bough_request_close(request);
    return event.kind == BOUGH_EVENT_DONE ? sum : 0;
}

static void run_model(const char *path, const char *quant, const char *draft) {
    static const bough_token prompt[] = {1, 0, 1, 0, 1};
    bough_error error = {0};
    bough_model_options options = {
        .path = path, .quant = quant, .threads = 1, .max_memory = MEMORY, .draft = draft};
    bough_model *model = bough_model_open(&options, &error);
    bough_engine_options limits = {.parallel = 1, .max_memory = MEMORY};
    bough_engine *engine = model ? bough_engine_start(model, &limits, &error) : NULL;
    if (engine) reply_sum(engine, prompt, COUNT_OF(prompt));
    if (!engine) check_refusal(&error);
    bough_engine_stop(engine);
    bough_model_close(model);
}

static void run_embedder(const char *path, const char *quant) {
    static const char text[] = "It's é[SEP]猫";
    bough_error error = {0};
    bough_embedder *embedder = bough_embedder_open(
        &(bough_embedder_options){path, quant, .threads = 1, .max_memory = MEMORY}, &error);
    const bough_embed_input input = {text, sizeof text - 1};
    const bough_embed_options options = {&input, 1, .dimensions = 1, .truncate = true};
    if (!embedder || !bough_embed(embedder, &options, &(float){0}, NULL, &error))
        check_refusal(&error);
    bough_embedder_close(embedder);
}

/* Numbers that only scale a result are left out. */
static bool is_new_shape(const checkpoint *files) {
    static bool seen[1 << 20];
    model_config shape;
    memcpy(&shape, checkpoint_config(files), sizeof shape);
    memset(shape.rope.frequency, 0, sizeof shape.rope.frequency);
    shape.norm_epsilon = shape.rope.scale = 0;
    uint64_t hash = seed_of((slice){(const char *)&shape, sizeof shape});
    for (size_t i = 0; i < checkpoint_tensor_count(files); i++) {
        const tensor *each = checkpoint_tensor(files, i);
        hash = hash * 31 + (uint64_t)(each->rows * 1021 + each->columns * 61 + each->type);
    }
    bool *known = &seen[hash % COUNT_OF(seen)], is_new = !*known;
    *known = true;
    return is_new;
}

static bool fits_tiny_model(const checkpoint *files, const char *path) {
    bough_error error;
    plan steps, draft_steps;
    checkpoint *model = checkpoint_open(&FAMILIES, path, NULL, &error);
    require(model && model_build_plan(model, &steps, &error), &error);
    bool fits = model_build_drafter(model, &steps, files, &draft_steps, &(draft_heads){0}, &error);
    if (fits) model_free_plan(&draft_steps);
    model_free_plan(&steps);
    checkpoint_close(model);
    return fits;
}

static void try_drafter(const checkpoint *files, const char *path) {
    static const char *const models[] = {TEST_DATA "/tiny/qwen3.gguf",
                                         TEST_DATA "/families/qwen35.gguf",
                                         TEST_DATA "/families/muse.gguf"};
    if (!is_new_shape(files)) return;
    for (size_t i = 0; i < COUNT_OF(models); i++)
        if (fits_tiny_model(files, models[i])) run_model(models[i], NULL, path);
}

void try_model(const char *path, const char *quant) {
    bough_error error = {0};
    checkpoint *files = checkpoint_open(&FAMILIES, path, quant, &error);
    if (!files) {
        check_refusal(&error);
        return;
    }
    tokenizer *vocabulary = checkpoint_gguf(files) ? tokenizer_load(files, &error) : NULL;
    if (vocabulary) try_tokenizer(vocabulary, slice_of("<s>It's  12 ab\né😀<think>"));
    tokenizer_free(vocabulary);
    plan steps;
    if (checkpoint_config(files)->draft.kind) {
        try_drafter(files, path);
    } else if (checkpoint_config(files)->embedding.pooling) {
        if (is_new_shape(files)) run_embedder(path, quant);
    } else if (model_build_plan(files, &steps, &error)) {
        model_free_plan(&steps);
        if (is_new_shape(files)) run_model(path, quant, NULL);
    }
    checkpoint_close(files);
}

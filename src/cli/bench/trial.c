#include "cli/bench/trial.h"

#include "base/memory.h"
#include "base/speed.h"
#include "bench/repetition.h"
#include "engine/engine.h"

#include <unistd.h>

enum { SEED = 1, WARM_UP_TOKENS = 8 };

static const struct {
    const char *name;
    draft_shape shape;
} SHAPES[TRIAL_SHAPES] = {{"off", DRAFT_NONE}, {"chain", DRAFT_CHAIN}, {"tree", DRAFT_TREE}};

typedef struct {
    token_list tokens;
    buffer text;
    bough_usage usage;
} answer;

static void answer_free(answer *reply) {
    free(reply->tokens.items);
    buffer_free(&reply->text);
}

static bool receive(bough_request *request, answer *out, bough_error *error) {
    for (token_list *tokens = &out->tokens;;) {
        bough_event event;
        bough_next(request, -1, &event);
        if (event.kind == BOUGH_EVENT_ERROR) {
            *error = *event.error;
            return false;
        }
        buffer_add(&out->text, event.text, event.length);
        if (event.kind == BOUGH_EVENT_DONE) {
            out->usage = event.usage;
            return buffer_check(&out->text, error);
        }
        if (!GROW(tokens->items, tokens->capacity, tokens->count + 1, error)) return false;
        tokens->items[tokens->count++] = event.chosen.token;
    }
}

static bool ask(const runner *running, const token_list *prompt, const trial_options *options,
                draft_shape shape, answer *out, bough_error *error) {
    bough_request_options asked = {prompt->items, prompt->count, options->max_tokens,
                                   .new_text = true,
                                   .sampling = bough_model_describe(running->model)->sampling};
    asked.sampling.temperature = (float)options->temperature;
    asked.sampling.seed = SEED;
    engine_set_draft_shape(running->engine, shape);
    engine_forget_replies(running->engine);
    bough_request *request = bough_submit(running->engine, &asked, error);
    bool ok = request && receive(request, out, error);
    bough_request_close(request);
    return ok;
}

bool trial_warm_up(const runner *running, bough_error *error) {
    const workload greeting = {"warm-up", "=== user\nIntroduce yourself.\n"};
    token_list prompt = {0};
    answer reply = {0};
    bool ok = workload_prompt(&greeting, running, 0, &prompt, error) &&
              ask(running, &prompt, &(trial_options){.max_tokens = WARM_UP_TOKENS}, DRAFT_TREE,
                  &reply, error);
    free(prompt.items);
    answer_free(&reply);
    return ok;
}

static shape_result result_of(bough_usage runs[][TRIAL_SHAPES], int repeats, int shape) {
    double per_pass[MAX_REPEATS], per_second[MAX_REPEATS], ratio[MAX_REPEATS];
    for (int i = 0; i < repeats; i++) {
        double plain = speed_of_reply(&runs[i][TRIAL_OFF]);
        per_pass[i] = tokens_per_pass(&runs[i][shape]);
        per_second[i] = speed_of_reply(&runs[i][shape]);
        ratio[i] = plain > 0 ? per_second[i] / plain : 0;
    }
    return (shape_result){SHAPES[shape].name, summarise(per_pass, repeats),
                          summarise(per_second, repeats), summarise(ratio, repeats)};
}

static slice bytes_of(const token_list *tokens) {
    return (slice){(const char *)tokens->items, tokens->count * sizeof *tokens->items};
}

static void show_progress(const workload *chosen, int done, int runs) {
    if (!isatty(STDERR_FILENO)) return;
    fputs("\r\033[K", stderr);
    if (done < runs) fprintf(stderr, "%s: reply %d of %d ", chosen->name, done + 1, runs);
}

bool trial_run(const runner *running, const workload *chosen, const trial_options *options,
               trial *out, bough_error *error) {
    *out = (trial){.identical = true};
    token_list prompt = {0};
    answer first = {0};
    bough_usage runs[MAX_REPEATS][TRIAL_SHAPES] = {0};
    int count = options->repeats * TRIAL_SHAPES;
    bool ok = workload_prompt(chosen, running, options->depth, &prompt, error);
    for (int run = 0; ok && run < count; run++) {
        /* Each repeat starts with a different shape. */
        int repeat = run / TRIAL_SHAPES, shape = (run + repeat) % TRIAL_SHAPES;
        answer later = {0}, *reply = run ? &later : &first;
        show_progress(chosen, run, count);
        ok = ask(running, &prompt, options, SHAPES[shape].shape, reply, error);
        runs[repeat][shape] = reply->usage;
        out->identical &= slice_equal(bytes_of(&reply->tokens), bytes_of(&first.tokens));
        answer_free(&later);
    }
    show_progress(chosen, count, count);
    for (int shape = 0; ok && shape < TRIAL_SHAPES; shape++)
        out->shapes[shape] = result_of(runs, options->repeats, shape);
    out->prompt_tokens = first.usage.prompt_tokens;
    out->reply_tokens = first.usage.reply_tokens;
    out->loops = has_repetition(first.tokens.items, (int)first.tokens.count);
    out->text = first.text;
    free(first.tokens.items);
    free(prompt.items);
    return ok || FAIL_IN(error, "the workload %s", chosen->name);
}

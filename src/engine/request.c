#include "engine/request.h"

#include "base/clock.h"
#include "base/condition.h"
#include "base/memory.h"
#include "base/numbers.h"

static void set_token(bough_request *request, int position, bough_token token) {
    request->path[position] = token;
    request->marks[position] = scope_mark(request->scope, position,
                                          multimodal_mark(&request->multimodal, position, token));
}

static bool copy_options(bough_request *request, const bough_request_options *options,
                         bough_error *error) {
    size_t bias_count = options->sampling.logit_bias_count;
    bough_logit_bias *biases = NEW_ARRAY(bough_logit_bias, bias_count, error);
    request->options = *options;
    request->options.stop = NULL;
    request->options.stop_tokens = request->stop_tokens;
    for (size_t i = 0; i < options->stop_token_count; i++)
        request->stop_tokens[i] = options->stop_tokens[i];
    request->options.images = NULL;
    request->options.scope = NULL;
    request->scope = scope_of(options);
    request->options.prompt_count = (size_t)request->length;
    request->options.reasoning = (bough_reasoning){0};
    request->options.no_cache |= options->prompt_logprobs;
    request->options.sampling.logit_bias = biases;
    request->options.prompt = request->path = NEW_ARRAY(bough_token, (size_t)request->limit, error);
    request->marks = NEW_ARRAY(cache_mark, (size_t)request->limit, error);
    if (!biases || !request->path || !request->marks) return false;
    if (bias_count) memcpy(biases, options->sampling.logit_bias, bias_count * sizeof *biases);
    for (int at = 0; at < request->length; at++)
        set_token(request, at,
                  options->image_count ? multimodal_token(&request->multimodal, at)
                                       : options->prompt[at]);
    for (size_t i = 0; i < options->stop_count; i++) {
        size_t length = strlen(options->stop[i]);
        request->stops[i] = (slice){memory_text(options->stop[i], length, error), length};
        if (!request->stops[i].data) return false;
    }
    return true;
}

static bool open_text(const bough_request *request, reply_text *text, bough_error *error) {
    const bough_model *model = request->model;
    bool drop_space = request->options.new_text && tokenizer_strips_first_space(model->vocabulary);
    return reply_open(text, request->stops, request->options.stop_count, drop_space,
                      model->tokens.longest_piece, error);
}

/* Where the logprobs of the token at this position of the path start. */
static size_t logprobs_offset(const bough_request *request, int position) {
    const bough_request_options *options = &request->options;
    if (!options->logprobs) return 0;
    size_t first = options->prompt_logprobs ? 0 : options->prompt_count;
    return ((size_t)position - first) * (size_t)(1 + options->top_logprobs);
}

static bool make_room(bough_request *request, bough_error *error) {
    request->logprobs = NEW_ARRAY(bough_logprob, logprobs_offset(request, request->limit), error);
    int pages = pages_needed(request->limit + MAX_DRAFT_NODES);
    request->sequence =
        (kv_sequence){request->path, request->marks, request->length, request->options.no_cache,
                      .kv.pages = NEW_ARRAY(int32_t, (size_t)pages, error)};
    request->drafted = NEW_ARRAY(bool, (size_t)request->limit, error);
    return request->logprobs && request->drafted && request->sequence.kv.pages &&
           open_text(request, &request->stop_finder, error) &&
           open_text(request, &request->text, error);
}

static bool open_constraint(bough_request *request, const bough_request_options *options,
                            bough_error *error) {
    const lexicon *words = options->grammar ? model_lexicon(request->model, error) : NULL;
    return (words || !options->grammar) &&
           constraint_open(&request->constraint, options, words, error);
}

static bool measure(bough_request *request, int context, const bough_request_options *options,
                    bough_error *error) {
    size_t count = options->prompt_count;
    if (options->image_count) {
        if (!multimodal_open(&request->multimodal, request->model->tower, options, error))
            return false;
        count = request->multimodal.layout.count;
    }
    if (!checks_length(count, context, error)) return false;
    int prompt = (int)count, room = context - prompt;
    request->limit = prompt + (options->max_tokens ? MIN(options->max_tokens, room) : room);
    request->length = request->published = request->read = request->usage.prompt_tokens = prompt;
    return true;
}

bough_request *request_new(const bough_model *model, int context,
                           const bough_request_options *options, bough_error *error) {
    if (!checks_request(model, options, error)) return NULL;
    bough_request *request = NEW(bough_request, error);
    if (!request) return NULL;
    if (!condition_open(&request->changed, error)) {
        free(request);
        return NULL;
    }
    request->model = model;
    if (measure(request, context, options, error) && copy_options(request, options, error) &&
        make_room(request, error) && open_constraint(request, options, error))
        return request;
    request_free(request);
    return NULL;
}

void request_free(bough_request *request) {
    constraint_close(&request->constraint);
    reply_close(&request->text);
    reply_close(&request->stop_finder);
    for (size_t i = 0; i < request->options.stop_count; i++) free((char *)request->stops[i].data);
    free((bough_logit_bias *)request->options.sampling.logit_bias);
    free(request->sequence.kv.pages);
    free(request->logprobs);
    free(request->drafted);
    free(request->path);
    free(request->marks);
    multimodal_close(&request->multimodal);
    pthread_cond_destroy(&request->changed);
    free(request);
}

static slice add_text(const bough_request *request, reply_text *text, bough_token token) {
    const tokenizer *vocabulary = request->model->vocabulary;
    slice piece = tokenizer_piece(vocabulary, token);
    return tokenizer_is_control(vocabulary, token) ? reply_add_control(text, piece)
                                                   : reply_add(text, piece);
}

static void count_token(bough_request *request) {
    double now = clock_seconds();
    if (request->usage.reply_tokens++ == 0) request->first_token_at = now;
    request->usage.prompt_ms = 1e3 * (request->first_token_at - request->started_at);
    request->usage.reply_ms = 1e3 * (now - request->first_token_at);
}

static void end_reply(bough_request *request, bough_finish finish) {
    request->over = true;
    request->finish = finish;
}

static void keep_logprobs(bough_request *request, int position, const sampled *pick) {
    bough_logprob *kept = request->logprobs + logprobs_offset(request, position);
    kept[0] = pick->chosen;
    memcpy(kept + 1, pick->top, (size_t)pick->top_count * sizeof *kept);
    /* This writes only the first time, before the reading thread can see the field. */
    if (request->top_count != pick->top_count) request->top_count = pick->top_count;
}

static bool is_stop_token(const bough_request *request, bough_token token) {
    for (size_t i = 0; i < request->options.stop_token_count; i++)
        if (request->stop_tokens[i] == token) return true;
    return false;
}

static void add_token(bough_request *request, const sampled *pick) {
    bough_token token = pick->chosen.token;
    count_token(request);
    if (tokenizer_is_stop(request->model->vocabulary, token)) {
        end_reply(request, BOUGH_FINISH_END);
        return;
    }
    if (is_stop_token(request, token)) {
        end_reply(request, BOUGH_FINISH_STOP);
        return;
    }
    if (request->options.logprobs) keep_logprobs(request, request->length, pick);
    set_token(request, request->length++, token);
    add_text(request, &request->stop_finder, token);
    bool complete = constraint_accept(&request->constraint, token);
    if (request->stop_finder.stopped)
        end_reply(request, BOUGH_FINISH_STOP);
    else if (complete)
        end_reply(request, BOUGH_FINISH_END);
    else if (request->length == request->limit)
        end_reply(request, BOUGH_FINISH_LENGTH);
}

void request_fail(bough_request *request, const bough_error *error) {
    request->over = true;
    request->error = *error;
}

prefill_progress request_prefill_progress(const bough_request *request) {
    const bough_usage *usage = &request->usage;
    return (prefill_progress){
        .cached = usage->cached_tokens,
        .read = MIN(request->sequence.computed, usage->prompt_tokens),
        .ms =
            usage->reply_tokens ? usage->prompt_ms : 1e3 * (clock_seconds() - request->started_at),
    };
}

bool request_wants_logits(const bough_request *request, int position) {
    return position == request->length - 1 ||
           (request->options.prompt_logprobs && !request->usage.reply_tokens);
}

bough_token request_advance(bough_request *request, sampler *picker, const float *logits,
                            int position) {
    const bough_request_options *options = &request->options;
    bool in_prompt = position + 1 < request->length;
    sampled pick;
    bough_error error;
    if (in_prompt ? !sampler_score(picker, logits, request->path[position + 1],
                                   options->top_logprobs, &pick, &error)
                  : !sampler_pick(picker, logits, options, &request->constraint, request->path,
                                  request->length, &pick, &error)) {
        request_fail(request, &error);
        return -1;
    }
    if (in_prompt)
        keep_logprobs(request, position + 1, &pick);
    else
        add_token(request, &pick);
    return pick.chosen.token;
}

const bough_logprob *bough_prompt_logprobs(const bough_request *request, size_t position,
                                           int *top_count) {
    const bough_request_options *options = &request->options;
    INVARIANT(options->prompt_logprobs && position >= 1 && position < options->prompt_count);
    *top_count = request->top_count;
    return request->logprobs + logprobs_offset(request, (int)position);
}

bough_event request_token_event(bough_request *request) {
    int position = request->read++;
    bough_token token = request->path[position];
    slice text = add_text(request, &request->text, token);
    bough_event event = {BOUGH_EVENT_TOKEN, text.data, text.length, .chosen.token = token};
    event.drafted = request->drafted[position];
    if (request->options.logprobs) {
        const bough_logprob *kept = request->logprobs + logprobs_offset(request, position);
        event.chosen = kept[0];
        event.top = kept + 1;
        event.top_count = request->top_count;
    }
    return event;
}

bough_event request_last_event(bough_request *request) {
    if (request->error.status != BOUGH_OK)
        return (bough_event){BOUGH_EVENT_ERROR, "", .usage = request->usage,
                             .error = &request->error};
    /* What was held back may turn out to contain a stop string. */
    slice text = reply_finish(&request->text);
    return (bough_event){BOUGH_EVENT_DONE, text.data, text.length,
                         .finish = request->text.stopped ? BOUGH_FINISH_STOP : request->finish,
                         .usage = request->usage};
}

#include "server/inference.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "engine/engine.h"
#include "server/request/scope.h"
#include "text/grammar/grammar.h"

#include <math.h>

enum { WAIT_MS = 100 };

static bool submit(inference *out, const api_call *call, const bough_request_options *options,
                   bough_error *error) {
    size_t count;
    if (!engine_count_prompt(call->served->engine, options, &count, error)) return false;
    *out = (inference){.exchange = call->exchange,
                       .served = call->served,
                       .vocabulary = call->served->model->vocabulary,
                       .watch = meter_start(call, count),
                       .logprobs = options->logprobs,
                       .usage.prompt_tokens = (int)count};
    /* Beside what came in the body, a reply keeps its tools and its grammar. */
    size_t kept = json_weight(json_get(call->body, "tools")) +
                  (options->grammar ? grammar_weight(options->grammar) : 0);
    if (!http_still_wanted(call->exchange, error) || !http_hold(call->exchange, kept, error))
        return false;
    out->request = bough_submit(call->served->engine, options, error);
    return out->request != NULL;
}

static void log_disk_trouble(const api_call *call) {
    bough_error trouble;
    if (engine_take_disk_trouble(call->served->engine, &trouble))
        http_log(call->exchange, "warning: prompts are not reaching the disk cache: %s",
                 trouble.message);
}

bool inference_start(inference *out, const api_call *call, const bough_request_options *options,
                     bough_error *error) {
    *out = (inference){0};
    log_disk_trouble(call);
    buffer scope = {0};
    bool ok = scope_read(call, &scope, error);
    bough_request_options scoped = *options;
    scoped.scope = scope.data;
    ok = ok && submit(out, call, &scoped, error);
    buffer_free(&scope);
    return ok;
}

bool inference_start_chat(inference *out, const api_call *call, const chat_request *wanted,
                          bough_request_options options, bough_error *error) {
    chat_turn *turn = turn_open(call->served->chat, wanted, &options, error);
    if (turn && inference_start(out, call, &options, error)) {
        out->turn = turn;
        return true;
    }
    turn_close(turn);
    return false;
}

/* Returns the number of complete characters before this token. Its first bytes may finish a
 * character that an earlier token began. */
static size_t place_token(inference *job, slice piece) {
    size_t start = job->bytes.length;
    buffer_add(&job->bytes, piece.data, piece.length);
    while (job->counted < start) {
        int32_t code;
        size_t size =
            utf8_next(job->bytes.data + job->counted, job->bytes.length - job->counted, &code);
        if (code == UTF8_INCOMPLETE || job->counted + size > start) break;
        job->counted += size;
        job->characters++;
    }
    return job->characters;
}

static bool keep_score(inference *job, const bough_event *event, slice piece, bough_error *error) {
    if (!GROW(job->scores, job->score_capacity, job->score_count + 1, error)) return false;
    scored_token *score = &job->scores[job->score_count++];
    score->chosen = event->chosen;
    score->top_count = event->top_count;
    for (int i = 0; i < event->top_count; i++) score->top[i] = event->top[i];
    score->offset = place_token(job, piece);
    return buffer_check(&job->bytes, error);
}

static slice reply_piece(const inference *job, bough_token token) {
    return tokenizer_is_control(job->vocabulary, token) ? slice_of("")
                                                        : tokenizer_piece(job->vocabulary, token);
}

static bool score_prompt_token(inference *job, size_t position, slice piece, bough_error *error) {
    bough_event event = {.chosen = {job->echo.items[position], NAN}};
    if (position) {
        const bough_logprob *scores =
            bough_prompt_logprobs(job->request, position, &event.top_count);
        event.chosen = scores[0];
        event.top = scores + 1;
    }
    return keep_score(job, &event, piece, error);
}

static bool echo_prompt(inference *job, bough_error *error) {
    buffer bytes = {0};
    bool ok = true, strips = tokenizer_strips_first_space(job->vocabulary);
    for (size_t i = 0; ok && i < job->echo.count; i++) {
        slice piece = tokenizer_piece(job->vocabulary, job->echo.items[i]);
        if (!i && job->echo_hides_first) piece.length = 0;
        if (strips && i == job->echo_hides_first && slice_starts_with(piece, " "))
            piece = (slice){piece.data + 1, piece.length - 1};
        buffer_add(&bytes, piece.data, piece.length);
        ok = !job->logprobs || score_prompt_token(job, i, piece, error);
    }
    utf8_add_repaired(&job->text, buffer_view(&bytes), true);
    ok = ok && buffer_check(&bytes, error);
    buffer_free(&bytes);
    job->echo.count = 0;
    return ok;
}

bool inference_advance(inference *job, bough_error *error) {
    bough_event event;
    if (!http_still_wanted(job->exchange, error)) return false;
    if (!meter_next(&job->watch, job->request, WAIT_MS, &event)) return true;
    if (event.kind == BOUGH_EVENT_ERROR) {
        *error = *event.error;
        return false;
    }
    if (job->echo.count && !echo_prompt(job, error)) return false;
    if (job->echo_only) {
        if (event.kind != BOUGH_EVENT_DONE) return true;
        event = (bough_event){BOUGH_EVENT_DONE, "", .finish = BOUGH_FINISH_LENGTH,
                              .usage = event.usage};
        event.usage.reply_tokens = 0;
    }
    if (!job->turn)
        buffer_add(&job->text, event.text, event.length);
    else if (!turn_take(job->turn, job->request, &event, error))
        return false;
    if (event.kind == BOUGH_EVENT_DONE) {
        job->done = true;
        job->finish = job->turn ? job->turn->finish : event.finish;
        job->usage = event.usage;
    } else {
        job->usage.reply_tokens++;
        if (job->logprobs && !keep_score(job, &event, reply_piece(job, event.chosen.token), error))
            return false;
    }
    return buffer_check(&job->text, error);
}

void inference_consume(inference *job) {
    buffer_truncate(&job->text, 0);
    job->score_count = 0;
}

void inference_close(inference *job) {
    bough_request_close(job->request);
    meter_close(&job->watch);
    turn_close(job->turn);
    buffer_free(&job->text);
    buffer_free(&job->bytes);
    free(job->scores);
    free(job->echo.items);
}

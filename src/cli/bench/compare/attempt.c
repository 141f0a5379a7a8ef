#include "cli/bench/compare/attempt.h"

#include "base/numbers.h"
#include "bench/repetition.h"
#include "cli/bench/compare/figures.h"
#include "cli/bench/compare/reports.h"

#include <math.h>
#include <stdio.h>
#include <xxhash.h>

enum {
    FOLLOW_UP_TOKENS = 4,
    SPARE_TOKENS = 256,     /* for a follow-up, and for a prompt that comes out long */
    WORKLOAD_TOKENS = 2048, /* more than any workload's prompt */
    /* Template tokens before the prompt's random number, which may be cached. */
    TEMPLATE_TOKENS = 64,
    SENTENCE_STRIDE = 1 << 17 /* more sentences than any prompt has */
};
static const double LEAST_STREAM_SECONDS = 1e-3;

typedef struct {
    comparison *run;
    const server_test *test;
    contender *server;
    int round;
    turn *result;
    stream replies[MAX_CONCURRENT];
    int reply_count; /* replies that arrived complete */
} attempt;

#define REMARK(self, which, ...) snprintf((self)->result->remarks[which], REMARK_BYTES, __VA_ARGS__)

int attempt_context(const comparison *run, const server_test *test) {
    int prompt = test->kind == TEST_WORKLOAD ? WORKLOAD_TOKENS : test->context;
    int one = ROUND_UP(prompt + run->max_tokens + SPARE_TOKENS, 256);
    return test->kind == TEST_CONCURRENT ? one * run->concurrent : one;
}

bool attempt_find_scale(comparison *run, const contender *server, bough_error *error) {
    question bare = {.max_tokens = 1, .uncached = true}, full = bare;
    stream replies[2] = {0};
    prompt_write(&bare.messages, 0, 0);
    int sentences = prompt_write_sample(&full.messages);
    bool ok = contender_ask(server, &bare, 1, &replies[0], error) &&
              contender_ask(server, &full, 1, &replies[1], error);
    int fixed = replies[0].prompt_tokens, more = replies[1].prompt_tokens - fixed;
    if (ok && fixed && more >= sentences)
        run->scale = (prompt_scale){fixed, (double)more / sentences, true};
    buffer_free(&full.messages);
    stream_free(&replies[0]);
    stream_free(&replies[1]);
    return ok;
}

/* The sentences are the same for every server, and differ by test, round and `index`. */
static question long_question(const attempt *self, int index) {
    const comparison *run = self->run;
    question asked = {.max_tokens = run->max_tokens, .seed = self->round + 1, .ignore_eos = true};
    int sentences = (int)lround((self->test->context - run->scale.fixed) / run->scale.per_sentence);
    uint32_t place = (uint32_t)(self->test - run->tests) * (uint32_t)run->rounds + self->round;
    sentences = MAX(sentences, 1);
    prompt_write(&asked.messages, run->first_sentence + place * SENTENCE_STRIDE + index * sentences,
                 sentences);
    return asked;
}

static bool ask(attempt *self, question *questions, int count, bough_error *error) {
    bool ok =
        contender_ask(self->server, questions, count, self->replies + self->reply_count, error);
    if (ok) self->reply_count += count;
    return ok;
}

/* A looping reply is drafted perfectly, so it counts only if the server's timings show that no
 * draft token was accepted. */
static bool check_reply(attempt *self, measure which, const stream *reply) {
    if (text_has_repetition(buffer_view(&reply->text), stream_tokens(reply)) &&
        (!reply->has_timings || reply->accepted)) {
        REMARK(self, which, "not counted: the reply loops, which flatters drafting");
        return false;
    }
    if (!reply->reply_tokens) REMARK(self, which, "no usage given: a chunk counts as one token");
    return true;
}

/* The first token comes from prefill, so it does not count towards the decode speed. */
static void score_decode(attempt *self, measure which, const stream *reply) {
    int tokens = stream_tokens(reply);
    double seconds = reply->last - reply->first;
    if (reply->chunks < 2 || tokens < 2 || seconds < LEAST_STREAM_SECONDS)
        REMARK(self, which, "not counted: the reply is too short, or came all at once");
    else if (check_reply(self, which, reply))
        self->result->values[which] = (tokens - 1) / seconds;
}

static void score_prefill(attempt *self, const stream *reply) {
    int tokens = reply->prompt_tokens ? reply->prompt_tokens : self->test->context;
    if (reply->cached_tokens > fmin(fmax(TEMPLATE_TOKENS, self->run->scale.fixed), tokens - 1)) {
        REMARK(self, MEASURE_PREFILL, "not counted: %d tokens of the prompt were cached",
               reply->cached_tokens);
        REMARK(self, MEASURE_FIRST_TOKEN, "not counted: the prompt was not cold");
        return;
    }
    if (!reply->prompt_tokens)
        REMARK(self, MEASURE_PREFILL, "no usage given: the prompt's length is an estimate");
    self->result->values[MEASURE_FIRST_TOKEN] = reply->first - reply->sent;
    self->result->values[MEASURE_PREFILL] =
        (tokens - reply->cached_tokens) / (reply->first - reply->sent);
}

/* Some servers silently truncate a prompt that does not fit. */
static bool check_length(const attempt *self, const stream *reply, bough_error *error) {
    return !reply->prompt_tokens || reply->prompt_tokens >= self->test->context * 3 / 4 ||
           FAIL(error, BOUGH_TOO_LONG, "it read only %d tokens of about %d; raise its context",
                reply->prompt_tokens, self->test->context);
}

static bool test_context(attempt *self, bough_error *error) {
    const stream *cold = &self->replies[0], *warm = &self->replies[1];
    question first = long_question(self, 0), next = {.max_tokens = FOLLOW_UP_TOKENS};
    buffer_add(&next.messages, first.messages.data, first.messages.length);
    next.messages.failed |= first.messages.failed;
    bool ok = ask(self, &first, 1, error) && check_length(self, cold, error);
    if (ok) {
        score_prefill(self, cold);
        score_decode(self, MEASURE_DECODE, cold);
        prompt_follow_up(&next.messages, buffer_view(&cold->content));
    }
    ok = ok && ask(self, &next, 1, error);
    buffer_free(&next.messages);
    if (!ok) return false;
    self->result->values[MEASURE_FOLLOW_UP] = warm->first - warm->sent;
    self->result->values[MEASURE_MEMORY] = (double)contender_peak_memory(self->server);
    if (self->result->values[MEASURE_MEMORY] == 0)
        REMARK(self, MEASURE_MEMORY, "not measured: it needs --pid or --start");
#ifdef __APPLE__
    else
        REMARK(self, MEASURE_MEMORY, "at the end of the turn, not the peak");
#endif
    return true;
}

static bool test_workload(attempt *self, bough_error *error) {
    question asked = {.max_tokens = self->run->max_tokens,
                      .seed = self->round + 1,
                      .temperature = self->test->temperature,
                      .uncached = true};
    workload_write(&asked.messages, &self->test->chosen, slice_of(""));
    if (!ask(self, &asked, 1, error)) return false;
    score_decode(self, MEASURE_DRAFTING, &self->replies[0]);
    return true;
}

static bool test_concurrent(attempt *self, bough_error *error) {
    question questions[MAX_CONCURRENT];
    for (int i = 0; i < self->run->concurrent; i++) questions[i] = long_question(self, i);
    if (!ask(self, questions, self->run->concurrent, error)) return false;
    double sent = self->replies[0].sent, last_start = 0, end = 0, tokens = 0;
    bool counts = true;
    for (const stream *reply = self->replies; reply < self->replies + self->reply_count; reply++) {
        last_start = fmax(last_start, reply->first);
        end = fmax(end, reply->last);
        tokens += stream_tokens(reply);
        counts = counts && check_reply(self, MEASURE_THROUGHPUT, reply);
    }
    if (counts) self->result->values[MEASURE_THROUGHPUT] = tokens / (end - sent);
    self->result->values[MEASURE_LAST_START] = last_start - sent;
    return true;
}

static void keep(attempt *self, const bough_error *failure) {
    turn *result = self->result;
    const stream *reply = &self->replies[0];
    result->taken = true;
    result->failed = failure != NULL;
    result->prompt_tokens = reply->prompt_tokens;
    result->reply_tokens = stream_tokens(reply);
    result->drafted = reply->drafted;
    result->accepted = reply->accepted;
    result->text_hash = XXH64(buffer_view(&reply->text).data, reply->text.length, 0);
    for (measure which = 0; failure && which < MEASURES; which++)
        if (MEASURE_INFO[which].kind == self->test->kind && result->values[which] == 0)
            REMARK(self, which, "%.*s", REMARK_BYTES - 1, failure->message);
}

bool attempt_turn(comparison *run, int test, int round, int server, bough_error *error) {
    static bool (*const TESTS[])(attempt *, bough_error *) = {[TEST_CONTEXT] = test_context,
                                                              [TEST_WORKLOAD] = test_workload,
                                                              [TEST_CONCURRENT] = test_concurrent};
    attempt self = {run, &run->tests[test], &run->servers[server], round,
                    turn_at(run, test, round, server)};
    bool ok = contender_wake(self.server, attempt_context(run, self.test), run->log, error) &&
              TESTS[self.test->kind](&self, error);
    contender_rest(self.server);
    if (ok || error->status != BOUGH_CANCELLED) {
        keep(&self, ok ? NULL : error);
        report_turn(run, test, round, server, self.replies, self.reply_count);
    }
    for (int i = 0; i < MAX_CONCURRENT; i++) stream_free(&self.replies[i]);
    return ok;
}

#include "engine/sampling/constraint.h"

static reasoning_mark mark_of(const bough_token *tokens, size_t count) {
    reasoning_mark mark = {.count = count};
    for (size_t i = 0; i < count; i++) mark.tokens[i] = tokens[i];
    return mark;
}

bool constraint_open(token_constraint *self, const bough_request_options *options,
                     const lexicon *words, bough_error *error) {
    const bough_reasoning *reasoning = &options->reasoning;
    *self = (token_constraint){
        words, .answer_fits = true, .open = mark_of(reasoning->open, reasoning->open_count),
        .close = mark_of(reasoning->close, reasoning->close_count), .budget = reasoning->budget};
    if (reasoning->close_count)
        self->phase = reasoning->open_count ? CONSTRAINT_OPENING : CONSTRAINT_REASONING;
    if (options->grammar) self->answer = matcher_new(options->grammar, words, error);
    return self->answer || !options->grammar;
}

void constraint_close(token_constraint *self) {
    matcher_free(self->answer);
    *self = (token_constraint){0};
}

static bough_token next_of(const reasoning_mark *mark) { return mark->tokens[mark->matched]; }

bough_token constraint_forced(const token_constraint *self) {
    if (self->phase == CONSTRAINT_OPENING && !self->answer_fits) return next_of(&self->open);
    bool out_of_budget =
        self->phase == CONSTRAINT_REASONING && self->budget && self->spent >= self->budget;
    return out_of_budget ? next_of(&self->close) : -1;
}

/* A reply whose answer has a grammar may not end during its reasoning. */
bool constraint_allows(token_constraint *self, bough_token token) {
    if (!self->answer) return true;
    if (self->phase == CONSTRAINT_REASONING)
        return !tokenizer_is_stop(self->words->vocabulary, token);
    return (self->phase == CONSTRAINT_OPENING && token == next_of(&self->open)) ||
           matcher_allows(self->answer, token);
}

void constraint_mask(token_constraint *self, uint8_t *allowed) {
    const lexicon *words = self->words;
    if (self->phase == CONSTRAINT_REASONING) {
        memset(allowed, 1, (size_t)tokenizer_size(words->vocabulary));
        for (size_t i = 0; i < words->stops.count; i++) allowed[words->stops.items[i]] = 0;
        return;
    }
    matcher_mask(self->answer, allowed);
    if (self->phase == CONSTRAINT_OPENING) allowed[next_of(&self->open)] = 1;
}

bool constraint_mask_is_quick(const token_constraint *self) {
    return self->phase == CONSTRAINT_REASONING || matcher_mask_is_quick(self->answer);
}

static void follow_opening(token_constraint *self, bough_token token) {
    if (self->answer) self->answer_fits = self->answer_fits && matcher_accept(self->answer, token);
    if (token != next_of(&self->open)) {
        self->phase = CONSTRAINT_ANSWERING;
    } else if (++self->open.matched == self->open.count) {
        self->phase = CONSTRAINT_REASONING;
        if (self->answer) matcher_restart(self->answer);
    }
}

static void follow_reasoning(token_constraint *self, bough_token token) {
    reasoning_mark *close = &self->close;
    /* Find the longest prefix of the closing marker that the reply now ends with. */
    size_t length = close->matched + 1;
    while (length && (close->tokens[length - 1] != token ||
                      memcmp(close->tokens, close->tokens + close->matched + 1 - length,
                             (length - 1) * sizeof token) != 0))
        length--;
    close->matched = length;
    self->spent++;
    if (length == close->count) self->phase = CONSTRAINT_ANSWERING;
}

bool constraint_accept(token_constraint *self, bough_token token) {
    if (self->phase == CONSTRAINT_OPENING)
        follow_opening(self, token);
    else if (self->phase == CONSTRAINT_REASONING)
        follow_reasoning(self, token);
    else if (self->answer)
        matcher_accept(self->answer, token);
    return self->phase == CONSTRAINT_ANSWERING && self->answer && matcher_exhausted(self->answer);
}

long constraint_work(const token_constraint *self) {
    return self->answer ? matcher_work(self->answer) : 0;
}

bool constraint_check(const token_constraint *self, bough_error *error) {
    return !self->answer || matcher_check(self->answer, error);
}

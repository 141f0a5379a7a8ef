#include "text/grammar/matcher.h"

#include "base/numbers.h"
#include "text/grammar/forecast.h"

enum { MAX_APPROVED = 4096 };

struct matcher {
    grammar *rules;
    const lexicon *words;
    chart parser;
    long work_done;                     /* in all */
    long work_left, reserve;            /* for this position */
    bough_token approved[MAX_APPROVED]; /* the first tokens that matcher_allows allowed here */
    int approved_count;
    reply_layout layout;
    chart_set here;
    chart_set *ahead; /* [1 + longest]: after each byte of the token being tried */
};

matcher *matcher_new(const grammar *rules, const lexicon *words, bough_error *error) {
    INVARIANT(rules->root != GRAMMAR_NOTHING);
    matcher *self = NEW(matcher, error);
    if (!self) return NULL;
    *self = (matcher){grammar_keep(rules), words,
                      .ahead = NEW_ARRAY(chart_set, 1 + words->longest, error)};
    if (self->ahead && chart_open(&self->parser, rules, error)) {
        matcher_restart(self);
        if (matcher_check(self, error)) return self;
    }
    matcher_free(self);
    return NULL;
}

void matcher_free(matcher *self) {
    if (!self) return;
    chart_close(&self->parser);
    bough_grammar_free(self->rules);
    free(self->ahead);
    free(self);
}

long matcher_work(const matcher *self) { return self->work_done; }

/* ---- Work budgets. Each use of the chart draws on one of the two ---- */

static void next_position(matcher *self) {
    self->work_left = MAX_MATCHER_WORK;
    self->reserve = MATCHER_RESERVE;
    self->approved_count = 0;
}

static void settle_work(matcher *self, long *budget) {
    self->work_done += *budget - self->parser.work_left;
    *budget = self->parser.work_left;
}

/* Ends a trial that drew on `work_left`. Returns false if memory or work ran out, which does not
 * make the matcher fail. */
static bool end_trial(matcher *self) {
    settle_work(self, &self->work_left);
    bool finished = !self->parser.overflowed;
    self->parser.overflowed = false;
    return finished;
}

static bool may_try(const matcher *self) { return self->work_left > 0 && !self->parser.overflowed; }

/* ---- Single tokens ---- */

void matcher_restart(matcher *self) {
    next_position(self);
    self->parser.work_left = self->reserve;
    self->here = chart_start(&self->parser);
    settle_work(self, &self->reserve);
}

static bool read_token(matcher *self, bough_token token, chart_set *out) {
    return chart_read_token(&self->parser, &self->here, token, lexicon_text(self->words, token),
                            out);
}

static bool read_on_reserve(matcher *self, bough_token token, chart_set *out) {
    self->parser.work_left = self->reserve;
    bool fits = read_token(self, token, out);
    settle_work(self, &self->reserve);
    return fits;
}

static bool ends_reply(const matcher *self, bough_token token) {
    return self->here.complete && tokenizer_is_stop(self->words->vocabulary, token);
}

static bool was_approved(const matcher *self, bough_token token) {
    for (int i = 0; i < self->approved_count; i++)
        if (self->approved[i] == token) return true;
    return false;
}

/* An approved token stays approved, even once the matcher has failed. The sampler's search for a
 * token would never end if the mask dropped one that it had been told is allowed. */
bool matcher_allows(matcher *self, bough_token token) {
    if (ends_reply(self, token)) return true;
    chart_set after;
    bool fits = false, answered = false;
    if (lexicon_text(self->words, token).length <= 1) {
        fits = read_on_reserve(self, token, &after);
        answered = !self->parser.overflowed;
    } else if (may_try(self)) {
        self->parser.work_left = self->work_left;
        fits = read_token(self, token, &after);
        answered = end_trial(self);
    }
    if (!answered) return was_approved(self, token);
    if (fits && self->approved_count < MAX_APPROVED) self->approved[self->approved_count++] = token;
    return fits;
}

bool matcher_accept(matcher *self, bough_token token) {
    chart_set after;
    self->reserve = MATCHER_RESERVE;
    if (!read_on_reserve(self, token, &after)) return ends_reply(self, token);
    chart_keep(&self->parser, &after);
    self->here = after;
    layout_follow(&self->layout, tokenizer_piece(self->words->vocabulary, token));
    next_position(self);
    return true;
}

bool matcher_exhausted(const matcher *self) {
    return self->here.complete && self->here.first == self->here.end;
}

void matcher_forecast(matcher *self, forecast *out) {
    forecast_make(out, self->words, &self->parser, self->here, self->layout);
}

bool matcher_check(const matcher *self, bough_error *error) {
    return !self->parser.overflowed ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "the reply nests too deeply, or the schema has too many alternatives that fit it");
}

/* ---- The mask ---- */

/* Tries the entries in [first, end), skipping all that share a refused prefix. Returns false if
 * memory or work ran out first. */
static bool try_entries(matcher *self, uint32_t first, uint32_t end, uint8_t *allowed) {
    if (!may_try(self)) return false;
    self->parser.work_left = self->work_left;
    const lexicon_entry *entries = self->words->entries;
    const uint8_t *tails = (const uint8_t *)self->words->tails.data;
    chart_set *ahead = self->ahead;
    ahead[0] = self->here;
    for (uint32_t i = first; i < end && !self->parser.overflowed;) {
        const lexicon_entry *entry = &entries[i++];
        uint32_t depth = entry->shared;
        for (const uint8_t *byte = tails + entry->tail; depth < entry->length; depth++)
            if (!chart_read_byte(&self->parser, &ahead[depth], *byte++, &ahead[depth + 1])) break;
        if (depth == entry->length) allowed[entry->token] = 1;
        while (i < end && entries[i].shared > depth) i = entries[i].skip;
    }
    return end_trial(self);
}

/* Replaces the partial result of try_entries, which would favour the start of the alphabet. */
static void try_single_bytes(matcher *self, uint32_t first, uint32_t end, uint8_t *allowed) {
    for (uint32_t i = first; i < end; i++) {
        const lexicon_entry *entry = &self->words->entries[i];
        allowed[entry->token] = entry->length == 1 && matcher_allows(self, entry->token);
    }
    for (int i = 0; i < self->approved_count; i++) allowed[self->approved[i]] = 1;
}

/* Returns a length such that plain tokens are allowed if and only if they are no longer, or -1 if
 * each must be tried. There usually is such a length inside a string, where trying would visit the
 * whole vocabulary. */
static int plain_limit(const matcher *self) {
    uint32_t longest = 0;
    bool only_length_counts = true;
    for (uint32_t i = self->here.first; i < self->here.end; i++) {
        const grammar_item *item = &self->parser.items[i];
        const grammar_node *node = &self->rules->nodes[item->node];
        const character_rule *rule = &node->characters;
        uint32_t room = node->kind == NODE_CHARACTERS ? characters_room(rule, item) : 0;
        if (room >= MAX_PLAIN_CHARACTERS) return MAX_PLAIN_CHARACTERS;
        longest = MAX(longest, room);
        only_length_counts &= room && rule->quoted && !rule->machine;
    }
    return only_length_counts ? (int)longest : -1;
}

bool matcher_mask_is_quick(const matcher *self) { return plain_limit(self) >= 0; }

void matcher_mask(matcher *self, uint8_t *allowed) {
    const lexicon *words = self->words;
    const uint8_t *lengths = words->plain_length;
    int limit = plain_limit(self), size = tokenizer_size(words->vocabulary);
    uint8_t longest = (uint8_t)MAX(limit, 0);
    for (int token = 0; token < size; token++) allowed[token] = lengths[token] <= longest;
    uint32_t first = limit < 0 ? 0 : words->plain_count;
    if (!try_entries(self, first, words->count, allowed))
        try_single_bytes(self, first, words->count, allowed);
    for (uint32_t i = self->here.first; i < self->here.first_text; i++) {
        const grammar_node *node = &self->rules->nodes[self->parser.items[i].node];
        if (node->kind == NODE_TOKEN && node->token < size) allowed[node->token] = 1;
    }
    for (size_t i = 0; self->here.complete && i < words->stops.count; i++)
        allowed[words->stops.items[i]] = 1;
}

#include "text/grammar/forecast.h"

#include "base/numbers.h"

/* In the matcher's steps, so that a forecast takes a fraction of a millisecond at most. */
enum { FORECAST_WORK = 20000 };
enum { NOTHING = -1, SEVERAL = -2 };

/* ---- White space ---- */

static bool is_space(int byte) { return byte == ' ' || byte == '\n' || byte == '\t'; }

static spaced_mark mark_of(char byte) {
    if (byte == '{' || byte == '[') return AFTER_BRACKET;
    return byte == ',' ? AFTER_COMMA : byte == ':' ? AFTER_COLON : SPACED_MARKS;
}

/* Only white space before a quote counts, since that is hardly ever inside a string. */
void layout_follow(reply_layout *layout, slice text) {
    space_run *since = &layout->since;
    for (const char *byte = text.data; byte < text.data + text.length; byte++) {
        if (is_space(*byte)) {
            if (since->length < MAX_SPACE_RUN) since->bytes[since->length++] = *byte;
            continue;
        }
        spaced_mark mark = mark_of(layout->mark);
        if (*byte == '"' && mark != SPACED_MARKS) {
            layout->habits[mark] = *since;
            layout->known[mark] = true;
            /* An indented object indents all its members alike. */
            if (mark == AFTER_BRACKET && since->length && since->bytes[0] == '\n') {
                layout->habits[AFTER_COMMA] = *since;
                layout->known[AFTER_COMMA] = true;
            }
        }
        layout->mark = *byte;
        since->length = 0;
    }
}

static const space_run *usual_space(const reply_layout *layout) {
    static const space_run NONE = {0}, ONE = {" ", 1};
    spaced_mark mark = mark_of(layout->mark);
    if (mark == SPACED_MARKS) return &NONE;
    if (layout->known[mark]) return &layout->habits[mark];
    if (mark == AFTER_COMMA && layout->known[AFTER_COLON]) return &layout->habits[AFTER_COLON];
    return mark == AFTER_BRACKET ? &NONE : &ONE;
}

/* The next byte of the white space that the reply usually has here, or NOTHING. */
static int next_space(const reply_layout *layout) {
    const space_run *usual = usual_space(layout), *since = &layout->since;
    bool goes_on = since->length < usual->length &&
                   memcmp(since->bytes, usual->bytes, (size_t)since->length) == 0;
    return goes_on ? usual->bytes[since->length] : NOTHING;
}

/* ---- Reading ahead ---- */

static int add_option(int found, int option) {
    return found == NOTHING || found == option ? option : SEVERAL;
}

static int only_byte(chart *parser, const chart_set *set, bool space) {
    int found = NOTHING;
    for (int byte = 0; byte <= (space ? ' ' : UINT8_MAX) && found != SEVERAL; byte++)
        if (is_space(byte) == space && chart_takes_byte(parser, set, (uint8_t)byte))
            found = add_option(found, byte);
    return found;
}

static bough_token only_token(const chart *parser, const chart_set *set) {
    bough_token found = NOTHING;
    for (uint32_t i = set->first; i < set->first_text; i++) {
        const grammar_node *node = &parser->rules->nodes[parser->items[i].node];
        if (node->kind == NODE_TOKEN) found = add_option(found, node->token);
    }
    return found;
}

/* Adds the unit that follows a set. Returns false if the grammar leaves it open. */
static bool add_unit(forecast *self, chart *parser, const chart_set *set,
                     const reply_layout *layout) {
    if (set->complete || (long)(set->first_text - set->first) * UINT8_MAX > parser->work_left)
        return false;
    int byte = only_byte(parser, set, false), space = only_byte(parser, set, true);
    bough_token token = only_token(parser, set);
    forecast_unit unit = {.token = -1};
    int usual = next_space(layout);
    /* No JSON value starts with a tilde, so where one is allowed, spaces are part of a text. */
    if (usual != NOTHING && space != NOTHING && !chart_takes_byte(parser, set, '~')) {
        byte = usual;
    } else if (token >= 0 && byte == NOTHING) {
        unit = (forecast_unit){token, .forced = space == NOTHING};
    } else {
        unit.forced = byte == NOTHING || space == NOTHING;
        if (byte == NOTHING) byte = space;
        if (byte < 0 || token != NOTHING) return false;
    }
    self->bytes[self->length] = (char)byte;
    self->units[self->length++] = unit;
    return true;
}

void forecast_make(forecast *out, const lexicon *words, chart *parser, chart_set from,
                   reply_layout layout) {
    out->words = words;
    out->length = 0;
    if (parser->overflowed) return;
    parser->work_left = FORECAST_WORK;
    for (int at = 0; at < MAX_FORECAST && add_unit(out, parser, &from, &layout); at++) {
        bough_token token = out->units[at].token;
        const slice byte = {out->bytes + at, token < 0};
        if (!chart_read_token(parser, &from, token, byte, &from)) {
            out->length = at;
            break;
        }
        layout_follow(&layout, token < 0 ? byte : tokenizer_piece(words->vocabulary, token));
    }
    parser->overflowed = false;
}

/* ---- Tokens ---- */

static void add_choice(forecast_unit *unit, bough_token token) {
    memmove(unit->choices + 1, unit->choices, (FORECAST_CHOICES - 1) * sizeof token);
    unit->choices[0] = token;
    unit->choice_count = MIN(unit->choice_count + 1, FORECAST_CHOICES);
}

int forecast_tokens(forecast *self, int at, const bough_token **out) {
    if (at == self->length) return 0;
    forecast_unit *unit = &self->units[at];
    if (!unit->looked_up && unit->token >= 0) add_choice(unit, unit->token);
    for (int end = at; !unit->looked_up && end < self->length && self->units[end].token < 0;) {
        bough_token token;
        if (!lexicon_find(self->words, (slice){self->bytes + at, (size_t)(++end - at)}, &token))
            break;
        if (token >= 0) add_choice(unit, token);
    }
    unit->looked_up = true;
    *out = unit->choices;
    return unit->choice_count;
}

int forecast_follow(const forecast *self, int at, bough_token token) {
    if (at == self->length || token >= tokenizer_size(self->words->vocabulary)) return OFF_FORECAST;
    if (token == self->units[at].token) return at + 1;
    slice text = lexicon_text(self->words, token);
    size_t same = 0;
    while (same < text.length && at < self->length && self->units[at].token < 0 &&
           self->bytes[at] == text.data[same])
        same++, at++;
    if (same && same == text.length) return at;
    return at < self->length && self->units[at].forced ? NOT_ALLOWED : OFF_FORECAST;
}

bool forecast_is_forced(const forecast *self, int first, int end) {
    while (first < end && self->units[first].forced) first++;
    return first == end;
}

/* grammar PATH: loads a model's tokenizer, and answers each line of JSON with another.
 *
 * A request has a "grammar" such as ["repeat", ["text", "a"], 0, 3], and "strict". For each list in
 * "tokens", "accepted" says whether it is a whole reply. "walks" asks for so many random replies,
 * which come back as tokens, or as null if one does not end. At every step of those, the mask must
 * agree with asking about single tokens, of which "stride" leaves some out. */
#include "../random.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "models/registry.h"
#include "text/grammar/matcher.h"

#include <stdio.h>

enum { MAX_PARTS = 16, ROAMING_TOKENS = 40, MAX_WALK = 3000 };

static grammar_block build(grammar *rules, const json *block, bool strict) {
    slice kind = json_string(json_at(block, 0));
    const json *first = json_at(block, 1);
    if (slice_is(kind, "text")) return grammar_text(rules, json_string(first));
    if (slice_is(kind, "token")) return grammar_token(rules, (bough_token)json_integer(first, -1));
    if (slice_is(kind, "through")) return grammar_text_through(rules, json_string(first));
    if (slice_is(kind, "without")) return grammar_text_without(rules, json_string(first));
    if (slice_is(kind, "json")) return grammar_json(rules, first, strict);
    if (slice_is(kind, "object")) return grammar_json_object(rules);
    if (slice_is(kind, "parameters"))
        return grammar_parameters(rules, first, strict,
                                  &(parameter_format){"<parameter=", ">\n", "\n</parameter>\n"});
    if (slice_is(kind, "repeat"))
        return grammar_repeat(rules, build(rules, first, strict),
                              (int)json_integer(json_at(block, 2), 0),
                              (int)json_integer(json_at(block, 3), GRAMMAR_UNBOUNDED));
    grammar_block parts[MAX_PARTS] = {0};
    size_t count = json_count(block) - 1;
    INVARIANT(count <= MAX_PARTS);
    for (size_t i = 0; i < count; i++) parts[i] = build(rules, json_at(block, i + 1), strict);
    return (slice_is(kind, "choice") ? grammar_choice : grammar_sequence)(rules, parts, count);
}

typedef struct {
    const lexicon *words;
    int size, stride;
    uint8_t *allowed;
    matcher *reply;
    uint64_t random;
} walker;

static bool accepts(walker *self, const json *tokens) {
    matcher_restart(self->reply);
    for (size_t i = 0; i < json_count(tokens); i++)
        if (!matcher_accept(self->reply, (bough_token)json_integer(json_at(tokens, i), -1)))
            return false;
    return matcher_allows(self->reply, self->words->stops.items[0]);
}

static uint32_t below(walker *self, uint32_t count) {
    return (uint32_t)random_below(&self->random, (int)count);
}

/* Any allowed token; with `bytes`, one that is a single one of them. -1 if there is none. */
static bough_token any_of(walker *self, const char *bytes) {
    bough_token chosen = -1;
    uint32_t seen = 0;
    for (bough_token token = 0; token < self->size; token++) {
        if (!self->allowed[token]) continue;
        slice text = lexicon_text(self->words, token);
        bool fits = !bytes || (text.length == 1 && text.data[0] && strchr(bytes, text.data[0]));
        if (fits && below(self, ++seen) == 0) chosen = token;
    }
    return chosen;
}

/* Roams at first, then heads for the end. */
static bough_token next_token(walker *self, int step) {
    matcher_mask(self->reply, self->allowed);
    for (int token = (int)below(self, (uint32_t)self->stride); token < self->size;
         token += self->stride)
        INVARIANT(self->allowed[token] == matcher_allows(self->reply, token));
    bough_token stop = self->words->stops.items[0], token = -1;
    bool hurry = below(self, 8) < (step < ROAMING_TOKENS ? 2U : 7U);
    if (hurry && self->allowed[stop]) return stop;
    if (hurry) token = any_of(self, step < ROAMING_TOKENS ? "\",:[]{}\\u.-e" : "\"]}");
    if (hurry && token < 0) token = any_of(self, "@.:,n0<>/=");
    if (token < 0) token = any_of(self, NULL);
    INVARIANT(token >= 0);
    return token;
}

static void walk(walker *self, buffer *out) {
    size_t start = out->length;
    matcher_restart(self->reply);
    buffer_add_byte(out, '[');
    for (int step = 0; step < MAX_WALK; step++) {
        bough_token token = next_token(self, step);
        INVARIANT(matcher_accept(self->reply, token));
        if (tokenizer_is_stop(self->words->vocabulary, token)) {
            buffer_add_byte(out, ']');
            return;
        }
        buffer_format(out, "%s%d", step ? "," : "", token);
    }
    buffer_truncate(out, start);
    buffer_add_text(out, "null");
}

static bool answer(walker *self, const json *request, buffer *out, bough_error *error) {
    grammar *rules = grammar_new(error);
    grammar_block root =
        build(rules, json_get(request, "grammar"), json_flag(json_get(request, "strict"), false));
    self->reply =
        grammar_finish(rules, root, error) ? matcher_new(rules, self->words, error) : NULL;
    bough_grammar_free(rules);
    if (!self->reply) return false;
    self->stride = (int)json_integer(json_get(request, "stride"), 1);
    self->random = 1;
    const json *lists = json_get(request, "tokens");
    buffer_add_text(out, "{\"accepted\":[");
    for (size_t i = 0; i < json_count(lists); i++)
        buffer_format(out, "%s%s", i ? "," : "",
                      accepts(self, json_at(lists, i)) ? "true" : "false");
    buffer_add_text(out, "],\"walks\":[");
    for (int64_t i = 0; i < json_integer(json_get(request, "walks"), 0); i++) {
        if (i) buffer_add_byte(out, ',');
        walk(self, out);
    }
    buffer_add_text(out, "]}");
    bool ok = matcher_check(self->reply, error);
    matcher_free(self->reply);
    return ok;
}

static void serve(walker *self) {
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        json *request;
        buffer out = {0};
        bough_error error;
        if (!json_parse((slice){line, (size_t)length - 1}, SIZE_MAX, &request, &error) ||
            !answer(self, request, &out, &error)) {
            buffer_truncate(&out, 0);
            buffer_add_text(&out, "{\"error\":");
            json_write_string(&out, slice_of(error.message));
            buffer_add_byte(&out, '}');
        }
        puts(buffer_view(&out).data);
        fflush(stdout);
        buffer_free(&out);
        json_free(request);
    }
    free(line);
}

int main(int argc, char **argv) {
    bough_error error = {BOUGH_INVALID, "usage: grammar PATH"};
    checkpoint *files = argc == 2 ? checkpoint_open(&FAMILIES, argv[1], NULL, &error) : NULL;
    tokenizer *vocabulary = files ? tokenizer_load(files, &error) : NULL;
    checkpoint_close(files);
    lexicon *words = vocabulary ? lexicon_new(vocabulary, &error) : NULL;
    if (!words) {
        fprintf(stderr, "error: %s\n", error.message);
        return 2;
    }
    int size = tokenizer_size(vocabulary);
    walker self = {words, size, .allowed = NEW_ARRAY(uint8_t, (size_t)size, &error)};
    serve(&self);
    free(self.allowed);
    lexicon_free(words);
    tokenizer_free(vocabulary);
    return 0;
}

#include "text/grammar/lexicon.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "text/grammar/automaton.h"

typedef struct {
    slice text;
    bough_token token;
    bool plain;
} word;

slice lexicon_text(const lexicon *words, bough_token token) {
    const tokenizer *vocabulary = words->vocabulary;
    bool hidden = tokenizer_is_control(vocabulary, token) || tokenizer_is_stop(vocabulary, token);
    return hidden ? slice_of("") : tokenizer_piece(vocabulary, token);
}

static bool is_plain(int32_t code) {
    for (size_t i = 0; i < COUNT_OF(NOT_PLAIN); i++)
        if ((uint32_t)code == NOT_PLAIN[i]) return false;
    return code >= ' ';
}

static uint8_t plain_length(slice text) {
    uint8_t count = 0;
    for (size_t at = 0; at < text.length; count++) {
        int32_t code;
        at += utf8_next(text.data + at, text.length - at, &code);
        if (!is_plain(code) || count == MAX_PLAIN_CHARACTERS) return UINT8_MAX;
    }
    return count ? count : UINT8_MAX;
}

static int compare_texts(slice a, slice b) {
    int order = memcmp(a.data, b.data, MIN(a.length, b.length));
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static int in_order(const void *first, const void *second) {
    const word *a = first, *b = second;
    return a->plain != b->plain ? b->plain - a->plain : compare_texts(a->text, b->text);
}

static bool find_among(const lexicon *words, uint32_t first, uint32_t end, slice text,
                       bough_token *token) {
    for (uint32_t after = end; first < after;) {
        uint32_t middle = first + (after - first) / 2;
        if (compare_texts(lexicon_text(words, words->entries[middle].token), text) < 0)
            first = middle + 1;
        else
            after = middle;
    }
    if (first == end) return false;
    slice found = lexicon_text(words, words->entries[first].token);
    if (slice_equal(found, text)) *token = words->entries[first].token;
    return found.length >= text.length && memcmp(found.data, text.data, text.length) == 0;
}

bool lexicon_find(const lexicon *words, slice text, bough_token *token) {
    *token = -1;
    bool plain = find_among(words, 0, words->plain_count, text, token);
    return *token >= 0 || find_among(words, words->plain_count, words->count, text, token) || plain;
}

static bool list_words(lexicon *words, word *list, bough_error *error) {
    token_list *stops = &words->stops;
    for (bough_token token = 0; token < tokenizer_size(words->vocabulary); token++) {
        slice text = lexicon_text(words, token);
        words->plain_length[token] = plain_length(text);
        bool plain = words->plain_length[token] != UINT8_MAX;
        if (text.length) list[words->count++] = (word){text, token, plain};
        words->plain_count += plain;
        words->longest = MAX(words->longest, text.length);
        if (!tokenizer_is_stop(words->vocabulary, token)) continue;
        if (!GROW(stops->items, stops->capacity, stops->count + 1, error)) return false;
        stops->items[stops->count++] = token;
    }
    qsort(list, words->count, sizeof *list, in_order);
    return true;
}

static bool make_entries(lexicon *words, const word *list, bough_error *error) {
    lexicon_entry *entries = words->entries;
    for (uint32_t i = 0; i < words->count; i++) {
        slice text = list[i].text,
              before = i && i != words->plain_count ? list[i - 1].text : (slice){0};
        uint32_t shared = 0;
        while (shared < MIN(text.length, before.length) && text.data[shared] == before.data[shared])
            shared++;
        entries[i] = (lexicon_entry){list[i].token, shared, (uint32_t)text.length,
                                     (uint32_t)words->tails.length};
        buffer_add(&words->tails, text.data + shared, text.length - shared);
    }
    for (uint32_t i = words->count; i-- > 0;) {
        uint32_t skip = i + 1;
        while (skip < words->count && entries[skip].shared >= entries[i].shared)
            skip = entries[skip].skip;
        entries[i].skip = skip;
    }
    return buffer_check(&words->tails, error);
}

lexicon *lexicon_new(const tokenizer *vocabulary, bough_error *error) {
    lexicon *words = NEW(lexicon, error);
    if (!words) return NULL;
    size_t size = (size_t)tokenizer_size(vocabulary);
    *words = (lexicon){vocabulary, NEW_ARRAY(lexicon_entry, size, error),
                       .plain_length = NEW_ARRAY(uint8_t, size, error)};
    word *list = NEW_ARRAY(word, size, error);
    bool ok = words->entries && words->plain_length && list && list_words(words, list, error) &&
              make_entries(words, list, error);
    free(list);
    if (ok) return words;
    lexicon_free(words);
    return NULL;
}

void lexicon_free(lexicon *words) {
    if (!words) return;
    free(words->entries);
    free(words->plain_length);
    free(words->stops.items);
    buffer_free(&words->tails);
    free(words);
}

#include "text/tokenizer/wordpiece.h"

#include "base/numbers.h"
#include "text/tokenizer/bpe.h"

static bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

static bool is_too_long(const wordpiece *model, slice word) {
    int characters = 0;
    for (size_t i = 0; i < word.length && characters <= model->longest_word; i++)
        characters += starts_character(word.data[i]);
    return characters > model->longest_word;
}

/* The longest token that is `lead` plus a prefix of `rest`, or -1. Sets *length to that prefix's
 * length. */
static bough_token longest_start(const token_table *table, slice lead, slice rest, size_t *length) {
    char name[MAX_LITERAL_BYTES + 4 * MAX_WORD_CHARACTERS];
    memcpy(name, lead.data, lead.length);
    memcpy(name + lead.length, rest.data, rest.length);
    for (*length = MIN(rest.length, table->longest_name); *length; --*length) {
        if (*length < rest.length && !starts_character(rest.data[*length])) continue;
        bough_token token = table_find(table, (slice){name, lead.length + *length});
        if (token >= 0) return token;
    }
    return -1;
}

bool wordpiece_encode(const wordpiece *model, const token_table *table, slice word, token_list *out,
                      bough_error *error) {
    size_t before = out->count;
    bool known = !is_too_long(model, word);
    for (size_t at = 0, length; known && at < word.length; at += length) {
        bough_token token = longest_start(table, at ? literal_view(&model->prefix) : slice_of(""),
                                          (slice){word.data + at, word.length - at}, &length);
        known = token >= 0;
        if (known && !token_list_add(out, token, error)) return false;
    }
    if (known) return true;
    out->count = before;
    return token_list_add(out, model->unknown, error);
}

/* Finding a string or a regular expression in valid UTF-8, in bounded time. */
#pragma once

#include "base/json.h"

/* The expressions of the model families, as their tokenizer.json files spell them. */
#define CONTRACTIONS "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define WORD_LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define WHITESPACE "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"

#define PATTERN_DIGIT "\\p{N}"
#define PATTERN_GPT2                                                                               \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define PATTERN_LLAMA3                                                                             \
    CONTRACTIONS "|" WORD_LEAD "\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" WHITESPACE
#define PATTERN_QWEN2                                                                              \
    CONTRACTIONS "|" WORD_LEAD "\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" WHITESPACE
#define PATTERN_QWEN35                                                                             \
    CONTRACTIONS "|" WORD_LEAD                                                                     \
                 "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" WHITESPACE
#define PATTERN_LLAMA4                                                                             \
    WORD_LEAD UPPER "*" LOWER "+" CONTRACTIONS "?|" WORD_LEAD UPPER "+" LOWER "*" CONTRACTIONS     \
                    "?|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|" WHITESPACE
#define PATTERN_TEKKEN                                                                             \
    WORD_LEAD UPPER "*" LOWER "+|" WORD_LEAD UPPER "+" LOWER                                       \
                    "*|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|" WHITESPACE

typedef struct pattern pattern;

/* `source` is a plain string if `literal`, else an expression in Oniguruma's dialect. */
pattern *pattern_new(slice source, bool literal, bough_error *error);
/* From {"String": ...} or {"Regex": ...}. */
pattern *pattern_read(const json *description, bough_error *error);
void pattern_free(pattern *compiled);

/* One thread's scratch memory, and a budget of work in proportion to the length of its text. */
typedef struct searcher searcher;

searcher *searcher_new(size_t text_length, bough_error *error);
void searcher_free(searcher *work);

/* An iterator over the matches in a text. Start from {.text = TEXT}. */
typedef struct {
    slice text;
    size_t start, end; /* of the latest match */
    bool found;        /* false once there are no more */
} match;

/* Moves to the next match. An empty one that touches the one before is passed over. */
bool pattern_next(const pattern *compiled, searcher *work, match *walk, bough_error *error);

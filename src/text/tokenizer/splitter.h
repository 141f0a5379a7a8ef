/* The pre-tokenizer: cuts a normalised text into words, spelt as the vocabulary spells them. */
#pragma once

#include "text/tokenizer/component.h"
#include "text/tokenizer/pattern.h"

/* What becomes of a match, in the order of tokenizer.json's names in splitter.c. */
typedef enum {
    SPLIT_ISOLATED,
    SPLIT_REMOVED,
    SPLIT_WITH_PREVIOUS,
    SPLIT_WITH_NEXT,
    SPLIT_CONTIGUOUS,
} split_behavior;

/* A step turns each word into any number of words. One component of tokenizer.json may become
 * several steps. */
typedef struct {
    enum { WORDS_SPLIT, WORDS_MARK_SPACES, WORDS_SPELL_BYTES } kind;
    pattern *delimiter; /* SPLIT */
    split_behavior behavior;
    bool invert;
    literal_text mark; /* MARK_SPACES: stands for each space, and leads the word */
    prepend_scheme scheme;
} splitter_step;

/* Start from {0}. */
typedef struct {
    splitter_step steps[MAX_STAGE_STEPS];
    size_t count;
    bool has_byte_level, has_metaspace;
} splitter;

/* Adds the steps of tokenizer.json's "pre_tokenizer". */
bool splitter_read(splitter *stage, const json *description, bough_error *error);
/* Adds a Split that isolates the matches of an expression. */
bool splitter_add_split(splitter *stage, const char *expression, bough_error *error);
/* Adds the spelling of bytes in the byte-level alphabet. */
bool splitter_add_bytes(splitter *stage, bough_error *error);
/* Adds BERT's: whitespace goes, and each punctuation mark is a word. */
bool splitter_add_bert(splitter *stage, bough_error *error);
void splitter_free(splitter *stage);

/* One thread's run. Set the first three members and zero the rest. */
typedef struct {
    bool (*take_word)(void *context, slice word, bough_error *error);
    void *context;
    searcher *matching;
    buffer words[MAX_STAGE_STEPS];
} splitter_work;

/* Hands each word to `take_word`. `first`: whether the text is the start of the whole input. */
bool splitter_run(const splitter *stage, slice text, bool first, splitter_work *work,
                  bough_error *error);
void splitter_work_free(splitter_work *work);

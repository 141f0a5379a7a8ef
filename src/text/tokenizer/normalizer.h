/* The normaliser rewrites a text before it is split into words: Unicode normal forms, Prepend,
 * Replace and BertNormalizer. */
#pragma once

#include "text/tokenizer/component.h"
#include "text/tokenizer/pattern.h"

/* A text with the `plain` mask that tokenizer_encode takes. */
typedef struct {
    slice text;
    const uint8_t *plain; /* NULL, or a byte for each byte of the text */
} masked_text;

enum {
    CHANGE_CLEAN = 1,     /* control characters go, and whitespace becomes a space */
    CHANGE_SPACE_CJK = 2, /* an ideograph gets a space on each side */
    CHANGE_STRIP_ACCENTS = 4,
    CHANGE_LOWERCASE = 8,
};

typedef struct {
    enum { NORMALIZE_UNICODE, NORMALIZE_PREPEND, NORMALIZE_REPLACE, NORMALIZE_EACH } kind;
    bool compose, compatible; /* UNICODE: the C and the K in the form's name */
    pattern *target;          /* REPLACE */
    literal_text content;     /* PREPEND and REPLACE */
    unsigned changes;         /* EACH: what happens to each character */
} normalizer_step;

/* Start from {0}. */
typedef struct {
    normalizer_step steps[MAX_STAGE_STEPS];
    size_t count;
} normalizer;

/* One thread's scratch memory. Start from {0}. */
typedef struct {
    struct masked_buffer {
        buffer text, plain;
    } results[2];
    int32_t *codes;
    uint64_t *keys;
    size_t code_count, code_capacity, key_capacity;
} normalizer_work;

/* Adds the steps of tokenizer.json's "normalizer". */
bool normalizer_read(normalizer *stage, const json *description, bough_error *error);
/* Adds BertNormalizer's. */
bool normalizer_add_bert(normalizer *stage, unsigned changes, bough_error *error);
void normalizer_free(normalizer *stage);

/* Replaces `text` with its normal form, which lasts until `work` is used again. Bytes made from a
 * plain byte are plain. */
bool normalizer_run(const normalizer *stage, masked_text *text, normalizer_work *work,
                    searcher *matching, bough_error *error);
void normalizer_work_free(normalizer_work *work);

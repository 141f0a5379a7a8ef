/* What the four stages in a tokenizer.json have in common: each is a typed object, or
 * a Sequence. */
#pragma once

#include "base/json.h"

enum { MAX_STAGE_STEPS = 16, MAX_LITERAL_BYTES = 64 };

/* A short string that a step puts into the text. */
typedef struct {
    char data[MAX_LITERAL_BYTES];
    size_t length;
} literal_text;

static inline slice literal_view(const literal_text *text) {
    return (slice){text->data, text->length};
}

typedef bool component_reader(void *stage, const json *component, bough_error *error);

/* Calls `read` on each component in order, looking inside every Sequence, whose list is under
 * `list_key`. A null holds none. */
bool component_each(const json *root, const char *list_key, component_reader *read, void *stage,
                    bough_error *error);
bool component_is(const json *component, const char *type);
/* Fails, naming the component's type. */
bool component_refuse(const json *component, bough_error *error);
/* Fails if a stage of `count` steps can take no more. */
bool component_check_room(size_t count, bough_error *error);
bool component_literal(const json *component, const char *key, literal_text *out,
                       bough_error *error);

typedef enum { PREPEND_ALWAYS, PREPEND_FIRST, PREPEND_NEVER } prepend_scheme;

/* Metaspace's settings, which its pre-tokenizer and its decoder share. */
bool component_metaspace(const json *component, literal_text *mark, prepend_scheme *scheme,
                         bough_error *error);

/* The leaf that reads a run of characters: bare UTF-8, or a JSON string after its opening quote.
 * It takes a byte only if the run can still be completed. */
#pragma once

#include "text/grammar/automaton.h"
#include "text/grammar/item.h"

typedef struct {
    const automaton *machine; /* NULL: any text */
    uint32_t least, most;     /* characters. With a machine, `least` is 0: make it a condition */
    bool quoted;              /* reads escapes, and ends with a quote */
} character_rule;

bool characters_possible(const character_rule *rule);
/* These two return LEAF_ flags. */
int characters_start(const character_rule *rule);
int characters_step(const character_rule *rule, grammar_item *item, uint8_t byte);

/* Whether the rule allows this value, which has no quotes or escapes. */
bool characters_allow(character_rule rule, slice text);
/* A number of plain characters that are sure to be taken from here, whichever they are. */
uint32_t characters_room(const character_rule *rule, const grammar_item *item);

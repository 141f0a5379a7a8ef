/* The grammar leaf that matches a run of characters: bare UTF-8, or a JSON string after its opening
 * quote. It accepts a byte only if the run can still be completed. */
#pragma once

#include "text/grammar/automaton.h"
#include "text/grammar/item.h"

typedef struct {
    const automaton *machine; /* NULL: any text */
    /* Bounds on the length in characters. With a machine, `least` must be 0: make the minimum one
     * of the machine's conditions. */
    uint32_t least, most;
    bool quoted; /* reads escapes, and ends with a quote */
} character_rule;

bool characters_possible(const character_rule *rule);
/* These two return LEAF_ flags. */
int characters_start(const character_rule *rule);
int characters_step(const character_rule *rule, grammar_item *item, uint8_t byte);

/* Whether the rule allows this value, which has no quotes or escapes. */
bool characters_allow(character_rule rule, slice text);
/* How many more plain characters are certain to be accepted, whichever they are. */
uint32_t characters_room(const character_rule *rule, const grammar_item *item);

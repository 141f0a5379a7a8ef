/* A deterministic finite automaton (DFA) over code points, for the texts that meet several regular
 * expressions at once. */
#pragma once

#include "text/grammar/regex.h"

enum {
    MAX_AUTOMATON_STATES = 1 << 15,
    MAX_AUTOMATON_EDGES = 1 << 19,
    MAX_AUTOMATON_WORK = 8000000
};
enum { NO_WAY = INT32_MAX };

typedef struct {
    slice pattern; /* a regular expression that matches somewhere in the text */
    bool negated;
} condition;

typedef struct {
    code_range codes; /* no surrogates */
    uint32_t target;
} automaton_edge;

typedef struct {
    uint32_t first_edge, edge_count; /* sorted */
    uint32_t shortest;               /* the fewest characters to an accepting state, or NO_WAY */
    bool open;                       /* no run of plain characters leads to a dead end */
} automaton_state;

/* Starts in state 0. */
typedef struct {
    automaton_state *states;
    size_t state_count, state_capacity;
    automaton_edge *edges;
    size_t edge_count, edge_capacity;
    uint32_t slack; /* the greatest `shortest` of an open state */
} automaton;

/* On BOUGH_UNSUPPORTED, the message is a clause about the pattern, such as "it looks behind". */
automaton *automaton_build(const condition *conditions, size_t count, long *work_left,
                           bough_error *error);
void automaton_free(automaton *machine);

/* Computes `shortest`, `open` and `slack`. Before the call, `shortest` must be 0 in accepting
 * states and NO_WAY in the rest. */
bool automaton_measure(automaton *machine, bough_error *error);

/* Most tokens hold only "plain" characters. Those are all but the control characters and these,
 * which end a JSON string or a line, or mark a tag. */
static const uint32_t NOT_PLAIN[] = {'"', '\\', '<', '>', 0x2028, 0x2029};

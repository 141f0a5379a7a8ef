/* Computes, for each state of an automaton, its distance to an accepting state and whether it is
 * open, by walking the edges backwards. */
#include "text/grammar/automaton.h"

#include "base/memory.h"
#include "base/numbers.h"

typedef struct {
    uint32_t source, next; /* a list of the edges into one state; 0 ends it */
    bool plain;            /* it takes some plain character */
} arrival;

typedef struct {
    automaton *machine;
    uint32_t *first_arrival, *queue; /* [state] */
    arrival *arrivals;               /* [1 + edge] */
} walk;

static uint32_t plain_count(code_range codes) {
    uint32_t count = codes.high < ' ' ? 0 : codes.high - MAX(codes.low, ' ') + 1;
    for (size_t i = 0; i < COUNT_OF(NOT_PLAIN); i++)
        count -= NOT_PLAIN[i] >= codes.low && NOT_PLAIN[i] <= codes.high;
    return count;
}

/* Also marks as open the states that take every plain character. */
static void list_arrivals(walk *self) {
    automaton *machine = self->machine;
    uint32_t all = plain_count((code_range){0, MAX_CODE}) - (LAST_SURROGATE - HIGH_SURROGATE + 1);
    for (uint32_t source = 0; source < machine->state_count; source++) {
        automaton_state *state = &machine->states[source];
        uint32_t taken = 0;
        for (uint32_t i = state->first_edge; i < state->first_edge + state->edge_count; i++) {
            uint32_t plain = plain_count(machine->edges[i].codes);
            uint32_t *first = &self->first_arrival[machine->edges[i].target];
            self->arrivals[i + 1] = (arrival){source, *first, plain > 0};
            *first = i + 1;
            taken += plain;
        }
        state->open = taken == all;
    }
}

static void find_shortest(walk *self) {
    automaton_state *states = self->machine->states;
    uint32_t count = 0;
    for (uint32_t i = 0; i < self->machine->state_count; i++)
        if (states[i].shortest == 0) self->queue[count++] = i;
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t at = self->first_arrival[self->queue[i]]; at; at = self->arrivals[at].next) {
            uint32_t source = self->arrivals[at].source;
            if (states[source].shortest != NO_WAY) continue;
            states[source].shortest = states[self->queue[i]].shortest + 1;
            self->queue[count++] = source;
        }
}

static void find_open(walk *self) {
    automaton_state *states = self->machine->states;
    uint32_t count = 0;
    for (uint32_t i = 0; i < self->machine->state_count; i++) {
        states[i].open &= states[i].shortest != NO_WAY;
        if (!states[i].open) self->queue[count++] = i;
    }
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t at = self->first_arrival[self->queue[i]]; at; at = self->arrivals[at].next) {
            uint32_t source = self->arrivals[at].source;
            if (!self->arrivals[at].plain || !states[source].open) continue;
            states[source].open = false;
            self->queue[count++] = source;
        }
    for (uint32_t i = 0; i < self->machine->state_count; i++)
        if (states[i].open) self->machine->slack = MAX(self->machine->slack, states[i].shortest);
}

bool automaton_measure(automaton *machine, bough_error *error) {
    walk self = {machine, NEW_ARRAY(uint32_t, machine->state_count, error),
                 NEW_ARRAY(uint32_t, machine->state_count, error),
                 NEW_ARRAY(arrival, machine->edge_count + 1, error)};
    bool ok = self.first_arrival && self.queue && self.arrivals;
    if (ok) {
        list_arrivals(&self);
        find_shortest(&self);
        find_open(&self);
    }
    free(self.first_arrival);
    free(self.queue);
    free(self.arrivals);
    return ok;
}

/* A state is a Boolean formula. It has a variable for each SET step of the program, which means
 * "the rest of the text passes this step", and one more for "no text is left". Look-ahead and
 * negation then cost nothing extra, and reading a character is a substitution. */
#include "text/grammar/automaton.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "text/grammar/formula.h"

enum { AT_END = 0 }; /* step 0 is never a SET, so its number is free */

typedef struct {
    uint32_t visit;
    formula result; /* within that visit */
    formula after;  /* SET: one more than the formula of its `next`; 0 until known */
} step_notes;

typedef struct {
    regex_program program;
    formula_table table;
    step_notes *notes;
    uint32_t step_visit, formula_visit;
    automaton *out;
    formula *meanings; /* [state] */
    size_t meaning_capacity;
    bough_error *error;
} builder;

static formula both(builder *self, formula a, formula b) {
    return formula_select(&self->table, a, b, FORMULA_FALSE);
}

static formula expand(builder *self, int index, bool at_start) {
    const regex_step *step = &self->program.steps[index];
    formula_table *table = &self->table;
    if (step->kind == REGEX_MATCH) return FORMULA_TRUE;
    if (step->kind == REGEX_SET) return formula_variable(table, index);
    if (step->kind == REGEX_START && !at_start) return FORMULA_FALSE;
    step_notes *notes = &self->notes[index];
    if (notes->visit == self->step_visit) return notes->result;
    if (!formulas_descend(table)) return FORMULA_FALSE;
    *notes =
        (step_notes){self->step_visit, FORMULA_FALSE}; /* a loop that reads nothing adds nothing */
    formula result = expand(self, step->next, at_start),
            other = expand(self, step->other, at_start);
    if (step->kind == REGEX_EITHER) result = formula_select(table, result, FORMULA_TRUE, other);
    if (step->kind == REGEX_BOTH) result = both(self, result, other);
    if (step->kind == REGEX_UNLESS) result = formula_select(table, other, FORMULA_FALSE, result);
    if (step->kind == REGEX_END) result = both(self, result, formula_variable(table, AT_END));
    table->depth--;
    return notes->result = result;
}

static formula formula_of(builder *self, int step, bool at_start) {
    self->step_visit++;
    return expand(self, step, at_start);
}

/* Whether the step's set contains the code. Lowers *last to the last code with the same answer. */
static bool set_has(const builder *self, int index, uint32_t code, uint32_t *last) {
    const regex_step *step = &self->program.steps[index];
    const code_range *ranges = self->program.ranges.items + step->first_range;
    uint32_t low = 0;
    for (uint32_t high = step->range_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (ranges[middle].high < code)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == step->range_count) return false;
    bool inside = ranges[low].low <= code;
    *last = MIN(*last, inside ? ranges[low].high : ranges[low].low - 1);
    return inside;
}

/* The formula that must hold after reading the code. All codes up to *last give the same one. */
static formula after(builder *self, formula before, uint32_t code, uint32_t *last) {
    formula_table *table = &self->table;
    formula_node node = table->nodes[before];
    if (before <= FORMULA_TRUE) return before;
    if (node.visit == self->formula_visit) return node.result;
    if (!formulas_descend(table)) return FORMULA_FALSE;
    formula result = after(self, node.no, code, last);
    if (set_has(self, node.variable, code, last)) {
        step_notes *notes = &self->notes[node.variable];
        if (!notes->after)
            notes->after = 1 + formula_of(self, self->program.steps[node.variable].next, false);
        result = formula_select(table, notes->after - 1, after(self, node.yes, code, last), result);
    }
    table->depth--;
    table->nodes[before].visit = self->formula_visit;
    return table->nodes[before].result = result;
}

static bool holds_at_end(const formula_table *table, formula at) {
    while (at > FORMULA_TRUE)
        at = table->nodes[at].variable == AT_END ? table->nodes[at].yes : table->nodes[at].no;
    return at == FORMULA_TRUE;
}

static bool within_limits(const builder *self) {
    if (self->table.starved) return FAIL_MEMORY(self->error);
    return (!self->table.spent && self->out->state_count < MAX_AUTOMATON_STATES &&
            self->out->edge_count < MAX_AUTOMATON_EDGES) ||
           FAIL(self->error, BOUGH_UNSUPPORTED, "it is too complex");
}

static bool find_state(builder *self, formula meaning, uint32_t *state) {
    automaton *out = self->out;
    int *known = &self->table.nodes[meaning].state; /* one more than its number */
    if (!*known) {
        if (!GROW(out->states, out->state_capacity, out->state_count + 1, self->error) ||
            !GROW(self->meanings, self->meaning_capacity, out->state_count + 1, self->error))
            return false;
        self->meanings[out->state_count] = meaning;
        out->states[out->state_count++] =
            (automaton_state){.shortest = holds_at_end(&self->table, meaning) ? 0 : NO_WAY};
        *known = (int)out->state_count;
    }
    *state = (uint32_t)*known - 1;
    return true;
}

static bool add_edge(builder *self, size_t state, code_range codes, formula meaning) {
    automaton *out = self->out;
    uint32_t target;
    if (!find_state(self, meaning, &target) ||
        !GROW(out->edges, out->edge_capacity, out->edge_count + 1, self->error))
        return false;
    automaton_edge *end = out->edges + out->edge_count;
    if (out->states[state].edge_count && end[-1].target == target &&
        end[-1].codes.high + 1 == codes.low) {
        end[-1].codes.high = codes.high;
        return true;
    }
    *end = (automaton_edge){codes, target};
    out->edge_count++;
    out->states[state].edge_count++;
    return true;
}

static bool add_edges(builder *self, size_t state) {
    self->out->states[state].first_edge = (uint32_t)self->out->edge_count;
    for (uint32_t code = 0; code <= MAX_CODE;) {
        uint32_t last = code < HIGH_SURROGATE ? HIGH_SURROGATE - 1 : MAX_CODE;
        self->formula_visit++;
        formula next = after(self, self->meanings[state], code, &last);
        if (!within_limits(self) ||
            (next != FORMULA_FALSE && !add_edge(self, state, (code_range){code, last}, next)))
            return false;
        code = last + 1 == HIGH_SURROGATE ? LAST_SURROGATE + 1 : last + 1;
    }
    return true;
}

static bool build(builder *self, const condition *conditions, size_t count, int *entries) {
    formula_table *table = &self->table;
    for (size_t i = 0; i < count; i++)
        if (!regex_compile(&self->program, conditions[i].pattern, &table->work_left, &entries[i],
                           self->error))
            return false;
    self->notes = NEW_ARRAY(step_notes, self->program.count, self->error);
    if (!self->notes || !formulas_open(table, self->error)) return false;
    formula start = FORMULA_TRUE;
    for (size_t i = 0; i < count; i++) {
        formula found = formula_of(self, entries[i], true);
        start = conditions[i].negated ? formula_select(table, found, FORMULA_FALSE, start)
                                      : both(self, found, start);
    }
    uint32_t first;
    if (!find_state(self, start, &first)) return false;
    for (size_t state = first; state < self->out->state_count; state++)
        if (!add_edges(self, state)) return false;
    return automaton_measure(self->out, self->error);
}

automaton *automaton_build(const condition *conditions, size_t count, long *work_left,
                           bough_error *error) {
    long allowed = MIN(*work_left, MAX_AUTOMATON_WORK);
    builder self = {.table.work_left = allowed, .out = NEW(automaton, error), .error = error};
    int *entries = NEW_ARRAY(int, count, error);
    bool ok = self.out && entries && build(&self, conditions, count, entries);
    /* The edges that are kept count as work too, which bounds a grammar's memory. */
    *work_left -= allowed - self.table.work_left + (ok ? 8 * (long)self.out->edge_count : 0);
    free(entries);
    free(self.meanings);
    free(self.notes);
    formulas_close(&self.table);
    regex_free(&self.program);
    if (ok) return self.out;
    automaton_free(self.out);
    return NULL;
}

void automaton_free(automaton *machine) {
    if (!machine) return;
    free(machine->states);
    free(machine->edges);
    free(machine);
}

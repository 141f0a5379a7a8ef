#include "engine/speculative/speculator.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"

/* The cost of a draft size that is never chosen would never be learnt. So in every PROBE_PERIOD
 * passes, one gets more rows than seems best, and one gets fewer. */
enum { PROBE_PERIOD = 64 };
/* Scopes whose statistics are kept, beside one for each state. */
enum { IDLE_SCOPES = 32 };
/* How fast a reply's doubt of prompt lookup follows its surprises. */
static const float DOUBT_RATE = 0.7F;

bool speculator_open(speculator *self, const plan *steps, drafter *draft_model, int vocabulary,
                     int states, int context, bough_error *error) {
    *self = (speculator){draft_model, vocabulary, .costs.experts = expert_load_of(steps),
                         .forest.clock = clock_seconds};
    self->statistics = NEW_ARRAY(scope_statistics, (size_t)states + IDLE_SCOPES, error);
    self->drafts = NEW_ARRAY(sequence_draft, (size_t)states, error);
    if (!self->drafts || !self->statistics) return false;
    self->states = states;
    for (int state = 0; state < states; state++)
        if (!suffixes_open(&self->drafts[state].copies.index, context, error)) return false;
    return reply_memory_open(&self->replies, error);
}

void speculator_close(speculator *self) {
    for (int state = 0; state < self->states; state++)
        suffixes_close(&self->drafts[state].copies.index);
    free(self->drafts);
    free(self->statistics);
    reply_memory_close(&self->replies);
}

void speculator_forget(speculator *self) {
    suffixes_clear(&self->replies.index);
    for (int state = 0; self->draft_model && self->draft_model->forget && state < self->states;
         state++)
        self->draft_model->forget(self->draft_model, state);
}

static bool is_held(const speculator *self, const scope_statistics *learnt) {
    for (int state = 0; state < self->states; state++)
        if (self->drafts[state].learnt == learnt) return true;
    return false;
}

static scope_statistics *statistics_of(speculator *self, uint64_t scope) {
    scope_statistics *oldest = NULL, *end = self->statistics + self->states + IDLE_SCOPES;
    for (scope_statistics *each = self->statistics; each < end; each++) {
        if (each->last_used && each->scope == scope) return each;
        if ((!oldest || each->last_used < oldest->last_used) && !is_held(self, each)) oldest = each;
    }
    INVARIANT(oldest);
    *oldest = (scope_statistics){.scope = scope};
    for (size_t i = 0; i < COUNT_OF(oldest->tables); i++) acceptance_start(&oldest->tables[i]);
    return oldest;
}

scope_statistics *speculator_statistics(speculator *self, uint64_t scope) {
    scope_statistics *learnt = statistics_of(self, scope);
    learnt->last_used = ++self->uses;
    return learnt;
}

void speculator_restart(speculator *self, int state, uint64_t scope) {
    sequence_draft *draft = &self->drafts[state];
    drafter *draft_model = self->draft_model;
    if (draft_model && draft_model->forget && draft->copies.scope != scope)
        draft_model->forget(draft_model, state);
    if (draft_model) draft_model->restart(draft_model, state);
    lookup_restart(&draft->copies, scope);
    draft->tree.streak = draft->tree.doubt = 0;
    draft->learnt = speculator_statistics(self, scope);
}

void speculator_remember(speculator *self, int state, const bough_token *reply, int count) {
    reply_memory_add(&self->replies, self->drafts[state].copies.scope, reply, count);
}

bool speculator_begin(speculator *self, int rows, int context) {
    if (rows >= COSTED_ROWS) return false;
    self->curve = costs_at(&self->costs, context);
    costs_predict(self->curve, self->forest.seconds);
    self->forest.count = 0;
    self->forest.plain_rows = rows;
    return true;
}

static acceptance_model *table_for(const sequence_draft *draft, const bough_sampling *sampling) {
    return &draft->learnt->tables[sampling->temperature > 0];
}

sequence_draft *speculator_add(speculator *self, const draft_request *request) {
    const draft_sequence *sequence = &request->sequence;
    sequence_draft *draft = &self->drafts[sequence->state];
    draft_tree *tree = &draft->tree;
    if (!self->forest.count) self->leading = draft->learnt;
    self->forest.trees[self->forest.count++] = tree;
    if (request->grammar) matcher_forecast(request->grammar, &draft->expected);
    tree->expected = request->grammar ? &draft->expected : NULL;
    tree->copies = &draft->copies;
    tree->all_matches =
        lookup_begin(&draft->copies, &self->replies, sequence->path, sequence->length);
    tree->table = table_for(draft, request->sampling);
    tree->sampling = request->sampling;
    tree->sequence = *sequence;
    tree->vocabulary = self->vocabulary;
    tree->max_nodes = MIN(request->slots, MAX_DRAFT_NODES);
    tree->deepest = request->wanted - 1;
    tree->chain = self->chains_only;
    tree->question_count = 0;
    tree_grow(tree, NULL, NULL);
    return draft;
}

static int with_probes(speculator *self, int draft_rows) {
    unsigned turn = ++self->passes % PROBE_PERIOD;
    if (turn == PROBE_PERIOD / 4 || (self->curve->unchecked && self->curve->passes))
        return draft_rows + draft_rows / 2 + 1;
    return turn == PROBE_PERIOD * 3 / 4 ? draft_rows / 3 : draft_rows;
}

bool speculator_share(speculator *self, bough_error *error) {
    draft_forest *forest = &self->forest;
    float spent = 0;
    /* The drafter's cost can be weighed only once a pass of the model has been timed. */
    if (self->draft_model && self->curve->passes) {
        drafter_policy *policy =
            &self->leading->policies[(forest->count > 1) + (forest->count > 4)];
        double start = forest->clock();
        if (!drafter_policy_extend(policy, self->draft_model, forest, error)) return false;
        spent = (float)(forest->clock() - start) / forest->seconds[1];
    }
    forest_cut_at(forest, with_probes(self, forest_cut_best(forest, spent).draft_rows));
    return true;
}

void speculator_timed(speculator *self, int rows, double seconds) {
    costs_learn(&self->costs, self->curve, rows, seconds);
}

void speculator_learn(sequence_draft *draft, int node, bough_token token) {
    draft_tree *tree = &draft->tree;
    const tree_node *at = &tree->nodes[node];
    bool offered = false, copied = false;
    for (const offer *next = at->offers; next < at->offers + at->offer_count; next++) {
        bool right = next->token == token;
        acceptance_learn(table_for(draft, tree->sampling), &next->observed, right);
        if (next->observed.from == BY_LOOKUP)
            tree->doubt = MAX(tree->doubt + DOUBT_RATE * (next->chance - (float)right), 0);
        offered = offered || next->matches;
        copied = copied || (next->matches && right);
    }
    if (offered) tree->streak += 0.08F * ((float)copied - 0.5F - tree->streak);
}

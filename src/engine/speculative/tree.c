#include "engine/speculative/tree.h"

#include "base/numbers.h"
#include "engine/sampling/sampler.h"

#include <math.h>

/* A node that is less likely than this to be accepted is never worth a row. */
static const float LEAST_SCORE = 0.025F;
static const float MEAN_NOISE = 0.5772F;

/* What the sampler will add to a token's logit, were it to follow the node. */
static float noise_after(const draft_tree *tree, const tree_node *node, bough_token token) {
    float temperature = tree->sampling->temperature;
    if (temperature == 0) return 0;
    double noise = sampler_noise(tree->sampling->seed, tree->sequence.length + node->depth, token);
    return fminf(temperature, 2) * ((float)noise - MEAN_NOISE);
}

static offer *add_offer(const draft_tree *tree, tree_node *node, bough_token token, proposer from) {
    offer *added = &node->offers[node->offer_count++];
    *added = (offer){token, .forecast_at = OFF_FORECAST, .observed = {from}};
    added->observed.features[FEATURE_ONE] = 1;
    added->observed.features[FEATURE_NOISE] = noise_after(tree, node, token);
    if (from != BY_LOOKUP) added->observed.features[FEATURE_DEPTH] = logf((float)node->depth + 1);
    return added;
}

static float logit(float probability) {
    probability = fminf(fmaxf(probability, 1e-3F), 1 - 1e-3F);
    return logf(probability / (1 - probability));
}

/* The sampler picks the highest logit plus noise, and the noise is known in advance. So the
 * drafter's probabilities are reweighted by that noise, keeping their total. */
static void offer_answers(const draft_tree *tree, tree_node *node, const candidates *answer) {
    float tilted[MAX_CANDIDATES] = {0}, mass = 0, tilted_mass = 1e-30F;
    for (int i = 0; i < answer->count; i++) {
        float probability = answer->items[i].probability;
        if (answer->items[i].token >= tree->vocabulary || !(probability > 1e-3F)) continue;
        const offer *added = add_offer(tree, node, answer->items[i].token, BY_DRAFTER);
        tilted[node->offer_count - 1] = probability * expf(added->observed.features[FEATURE_NOISE]);
        tilted_mass += tilted[node->offer_count - 1];
        mass += probability;
    }
    for (int i = 0; i < node->offer_count; i++)
        node->offers[i].observed.features[FEATURE_DRAFTER] = logit(tilted[i] / tilted_mass * mass);
}

static void offer_copies(const draft_tree *tree, tree_node *node, match_set matches) {
    copied_token copies[MAX_COPIES];
    int count = lookup_next(tree->copies, matches, node->depth, copies);
    int answered = node->offer_count;
    for (int i = 0; i < answered && count; i++)
        node->offers[i].observed.features[FEATURE_MATCH] = logf((float)copies[0].length);
    for (const copied_token *copy = copies; copy < copies + count; copy++) {
        offer *same = node->offers;
        while (same < node->offers + answered && same->token != copy->token) same++;
        if (same < node->offers + answered)
            same->observed.from = BY_BOTH;
        else
            same = add_offer(tree, node, copy->token,
                             node->asked == NOT_ASKED ? BY_LOOKUP : BY_LOOKUP_DOUBTED);
        same->matches = copy->matches;
        same->observed.features[FEATURE_MATCH] = logf((float)copy->length);
        same->observed.features[FEATURE_SHARE] = logf(fmaxf(copy->share, 0.01F));
        same->observed.features[FEATURE_VOTES] = logf((float)__builtin_popcount(copy->matches));
        same->observed.features[FEATURE_STREAK] = tree->streak;
    }
}

/* Drops the offers that the grammar would refuse, and notes where the others leave its forecast. */
static void check_offers(const draft_tree *tree, tree_node *node, int at) {
    int kept = 0;
    for (int i = 0; i < node->offer_count; i++) {
        offer next = node->offers[i];
        next.forecast_at = forecast_follow(tree->expected, at, next.token);
        next.observed.from = AGAINST_GRAMMAR;
        if (next.forecast_at != NOT_ALLOWED) node->offers[kept++] = next;
    }
    node->offer_count = kept;
}

static void offer_forecast(const draft_tree *tree, tree_node *node, int at) {
    forecast *expected = tree->expected;
    const bough_token *tokens;
    int count = forecast_tokens(expected, at, &tokens);
    if (count) check_offers(tree, node, at);
    for (int i = 0, others = node->offer_count; i < count && tokens[i] < tree->vocabulary; i++) {
        offer *same = node->offers;
        while (same < node->offers + others && same->token != tokens[i]) same++;
        if (same < node->offers + others)
            same->observed.from = BY_GRAMMAR_SECONDED;
        else
            same = add_offer(tree, node, tokens[i], BY_GRAMMAR);
        int end = same->forecast_at = forecast_follow(expected, at, tokens[i]);
        same->observed.features[FEATURE_FORCED] = forecast_is_forced(expected, at, end);
        same->observed.features[FEATURE_SHORTER] = i > 0 ? 1 : 0;
        same->observed.features[FEATURE_LAST] = end == expected->length ? 1 : 0;
    }
}

/* Predicts each offer's chance of acceptance, and sorts them by it. At most one can be accepted, so
 * the chances add up to 1 at most. */
static void weigh_offers(const draft_tree *tree, tree_node *node) {
    float total = 0;
    for (int i = 0; i < node->offer_count; i++) {
        offer next = node->offers[i];
        float doubt = next.observed.from == BY_LOOKUP ? tree->doubt : 0;
        next.chance = acceptance_predict(tree->table, &next.observed, doubt);
        total += next.chance;
        int at = i;
        for (; at > 0 && node->offers[at - 1].chance < next.chance; at--)
            node->offers[at] = node->offers[at - 1];
        node->offers[at] = next;
    }
    for (int i = 0; i < node->offer_count && total > 1; i++) node->offers[i].chance /= total;
}

static int find_question(const draft_tree *tree, const tree_node *node) {
    if (node->parent < 0) return tree->question_count ? 0 : NOT_ASKED;
    int parent = tree->nodes[node->parent].asked;
    for (int i = parent + 1; parent != NOT_ASKED && i < tree->question_count; i++)
        if (tree->questions[i].parent == parent && tree->questions[i].token == node->token)
            return i;
    return NOT_ASKED;
}

bool tree_can_ask(const draft_tree *tree, const drafter *draft_model, int node) {
    const tree_node *at = &tree->nodes[node];
    return at->asked == NOT_ASKED && at->depth < MIN(draft_model->depth, tree->deepest) &&
           tree->question_count < MAX_DRAFT_NODES &&
           (node == 0 || tree->nodes[at->parent].asked != NOT_ASKED);
}

draft_query tree_query(draft_tree *tree, const int *nodes, int count) {
    int first = tree->question_count;
    INVARIANT(first + count <= MAX_DRAFT_NODES);
    for (int i = 0; i < count; i++) {
        tree_node *node = &tree->nodes[nodes[i]];
        int parent = node->parent < 0 ? -1 : tree->nodes[node->parent].asked;
        node->asked = tree->question_count++;
        tree->questions[node->asked] = (draft_node){node->token, parent, node->depth};
    }
    return (draft_query){tree->number, tree->questions, first, count, tree->answers + first};
}

static bool add_node(draft_tree *tree, int parent, const offer *taken, drafter *lattice,
                     bough_error *error) {
    int index = tree->count++;
    tree_node *node = &tree->nodes[index];
    node->token = taken->token;
    node->parent = parent;
    node->depth = parent < 0 ? 0 : tree->nodes[parent].depth + 1;
    node->score = parent < 0 ? 1 : tree->nodes[parent].score * taken->chance;
    node->offer_count = node->taken = 0;
    node->asked = find_question(tree, node);
    if (lattice && tree_can_ask(tree, lattice, index)) {
        const draft_query query = tree_query(tree, &index, 1);
        if (!lattice->expand(lattice, &query, 1, error)) return false;
    }
    if (node->depth == tree->deepest) return true;
    if (node->asked != NOT_ASKED) offer_answers(tree, node, &tree->answers[node->asked]);
    offer_copies(tree, node, taken->matches);
    if (tree->expected && taken->forecast_at != OFF_FORECAST)
        offer_forecast(tree, node, taken->forecast_at);
    weigh_offers(tree, node);
    return true;
}

/* The node whose next offer scores best; -1 if none is worth a row. */
static int best_parent(const draft_tree *tree) {
    int best = -1;
    float record = LEAST_SCORE;
    for (int i = tree->chain ? tree->count - 1 : 0; i < tree->count; i++) {
        const tree_node *node = &tree->nodes[i];
        float score =
            node->taken < node->offer_count ? node->score * node->offers[node->taken].chance : 0;
        if (score <= record) continue;
        record = score;
        best = i;
    }
    return best;
}

bool tree_grow(draft_tree *tree, drafter *lattice, bough_error *error) {
    tree->count = 0;
    offer anchor = {tree->sequence.path[tree->sequence.length - 1], tree->all_matches,
                    .forecast_at = 0};
    bool ok = add_node(tree, -1, &anchor, lattice, error);
    while (ok && tree->count < tree->max_nodes) {
        int parent = best_parent(tree);
        if (parent < 0) break;
        tree_node *node = &tree->nodes[parent];
        ok = add_node(tree, parent, &node->offers[node->taken++], lattice, error);
    }
    return ok;
}

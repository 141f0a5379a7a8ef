#include "engine/speculative/drafter_policy.h"

#include "base/numbers.h"

#include <math.h>

enum {
    FIRST_TRIES = 3,
    MAX_ASKED_AT_ONCE = 4 /* of each tree */,
    SHORT_BLOCK = 7 /* draft tokens */
};

/* The fraction of the time that may be spent on probing a drafter that is not paying off, and how
 * much of that time can be saved up, in decode steps. */
static const float PROBING_SHARE = 0.008F, MAX_ALLOWANCE = 0.5F;

/* The drafter's work for one pass of the model. */
typedef struct {
    drafter_policy *policy;
    drafter *draft_model;
    draft_forest *forest;
    /* The trees that the drafter can extend, and their sequences. */
    draft_tree *trees[COSTED_ROWS];
    draft_sequence sequences[COSTED_ROWS];
    int count;
    /* For a stepwise drafter: its next call, and how many more nodes it may expand. */
    draft_query queries[COSTED_ROWS];
    int query_count, nodes_left;
} drafter_round;

static float steps_since(const draft_forest *forest, double start) {
    return (float)(forest->clock() - start) / forest->seconds[1];
}

static void blend(float *average, float sample, float weight) {
    *average += weight * (sample - *average);
}

/* ---- Stepwise drafters ---- */

/* Lists the nodes whose best child is expected to be worth its row, and adds up what they gain.
 * The drafter gains only where the offer that a node already has is wrong. */
static int choose_nodes(const drafter_round *round, const draft_tree *tree, float row_price,
                        int most, int *nodes, float *gain) {
    int count = 0;
    for (int i = 0; i < tree->size && count < most; i++) {
        const tree_node *node = &tree->nodes[i];
        float missing = 1 - (node->offer_count ? node->offers[0].chance : 0);
        float worth = node->score * missing * round->policy->top_chance - row_price;
        if (worth <= 0 || !tree_can_ask(tree, round->draft_model, i)) continue;
        nodes[count++] = i;
        *gain += worth;
    }
    return count;
}

static void add_query(drafter_round *round, draft_tree *tree, const int *nodes, int count) {
    round->queries[round->query_count++] = tree_query(tree, nodes, count);
    round->nodes_left -= count;
}

/* Leaves no queries unless their total gain also pays for a call of the drafter. */
static void choose_queries(drafter_round *round, float spent) {
    const draft_forest *forest = round->forest;
    forest_cut cut = forest_cut_best(round->forest, spent);
    int rows = MIN(cut.draft_rows + 1, COSTED_ROWS - forest->plain_rows);
    float row_price = cut.speed * (forest_steps(forest, rows) - forest_steps(forest, rows - 1));
    int nodes[COSTED_ROWS][MAX_ASKED_AT_ONCE], counts[COSTED_ROWS], left = round->nodes_left;
    float gain = 0;
    for (int i = 0; i < round->count; left -= counts[i++])
        counts[i] = choose_nodes(round, round->trees[i], row_price, MIN(left, MAX_ASKED_AT_ONCE),
                                 nodes[i], &gain);
    round->query_count = 0;
    for (int i = 0; i < round->count && gain > cut.speed * round->policy->ask_cost; i++)
        if (counts[i]) add_query(round, round->trees[i], nodes[i], counts[i]);
}

static bool answer_queries(drafter_round *round, bough_error *error) {
    drafter *draft_model = round->draft_model;
    bool ok = draft_model->expand(draft_model, round->queries, round->query_count, error);
    for (int i = 0; ok && i < round->query_count; i++)
        ok = tree_grow(round->trees[round->queries[i].tree], NULL, error);
    return ok;
}

static float mean_top_chance(const drafter_round *round) {
    float sum = 0;
    for (int i = 0; i < round->count; i++) {
        const tree_node *anchor = &round->trees[i]->nodes[0];
        sum += anchor->offer_count ? anchor->offers[0].chance : 0;
    }
    return sum / (float)round->count;
}

static bool ask_stepwise(drafter_round *round, bough_error *error) {
    drafter_policy *policy = round->policy;
    const draft_forest *forest = round->forest;
    double first = forest->clock();
    round->query_count = 0;
    round->nodes_left = MAX_DRAFT_NODES;
    for (int i = 0; i < round->count; i++) add_query(round, round->trees[i], &(int){0}, 1);
    for (bool anchors = true; round->query_count; anchors = false) {
        double start = forest->clock();
        if (!answer_queries(round, error)) return false;
        bool known = policy->ask_cost > 0;
        float cost = steps_since(forest, start);
        blend(&policy->ask_cost, known ? fminf(cost, 2 * policy->ask_cost) : cost,
              known ? 0.1F : 1);
        if (anchors) blend(&policy->top_chance, mean_top_chance(round), known ? 0.05F : 1);
        choose_queries(round, steps_since(forest, first));
    }
    return true;
}

/* ---- Block drafters ---- */

/* A long block is costly where extra rows are, which is usual on CPUs with few cores. So the block
 * is shortened while most trees would fit in a short one. Nor do all the blocks together get more
 * tokens than a pass can verify. */
static bool ask_block(drafter_round *round, bough_error *error) {
    drafter *draft_model = round->draft_model;
    double start = round->forest->clock();
    int whole = draft_model->depth, share = MAX_DRAFT_NODES / round->count;
    if (round->policy->shallow > 0.5F) share = MIN(share, SHORT_BLOCK);
    draft_model->depth = MIN(whole, share);
    bool ok = draft_model->start(draft_model, round->sequences, round->count, error);
    for (int i = 0; ok && i < round->count; i++)
        ok = tree_grow(round->trees[i], draft_model, error);
    draft_model->depth = whole;
    forest_cut_best(round->forest, steps_since(round->forest, start));
    int deepest = 0;
    for (int i = 0; i < round->count; i++)
        for (int node = 0; node < round->trees[i]->size; node++)
            deepest = MAX(deepest, round->trees[i]->nodes[node].depth);
    blend(&round->policy->shallow, deepest < SHORT_BLOCK, 0.1F);
    return ok;
}

/* ---- Whether to run it ---- */

static void list_trees(drafter_round *round) {
    round->count = 0;
    for (int i = 0; i < round->forest->count; i++) {
        draft_tree *tree = round->forest->trees[i];
        if (tree->deepest <= 0 || tree->max_nodes < MAX_DRAFT_NODES) continue;
        tree->number = round->count;
        round->sequences[round->count] = tree->sequence;
        round->trees[round->count++] = tree;
    }
}

bool drafter_policy_extend(drafter_policy *policy, drafter *draft_model, draft_forest *forest,
                           bough_error *error) {
    drafter_round round = {policy, draft_model, forest};
    list_trees(&round);
    if (!round.count) return true;
    float alone = forest_cut_best(forest, 0).speed;
    float plain = (float)forest->plain_rows / forest_steps(forest, 0);
    int bucket = MIN((int)(2.5F * log2f(alone / plain)), WORTH_BUCKETS - 1);
    bucket = MAX(bucket, 0);
    bool pays = policy->tries[bucket] < FIRST_TRIES || policy->worth[bucket] > 0;
    policy->allowance = fminf(policy->allowance + PROBING_SHARE, MAX_ALLOWANCE);
    if (!pays && policy->allowance < 0) return true;

    double begun = forest->clock();
    /* A stepwise drafter first catches up with the paths. That time is not held against it, since
     * it does not recur while the drafter is in constant use. */
    if (draft_model->stepwise &&
        !draft_model->start(draft_model, round.sequences, round.count, error))
        return false;
    double start = draft_model->stepwise ? forest->clock() : begun;
    if (!(draft_model->stepwise ? ask_stepwise : ask_block)(&round, error)) return false;

    float gain = logf(forest_cut_best(forest, steps_since(forest, start)).speed / alone);
    policy->tries[bucket]++;
    blend(&policy->worth[bucket], gain,
          pays ? fmaxf(1 / (float)policy->tries[bucket], 0.06F) : 0.3F);
    if (policy->worth[bucket] <= 0) policy->allowance -= steps_since(forest, begun);
    return true;
}

/* ---- Keeping it ---- */

void drafter_policy_save(const drafter_policy *policy, double numbers[POLICY_NUMBERS]) {
    for (int bucket = 0; bucket < WORTH_BUCKETS; bucket++) *numbers++ = policy->worth[bucket];
    numbers[0] = policy->ask_cost;
    numbers[1] = policy->top_chance;
    numbers[2] = policy->shallow;
}

static float within(double value, double least, double most) {
    return (float)fmin(fmax(value, least), most);
}

void drafter_policy_restore(drafter_policy *policy, const double numbers[POLICY_NUMBERS]) {
    *policy = (drafter_policy){0};
    for (int bucket = 0; bucket < WORTH_BUCKETS; bucket++) {
        policy->worth[bucket] = within(*numbers++, -0.2, 1);
        policy->tries[bucket] = policy->worth[bucket] != 0 ? FIRST_TRIES - 1 : 0;
    }
    policy->ask_cost = within(numbers[0], 0, 1);
    policy->top_chance = within(numbers[1], 0, 1);
    policy->shallow = within(numbers[2], 0, 1);
}

#include "engine/speculative/drafter_policy.h"

#include "base/numbers.h"

#include <math.h>

enum { FIRST_TRIES = 3, MAX_ASKED_AT_ONCE = 4, SHORT_BLOCK = 7 /* draft tokens */ };

/* The fraction of the time that may be spent on probing a drafter that is not paying off, and how
 * much of that time can be saved up, in decode steps. */
static const float PROBING_SHARE = 0.008F, MAX_ALLOWANCE = 0.5F;

typedef struct {
    int size;
    float speed; /* expected tokens in the time of one plain decode step */
} best_cut;

/* Finds how many of the tree's nodes give the highest speed, given that drafting has taken `spent`
 * decode steps. */
static best_cut cut_tree(const draft_tree *tree, const pass_outlook *outlook, float spent) {
    best_cut best = {0};
    float tokens = outlook->tokens - 1;
    for (int size = 1; size <= MIN(tree->count, outlook->max_rows - outlook->rows + 1); size++) {
        tokens += tree->nodes[size - 1].score;
        float speed =
            tokens / (outlook->seconds[outlook->rows + size - 1] / outlook->seconds[1] + spent);
        if (speed > best.speed) best = (best_cut){size, speed};
    }
    return best;
}

static float steps_since(const pass_outlook *outlook, double start) {
    return (float)(outlook->clock() - start) / outlook->seconds[1];
}

static void blend(float *average, float sample, float weight) {
    *average += weight * (sample - *average);
}

/* Lists the nodes whose best child is expected to be worth its row. Lists none unless their total
 * gain also pays for a call of the drafter. */
static int choose_questions(const drafter_policy *policy, const drafter *draft_model,
                            const draft_tree *tree, const pass_outlook *outlook, float spent,
                            int *nodes) {
    best_cut cut = cut_tree(tree, outlook, spent);
    int rows = MIN(outlook->rows + cut.size, outlook->max_rows), count = 0;
    const float *seconds = outlook->seconds;
    float row_price = cut.speed * (seconds[rows] - seconds[rows - 1]) / seconds[1], gain = 0;
    for (int i = 0; i < cut.size && count < MAX_ASKED_AT_ONCE; i++) {
        const tree_node *node = &tree->nodes[i];
        float worth = node->score * policy->top_chance - row_price;
        if (worth <= 0 || !tree_can_ask(tree, draft_model, i)) continue;
        nodes[count++] = i;
        gain += worth;
    }
    return gain > cut.speed * policy->ask_cost ? count : 0;
}

static bool ask_stepwise(drafter_policy *policy, drafter *draft_model, draft_tree *tree,
                         const pass_outlook *outlook, bough_error *error) {
    double first = outlook->clock();
    int nodes[MAX_ASKED_AT_ONCE] = {0};
    for (int count = 1; count;) {
        double start = outlook->clock();
        if (!tree_ask(tree, draft_model, nodes, count, error) || !tree_grow(tree, NULL, error))
            return false;
        bool known = policy->ask_cost > 0;
        float cost = steps_since(outlook, start);
        blend(&policy->ask_cost, known ? fminf(cost, 2 * policy->ask_cost) : cost,
              known ? 0.1F : 1);
        if (tree->question_count == 1) {
            const tree_node *anchor = &tree->nodes[0];
            blend(&policy->top_chance, anchor->offer_count ? anchor->offers[0].chance : 0,
                  known ? 0.05F : 1);
        }
        count = choose_questions(policy, draft_model, tree, outlook, steps_since(outlook, first),
                                 nodes);
    }
    return true;
}

/* A long block is costly where extra rows are, which is usual on CPUs with few cores. So the block
 * is shortened while most trees would fit in a short one. */
static bool ask_block(drafter_policy *policy, drafter *draft_model, draft_tree *tree,
                      const pass_outlook *outlook, bough_error *error) {
    double start = outlook->clock();
    int whole = draft_model->depth;
    if (policy->shallow > 0.5F) draft_model->depth = MIN(whole, SHORT_BLOCK);
    bool ok = draft_model->start(draft_model, &tree->sequence, error) &&
              tree_grow(tree, draft_model, error);
    draft_model->depth = whole;
    int size = cut_tree(tree, outlook, steps_since(outlook, start)).size, deepest = 0;
    for (int i = 0; i < size; i++) deepest = MAX(deepest, tree->nodes[i].depth);
    blend(&policy->shallow, deepest < SHORT_BLOCK, 0.1F);
    return ok;
}

bool drafter_policy_extend(drafter_policy *policy, drafter *draft_model, draft_tree *tree,
                           const pass_outlook *outlook, bough_error *error) {
    float alone = cut_tree(tree, outlook, 0).speed;
    float plain = outlook->tokens * outlook->seconds[1] / outlook->seconds[outlook->rows];
    int bucket = MIN((int)(2.5F * log2f(alone / plain)), WORTH_BUCKETS - 1);
    bucket = MAX(bucket, 0);
    bool pays = policy->tries[bucket] < FIRST_TRIES || policy->worth[bucket] > 0;
    policy->allowance = fminf(policy->allowance + PROBING_SHARE, MAX_ALLOWANCE);
    if (!pays && policy->allowance < 0) return true;

    double begun = outlook->clock();
    /* A stepwise drafter first catches up with the path. That time is not held against it, since it
     * does not recur while the drafter is in constant use. */
    if (draft_model->stepwise && !draft_model->start(draft_model, &tree->sequence, error))
        return false;
    double start = draft_model->stepwise ? outlook->clock() : begun;
    if (!(draft_model->stepwise ? ask_stepwise : ask_block)(policy, draft_model, tree, outlook,
                                                            error))
        return false;

    float gain = logf(cut_tree(tree, outlook, steps_since(outlook, start)).speed / alone);
    policy->tries[bucket]++;
    blend(&policy->worth[bucket], gain,
          pays ? fmaxf(1 / (float)policy->tries[bucket], 0.06F) : 0.3F);
    if (policy->worth[bucket] <= 0) policy->allowance -= steps_since(outlook, begun);
    return true;
}

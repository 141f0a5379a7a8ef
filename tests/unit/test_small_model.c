/* A small model as a drafter gives the probabilities that it gives as a model. */
#include "../random.h"
#include "check.h"
#include "replies.h"

#include "base/numbers.h"
#include "engine/load/model.h"

#include <math.h>

enum { HEAD = 4, TAIL = 384, LONGEST = 3000, TOP = 4 };

static const draft_node NODES[] = {{0, -1, 0}, {31, 0, 1}, {32, 0, 1}, {33, 1, 2}, {34, 2, 2}};
static bough_token path[LONGEST];

/* The drafter should have read the head, then path[from, length), then the node's line. */
static void assert_candidates(bough_engine *oracle, int from, int length, int node,
                              const candidates *found) {
    static bough_token seen[LONGEST];
    int count = 0;
    for (int i = 0; i < length; i++)
        if (i < HEAD || i >= from) seen[count++] = path[i];
    count += NODES[node].depth;
    for (int at = node, i = count; at > 0; at = NODES[at].parent) seen[--i] = NODES[at].token;
    bough_request *request = replies_submit(
        oracle, &(bough_request_options){seen, (size_t)count, 1, true, .logprobs = true, TOP});
    bough_event event;
    REQUIRE(bough_next(request, -1, &event) && event.top_count == TOP);
    for (int i = 0, at = 0; i < TOP; i++) {
        /* A drafter may also propose the rows that have no token, which shifts the others. */
        while (at < found->count && found->items[at].token != event.top[i].token) at++;
        REQUIRE(at < found->count);
        assert_float_equal(logf(found->items[at].probability), event.top[i].logprob, 0.02);
    }
    bough_request_close(request);
}

static void assert_tree(drafter *draft_model, bough_engine *oracle, int from, int length) {
    bough_error error;
    candidates found[COUNT_OF(NODES)];
    const draft_sequence sequence = {path, length, .state = 1};
    REQUIRE_OK(draft_model->start(draft_model, &sequence, 1, &error), error);
    for (int first = 0, count = 1; first < 5; first += count, count = 2) {
        const draft_query query = {0, NODES, first, count, found + first};
        REQUIRE_OK(draft_model->expand(draft_model, &query, 1, &error), error);
    }
    for (int node = 0; node < 5; node += 2)
        assert_candidates(oracle, from, length, node, &found[node]);
}

static void check_model(const char *name) {
    bough_error error;
    bough_model *model =
        bough_model_open(&(bough_model_options){name, .threads = 1, .draft = name}, &error);
    REQUIRE_OK(model, error);
    bough_model *plain =
        bough_model_open(&(bough_model_options){name, .threads = 1, .draft = "off"}, &error);
    REQUIRE_OK(plain, error);
    bough_engine *oracle = bough_engine_start(plain, &(bough_engine_options){512, 1}, &error);
    REQUIRE_OK(oracle, error);
    drafter *draft_model = model->draft_model;
    REQUIRE_OK(draft_model->reserve(draft_model, 0, 2, &error), error);
    assert_tree(draft_model, oracle, 0, 30);
    assert_tree(draft_model, oracle, 0, 33);
    assert_tree(draft_model, oracle, LONGEST - 5 - TAIL, LONGEST - 5);
    assert_tree(draft_model, oracle, LONGEST - 5 - TAIL, LONGEST);
    /* A new sequence keeps what agrees with the last, if the model can go back to that. */
    path[LONGEST - 20]++;
    draft_model->restart(draft_model, 1);
    assert_tree(draft_model, oracle, LONGEST - TAIL - (draft_model->device->state_bytes ? 0 : 5),
                LONGEST);
    path[1]++;
    draft_model->restart(draft_model, 1);
    assert_tree(draft_model, oracle, 0, 2);
    bough_engine_stop(oracle);
    bough_model_close(plain);
    bough_model_close(model);
}

TEST(a_dense_model) { check_model(TEST_DATA "/tiny/llama"); }
TEST(a_recurrent_model) { check_model(TEST_DATA "/families/qwen35"); }

int main(void) {
    uint64_t dice = 1;
    for (int i = 0; i < LONGEST; i++) path[i] = 10 + random_below(&dice, 300);
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_dense_model),
                                       cmocka_unit_test(a_recurrent_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

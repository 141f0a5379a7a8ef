/* A drafter's network runs once for several sequences, and proposes what it would for each alone.
 */
#include "../random.h"
#include "check.h"

#include "base/numbers.h"
#include "engine/load/model.h"

#include <string.h>

enum { STREAMS = 6, PAGES = 3 /* for each */, LONGEST = 100, DEPTH = 3, NODES = 5 };

/* Their backlogs are more than one pass can store. */
static const int LENGTHS[STREAMS] = {31, 2, 95, 63, 94, 30};
static bough_token paths[STREAMS][LONGEST];
static int32_t pages[STREAMS][PAGES];
static draft_sequence sequences[STREAMS];
static draft_node nodes[STREAMS][NODES];

static bough_model *model;
static float *(*real_run)(backend *self, const batch *work, bough_error *error);
static int passes;

static float *counted_run(backend *self, const batch *work, bough_error *error) {
    passes += work->rows[work->row_count - 1].wants_logits;
    return real_run(self, work, error);
}

/* The model reads each path up to its anchor, and the drafter follows. */
static void read_paths(void) {
    bough_error error;
    backend *device = model->device;
    drafter *draft_model = model->draft_model;
    REQUIRE_OK(device->reserve(device, STREAMS * PAGES, STREAMS, &error) &&
                   draft_model->reserve(draft_model, STREAMS * PAGES, STREAMS, &error),
               error);
    for (int i = 0; i < STREAMS; i++) {
        batch_row rows[LONGEST];
        int kept[LONGEST], count = LENGTHS[i] - 1;
        for (int at = 0; at < count; at++) {
            rows[at] = (batch_row){paths[i][at], 0, at - 1};
            kept[at] = at;
        }
        const batch work = {rows, count, &(batch_sequence){0, pages[i], i, true}, 1};
        REQUIRE_OK(device->run(device, &work, &error), error);
        device->commit(device, &work, count - 1);
        REQUIRE_OK(draft_model->follow(draft_model, &sequences[i], 0, kept, count, &error), error);
    }
}

/* Only every other stream's tree reaches the last depth. */
static void draft(int first, int count, candidates found[STREAMS][NODES]) {
    bough_error error;
    drafter *draft_model = model->draft_model;
    REQUIRE_OK(draft_model->start(draft_model, sequences + first, count, &error), error);
    for (int depth = 0; depth < DEPTH; depth++) {
        draft_query queries[STREAMS];
        int asked = 0, node = MAX(2 * depth - 1, 0);
        for (int i = first; i < first + count; i++)
            if (depth < DEPTH - 1 || i % 2)
                queries[asked++] =
                    (draft_query){i - first, nodes[i], node, depth ? 2 : 1, &found[i][node]};
        if (asked) REQUIRE_OK(draft_model->expand(draft_model, queries, asked, &error), error);
    }
}

static void check_pair(const char *target, const char *drafter_name) {
    bough_error error;
    model = bough_model_open(&(bough_model_options){target, .threads = 1, .draft = drafter_name},
                             &error);
    REQUIRE_OK(model, error);
    drafter *draft_model = model->draft_model;
    real_run = draft_model->device->run;
    draft_model->device->run = counted_run;
    draft_model->depth = DEPTH;

    candidates alone[STREAMS][NODES] = {0}, together[STREAMS][NODES] = {0};
    read_paths();
    for (int i = 0; i < STREAMS; i++) draft(i, 1, alone);
    read_paths();
    passes = 0;
    draft(0, STREAMS, together);
    assert_int_equal(passes, draft_model->stepwise ? DEPTH : 1);
    for (int i = 0; i < STREAMS; i++)
        for (int node = 0; node < (i % 2 ? NODES : NODES - 2); node++) {
            const candidates *expected = &alone[i][node];
            assert_true(expected->count > 0 && together[i][node].count == expected->count);
            assert_memory_equal(together[i][node].items, expected->items,
                                (size_t)expected->count * sizeof *expected->items);
        }
    bough_model_close(model);
}

#define LLAMA TEST_DATA "/tiny/llama"
#define QWEN35 TEST_DATA "/families/qwen35"

TEST(a_draft_model) { check_pair(LLAMA, LLAMA); }
TEST(a_recurrent_draft_model) { check_pair(LLAMA, QWEN35); }
TEST(an_mtp_head) { check_pair(TEST_DATA "/drafters/mtp", "mtp"); }
TEST(a_block_drafter_with_a_markov_head) { check_pair(LLAMA, TEST_DATA "/drafters/dspark"); }
TEST(a_block_drafter_with_a_selector) {
    check_pair(TEST_DATA "/families/muse", TEST_DATA "/drafters/dflash2");
}

int main(void) {
    uint64_t dice = 1;
    for (int i = 0; i < STREAMS; i++) {
        for (int at = 0; at < LONGEST; at++) paths[i][at] = 10 + random_below(&dice, 300);
        for (int page = 0; page < PAGES; page++) pages[i][page] = page * STREAMS + i;
        sequences[i] = (draft_sequence){paths[i], LENGTHS[i], pages[i], i};
        nodes[i][0] = (draft_node){paths[i][LENGTHS[i] - 1], -1, 0};
        for (int node = 1; node < NODES; node++)
            nodes[i][node] =
                (draft_node){10 + random_below(&dice, 300), MAX(node - 2, 0), (node + 1) / 2};
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_draft_model),
        cmocka_unit_test(a_recurrent_draft_model),
        cmocka_unit_test(an_mtp_head),
        cmocka_unit_test(a_block_drafter_with_a_markov_head),
        cmocka_unit_test(a_block_drafter_with_a_selector),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

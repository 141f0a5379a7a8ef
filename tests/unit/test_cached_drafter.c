/* A block drafter's KV is cached with the model's: it drafts the same after a hit as cold. */
#include "../random.h"
#include "check.h"
#include "replies.h"

#include "base/folder.h"
#include "engine/load/model.h"

#include <stdlib.h>
#include <unistd.h>

enum { PROMPT = 203 };

static bough_model *model;
static bough_token prompt[PROMPT];
static drafter real;
static candidates first_draft;

static bool expand_watched(drafter *self, const draft_query *queries, int count,
                           bough_error *error) {
    bool ok = real.expand(self, queries, count, error);
    if (!first_draft.count) first_draft = queries[0].out[0];
    return ok;
}

/* On a new engine, which has first read `known` tokens of the prompt. */
static candidates draft_after(const char *folder, int known, int least_cached) {
    bough_error error;
    bough_engine *engine =
        bough_engine_start(model, &(bough_engine_options){512, .cache_folder = folder}, &error);
    REQUIRE_OK(engine, error);
    if (known)
        replies_read(replies_submit(engine, &(bough_request_options){prompt, (size_t)known, 1}));
    first_draft.count = 0;
    whole_reply reply =
        replies_read(replies_submit(engine, &(bough_request_options){prompt, PROMPT, 20, true}));
    bough_engine_stop(engine);
    assert_in_range(reply.usage.cached_tokens, least_cached, least_cached ? PROMPT : 0);
    assert_true(first_draft.count > 0);
    return first_draft;
}

static void check_pair(const char *target, const char *draft) {
    bough_error error;
    model = bough_model_open(&(bough_model_options){target, .threads = 1, .draft = draft}, &error);
    REQUIRE_OK(model, error);
    real = *model->draft_model;
    model->draft_model->expand = expand_watched;
    char folder[] = "/tmp/bough-cache-XXXXXX";
    REQUIRE(mkdtemp(folder));
    const candidates cold = draft_after(folder, 0, 0);
    const candidates warm[] = {draft_after(NULL, 190, 190), draft_after(folder, 0, 192)};
    for (int i = 0; i < 2; i++)
        assert_memory_equal(warm[i].items, cold.items, (size_t)cold.count * sizeof *cold.items);
    uint64_t freed = 0;
    REQUIRE_OK(folder_remove(folder, &freed, &error), error);
    bough_model_close(model);
}

TEST(on_a_dense_model) { check_pair(TEST_DATA "/tiny/llama", TEST_DATA "/drafters/dspark"); }

TEST(on_a_recurrent_model) {
    check_pair(TEST_DATA "/families/qwen35", TEST_DATA "/drafters/dflash2");
}

int main(void) {
    uint64_t dice = 1;
    for (int i = 0; i < PROMPT; i++) prompt[i] = 10 + random_below(&dice, 300);
    const struct CMUnitTest tests[] = {cmocka_unit_test(on_a_dense_model),
                                       cmocka_unit_test(on_a_recurrent_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

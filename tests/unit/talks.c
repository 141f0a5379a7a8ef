#include "talks.h"

#include "../random.h"
#include "check.h"
#include "replies.h"

void talks_start(talk_bench *bench, bool stateful, bough_engine_options options, int pages) {
    if (!bench->model) bench->model = replies_open_model("llama", 1);
    bench->engine =
        (stateful ? fake_start_stateful : fake_start)(bench->model, options, pages, &bench->device);
    engine_set_draft_shape(bench->engine, DRAFT_NONE);
}

void talk_say(talk_bench *bench, talk *history, int count) {
    REQUIRE(history->length + count <= LONGEST_TALK);
    while (--count) history->tokens[history->length++] = 10 + random_below(&bench->dice, 379);
    history->tokens[history->length++] = END_OF_TURN;
}

void talk_prompt(talk *history) {
    for (int i = 0; i < OPENING; i++) history->tokens[history->length++] = 5 + i;
}

bough_request_options talk_request(const talk *history, int reply) {
    return (bough_request_options){history->tokens, (size_t)history->length, reply};
}

int talk_ask(talk_bench *bench, const talk *history, int reply) {
    bough_request_options options = talk_request(history, reply);
    int before = bench->device->total_rows;
    int cached = fake_check_reply(replies_submit(bench->engine, &options), &options).cached_tokens;
    assert_int_equal(bench->device->total_rows - before, history->length - cached + reply - 1);
    return cached;
}

void talk_add_reply(talk *history, int reply) {
    for (; reply > 0; reply--, history->length++)
        history->tokens[history->length] = fake_next(history->tokens, history->length);
    history->tokens[history->length++] = END_OF_TURN;
}

/* Conversations of random tokens with an engine on a fake device, for the prefix cache's tests. */
#pragma once

#include "fake_device.h"

#include "engine/engine.h"

enum { LONGEST_TALK = 90000, END_OF_TURN = 2, OPENING = 4 };

typedef struct {
    bough_token tokens[LONGEST_TALK];
    int length;
} talk;

/* What the calls below work on. */
typedef struct {
    bough_model *model;
    bough_engine *engine;
    fake_device *device;
    uint64_t dice;
} talk_bench;

/* Opens the model if it is not open. Nothing is drafted, so that tests can count rows. */
void talks_start(talk_bench *bench, bool stateful, bough_engine_options options, int pages);

/* Adds `count` tokens, the last of which ends the turn. */
void talk_say(talk_bench *bench, talk *history, int count);
/* Adds the OPENING tokens of a reply, which makes a prompt. */
void talk_prompt(talk *history);
bough_request_options talk_request(const talk *history, int reply);
/* Has the prompt answered, and checks the reply and the rows that it took. Returns the cached
 * tokens. The history stays as it is. */
int talk_ask(talk_bench *bench, const talk *history, int reply);
/* Adds the reply that the fake device gives, and the end of its turn. */
void talk_add_reply(talk *history, int reply);

#include "chat/turn.h"

#include "base/memory.h"
#include "engine/engine.h"

static bool take_stops(chat_turn *turn, bough_request_options *options, bough_error *error) {
    size_t count = options->stop_count;
    if (!checks_stops(options, error)) return false;
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(options->stop[i]);
        turn->stops[i] = (slice){memory_text(options->stop[i], length, error), length};
        if (!turn->stops[i].data) return false;
    }
    options->stop_count = 0;
    return reply_open(&turn->parts.stopper, turn->stops, count, false, 0, error);
}

static bool prepare(chat_turn *turn, const chat_template *chat, const chat_request *wanted,
                    bough_request_options *options, bough_error *error) {
    const chat_opening *opening = &turn->opening;
    if (!take_stops(turn, options, error) || !opening_make(&turn->opening, chat, wanted, error) ||
        !chat_constraint_make(&turn->constraint, opening, wanted, options, error))
        return false;
    options->prompt = opening->tokens.items;
    options->prompt_count = opening->tokens.count;
    options->images = opening->images;
    options->image_count = wanted->turns.image_count;
    if (json_count(wanted->turns.tools)) turn->tools = json_keep(wanted->turns.tools);
    turn->parts.single_call = wanted->single_call;
    turn->parser = (reply_parser){.syntax = opening->syntax,
                                  .tools = turn->tools,
                                  .parts = &turn->parts,
                                  .constrained = wanted->must_call || wanted->callable.length,
                                  .answer_is_tagged = opening->continues};
    parser_start(&turn->parser, opening->start, opening->vocabulary);
    return reply_open(&turn->characters, NULL, 0, opening->drops_space, 0, error);
}

chat_turn *turn_open(const chat_template *chat, const chat_request *wanted,
                     bough_request_options *options, bough_error *error) {
    chat_turn *turn = NEW(chat_turn, error);
    if (turn && prepare(turn, chat, wanted, options, error)) return turn;
    turn_close(turn);
    return NULL;
}

static void take_token(chat_turn *turn, bough_token token) {
    const tokenizer *vocabulary = turn->opening.vocabulary;
    reply_parser *parser = &turn->parser;
    char marker = parser_marker_of(parser, token);
    if (marker) {
        input_add(&parser->in, reply_finish(&turn->characters));
        input_add_marker(&parser->in, marker);
    } else if (tokenizer_is_control(vocabulary, token)) {
        parser_add_control(parser, tokenizer_piece(vocabulary, token));
    } else {
        input_add(&parser->in, reply_add(&turn->characters, tokenizer_piece(vocabulary, token)));
    }
    bool was_reasoning = parser->reasoning;
    parser_run(parser);
    turn->reasoning_tokens += was_reasoning || parser->reasoning;
}

static void take_end(chat_turn *turn, bough_finish finish) {
    input_add(&turn->parser.in, reply_finish(&turn->characters));
    parser_finish(&turn->parser, finish == BOUGH_FINISH_LENGTH);
    turn->finish = turn->parts.stopper.stopped ? BOUGH_FINISH_STOP
                   : turn->parts.over          ? BOUGH_FINISH_END
                                               : finish;
}

bool turn_take(chat_turn *turn, bough_request *request, const bough_event *event,
               bough_error *error) {
    if (event->kind == BOUGH_EVENT_DONE) {
        take_end(turn, event->finish);
    } else {
        take_token(turn, event->chosen.token);
        if (turn->parts.over) request_halt(request);
    }
    const reply_text *text = &turn->characters;
    return !(turn->parts.failed || text->bytes.failed || text->held.failed || text->ready.failed) ||
           FAIL_MEMORY(error);
}

void turn_close(chat_turn *turn) {
    if (!turn) return;
    parser_free(&turn->parser);
    reply_close(&turn->characters);
    parts_free(&turn->parts);
    for (size_t i = 0; i < MAX_STOP_STRINGS; i++) free((char *)turn->stops[i].data);
    json_free(turn->tools);
    chat_constraint_free(&turn->constraint);
    opening_close(&turn->opening);
    free(turn);
}

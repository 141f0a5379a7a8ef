/* A letter that picks the syntax, a model's reply, and the request's tools. However the reply is
 * cut into pieces, its reasoning, text and calls must be the same. */
#include "../random.h"
#include "base/utf8.h"
#include "chat/syntax/parser.h"
#include "harness.h"

/* Its bits are the syntax (2), the start (2), whether the reply is cut off, a stop string,
 * and whether it counts as held to a grammar. */
typedef uint8_t setting;

static void describe(const chat_part *part, bool only_tags, buffer *out) {
    slice text = buffer_view(&part->text);
    INVARIANT(part->closed && utf8_valid_length(text) == text.length);
    buffer_format(out, "\xFF%d %d %s ", part->kind, part->cut, buffer_view(&part->name).data);
    buffer_add(out, text.data, text.length);
    if (part->kind != CHAT_CALL || part->cut || !only_tags) return;
    /* Arguments that came as tags are JSON of our own making. */
    json *arguments = arguments_parse(text, &(bool){false});
    INVARIANT(arguments || text.length > JSON_MAX_DEPTH);
    json_free(arguments);
}

static bool has_json_body(slice text) {
    for (const char *at = text.data;
         (at = memmem(at, text.length - (size_t)(at - text.data), "<function", 9));) {
        at += 9;
        at += strcspn(at, ">");
        if (*at && at[1 + strspn(at + 1, WHITE_SPACE)] == '{') return true;
    }
    return false;
}

/* Prose never becomes a call, and JSON needs no repair. */
static void check_conservative(slice text, int calls) {
    INVARIANT(!calls || memmem(text.data, text.length, "tool_call>", 10) ||
              memmem(text.data, text.length, "<atem:invoke", 12));
    json *value = arguments_parse(trim_space(text), &(bool){false});
    if (!value) return;
    buffer repaired = {0};
    json_repair_add(&(json_repair){0}, trim_space(text), true, &repaired);
    INVARIANT(slice_equal(buffer_view(&repaired), trim_space(text)));
    buffer_free(&repaired);
    json_free(value);
}

/* In pieces of up to `most` bytes, and whole characters. */
static buffer parse(setting how, slice text, const json *tools, int most) {
    static const slice stop = {"\n\n", 2};
    bough_error error;
    part_list parts = {0};
    require(reply_open(&parts.stopper, &stop, how >> 5 & 1, false, 0, &error), &error);
    reply_parser parser = {(how & 3) % 3, tools, &parts, .constrained = how >> 7};
    const char *markers = parser.syntax == SYNTAX_CHANNELS
                              ? MESSAGE_START MESSAGE_BODY MESSAGE_END
                              : THINK_OPEN THINK_CLOSE CALL_OPEN CALL_CLOSE;
    memcpy(parser.in.spelled, markers, strlen(markers));
    parser_start(&parser, (how >> 2 & 3) % 3);
    uint64_t random = seed_of(text);
    for (size_t at = 0, end; at < text.length; at = end) {
        end = at + 1 + (most ? (size_t)random_below(&random, most) : text.length);
        end = MIN(end, text.length);
        while (end < text.length && (text.data[end] & 0xC0) == 0x80) end++;
        input_add(&parser.in, (slice){text.data + at, end - at});
        parser_run(&parser);
    }
    parser_finish(&parser, how >> 4 & 1);
    buffer out = {0};
    /* A JSON call has a name, and a JSON body follows its function's tag. */
    bool only_tags = !memmem(text.data, text.length, "name", 4) &&
                     !memchr(text.data, '\\', text.length) && !has_json_body(text);
    for (size_t i = 0; i < parts.count; i++) describe(&parts.items[i], only_tags, &out);
    check_conservative(text, parts.calls);
    parser_free(&parser);
    parts_free(&parts);
    return out;
}

static void run(slice input) {
    setting how = next_byte(&input);
    buffer text = {0};
    utf8_add_repaired(&text, next_part(&input), true);
    json *tools;
    bough_error ignored;
    json_parse(input, SIZE_MAX, &tools, &ignored);
    buffer whole = parse(how, buffer_view(&text), tools, 0);
    buffer pieces = parse(how, buffer_view(&text), tools, 6);
    INVARIANT(slice_equal(buffer_view(&whole), buffer_view(&pieces)));
    buffer_free(&whole);
    buffer_free(&pieces);
    buffer_free(&text);
    json_free(tools);
}

/* Mostly the reply is changed, as bytes. */
static size_t mutate(char *data, size_t length, size_t room, uint64_t *random) {
    return random_below(random, 4) ? 0 : mutate_json(data, length, room, random);
}

const fuzz_target TARGET = {NULL, run, mutate};

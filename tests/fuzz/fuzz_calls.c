/* A letter that picks the syntax, one of settings, a model's reply, and the request's tools.
 * However the reply is cut into pieces, its reasoning, text and calls must be the same. */
#include "../random.h"
#include "base/utf8.h"
#include "chat/syntax/parser.h"
#include "harness.h"

typedef struct {
    const reply_syntax *syntax;
    reply_start start;
    bool cut, has_stop, constrained;
} setting;

static setting next_setting(slice *input) {
    const reply_syntax *syntax = SYNTAXES[(next_byte(input) & 31) % SYNTAX_COUNT];
    uint8_t bits = next_byte(input);
    return (setting){.syntax = syntax,
                     .start = (bits & 3) % 3,
                     .cut = bits & 4,
                     .has_stop = bits & 8,
                     .constrained = bits & 16};
}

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

static bool holds(slice text, const char *words) {
    return words && memmem(text.data, text.length, words, strlen(words));
}

static bool holds_call_syntax(const reply_syntax *syntax, slice text) {
    for (int i = 0; i < MARKER_COUNT; i++)
        if (holds(text, syntax->markers.texts[i]) && (char)(FIRST_MARKER + i) != *THINK_OPEN &&
            (char)(FIRST_MARKER + i) != *THINK_CLOSE)
            return true;
    return syntax->unopened == &BARE_CALLS && holds(text, "\"name\"");
}

/* Prose never becomes a call, and JSON needs no repair. */
static void check_conservative(const reply_syntax *syntax, slice text, int calls) {
    INVARIANT(!calls || holds_call_syntax(syntax, text));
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
    require(reply_open(&parts.stopper, &stop, how.has_stop, false, 0, &error), &error);
    reply_parser parser = {how.syntax, tools, &parts, .constrained = how.constrained};
    parser_start(&parser, how.start, NULL);
    uint64_t random = seed_of(text);
    for (size_t at = 0, end; at < text.length; at = end) {
        end = at + 1 + (most ? (size_t)random_below(&random, most) : text.length);
        end = MIN(end, text.length);
        while (end < text.length && (text.data[end] & 0xC0) == 0x80) end++;
        input_add(&parser.in, (slice){text.data + at, end - at});
        parser_run(&parser);
    }
    parser_finish(&parser, how.cut);
    buffer out = {0};
    /* A JSON call has a name, and a JSON body follows its function's tag. */
    bool only_tags =
        how.syntax->tags && !holds(text, "name") && !holds(text, "\\") && !has_json_body(text);
    for (size_t i = 0; i < parts.count; i++) describe(&parts.items[i], only_tags, &out);
    check_conservative(how.syntax, text, parts.calls);
    parser_free(&parser);
    parts_free(&parts);
    return out;
}

static void run(slice input) {
    setting how = next_setting(&input);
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

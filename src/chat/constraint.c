/* The grammars spell each syntax exactly as its templates do, so that a reply renders to the same
 * text when it comes back as history. */
#include "chat/constraint.h"

#include "base/memory.h"
#include "chat/syntax/arguments.h"
#include "text/grammar/grammar.h"

typedef struct {
    grammar *rules;
    const chat_opening *opening;
    const chat_request *wanted;
    bough_error *error;
} builder;

#define SEQUENCE(...) GRAMMAR_SEQUENCE(build->rules, __VA_ARGS__)
#define CHOICE(...) GRAMMAR_CHOICE(build->rules, __VA_ARGS__)

static grammar_block text(const builder *build, const char *words) {
    return grammar_text(build->rules, slice_of(words));
}

static grammar_block optional(const builder *build, grammar_block block) {
    return CHOICE(GRAMMAR_EMPTY, block);
}

/* If a marker has a token, the grammar must demand it, because the parser recognises the marker
 * only by that token. */
static grammar_block marker(const builder *build, const char *which) {
    bough_token token = tokenizer_marker(build->opening->vocabulary, marker_text(*which));
    return token < 0 ? text(build, marker_text(*which)) : grammar_token(build->rules, token);
}

/* ---- Calls ---- */

static const json *function_at(const json *tools, size_t index) {
    return json_get(json_at(tools, index), "function");
}

static bool is_callable(const chat_request *wanted, const json *function) {
    slice names = wanted->callable, name = json_string(json_get(function, "name"));
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        if (slice_is(name, names.data + at)) return true;
    return !names.length;
}

/* Arguments are always an object, whether or not their schema says so. If the schema is enforced
 * and the tool has no parameters, that object must be empty. */
static bool arguments_schema(const builder *build, const json *function, json **out) {
    const json *given = json_get(function, "parameters");
    bool enforced = tool_is_strict(function) || build->wanted->must_call;
    buffer source = {0};
    buffer_add_text(&source, "{\"type\":\"object\"");
    if (enforced && !json_count(given)) buffer_add_text(&source, ",\"additionalProperties\":false");
    for (json_member m = {0}; enforced && json_next(given, &m);) {
        if (strcmp(m.key, "type") == 0) continue;
        buffer_add_byte(&source, ',');
        json_write_string(&source, slice_of(m.key));
        buffer_add_byte(&source, ':');
        json_write(&source, m.value);
    }
    buffer_add_byte(&source, '}');
    bool ok = buffer_check(&source, build->error) &&
              json_parse(buffer_view(&source), SIZE_MAX, out, build->error);
    buffer_free(&source);
    return ok;
}

static grammar_block header(const builder *build, const char *recipient) {
    return SEQUENCE(text(build, " to="), text(build, recipient), marker(build, MESSAGE_BODY));
}

/* A call up to the tool's name, which is the same for all tools. */
static grammar_block before_name(const builder *build) {
    reply_syntax syntax = build->opening->syntax;
    if (syntax == SYNTAX_CHANNELS) return text(build, " to=");
    return SEQUENCE(marker(build, CALL_OPEN),
                    text(build, syntax == SYNTAX_XML ? "\n<function=" : "\n{\"name\": \""));
}

static grammar_block after_name(const builder *build, const char *name, const json *schema,
                                bool strict) {
    static const parameter_format xml = {"<parameter=", ">\n", "\n</parameter>\n"};
    static const parameter_format atem = {"<atem:parameter name=\"", "\">", "</atem:parameter>\n"};
    if (build->opening->syntax == SYNTAX_CHANNELS)
        return SEQUENCE(marker(build, MESSAGE_BODY),
                        text(build, "<atem:function_calls>\n<atem:invoke name=\""),
                        text(build, name), text(build, "\">\n"),
                        grammar_parameters(build->rules, schema, strict, &atem),
                        text(build, "</atem:invoke>\n</atem:function_calls>"));
    if (build->opening->syntax == SYNTAX_XML)
        return SEQUENCE(text(build, ">\n"), grammar_parameters(build->rules, schema, strict, &xml),
                        text(build, "</function>\n"), marker(build, CALL_CLOSE));
    return SEQUENCE(text(build, "\", \"arguments\": "), grammar_json(build->rules, schema, strict),
                    text(build, "}\n"), marker(build, CALL_CLOSE));
}

/* A call of any tool that may be called. */
static bool any_call(const builder *build, grammar_block *out) {
    const json *tools = build->wanted->turns.tools;
    trie_entry *calls = NEW_ARRAY(trie_entry, json_count(tools), build->error);
    size_t count = 0;
    bool ok = calls != NULL;
    for (size_t i = 0; ok && i < json_count(tools); i++) {
        const json *function = function_at(tools, i);
        const char *name = json_string(json_get(function, "name")).data;
        json *schema = NULL;
        if (!is_callable(build->wanted, function)) continue;
        ok = arguments_schema(build, function, &schema);
        if (ok)
            calls[count++] =
                (trie_entry){.text = slice_of(name),
                             .then = after_name(build, name, schema, tool_is_strict(function))};
        ok = (ok && grammar_check(build->rules, build->error)) ||
             FAIL_IN(build->error, "the parameters of the tool '%.64s'", name);
        json_free(schema);
    }
    *out = ok && count ? SEQUENCE(before_name(build), grammar_trie(build->rules, calls, count))
                       : GRAMMAR_NOTHING;
    free(calls);
    return ok;
}

static grammar_block run_of_calls(const builder *build, grammar_block call, grammar_block between) {
    if (build->wanted->single_call) return call;
    return SEQUENCE(call,
                    grammar_repeat(build->rules, SEQUENCE(between, call), 0, GRAMMAR_UNBOUNDED));
}

/* ---- Whole replies, from the end of the reasoning ---- */

static bool json_answer(const builder *build, grammar_block *out) {
    const chat_request *wanted = build->wanted;
    *out = !wanted->json    ? GRAMMAR_NOTHING
           : wanted->schema ? grammar_json(build->rules, wanted->schema, wanted->strict)
                            : grammar_json_object(build->rules);
    return grammar_check(build->rules, build->error) ||
           FAIL_IN(build->error, "the answer's schema");
}

static grammar_block tagged_reply(const builder *build, grammar_block call, grammar_block answer) {
    const chat_request *wanted = build->wanted;
    grammar_block calls = run_of_calls(build, call, text(build, "\n"));
    if (!wanted->must_call && !wanted->json)
        return SEQUENCE(grammar_text_without(build->rules, slice_of(marker_text(*CALL_OPEN))),
                        optional(build, calls));
    grammar_block gap = grammar_repeat(build->rules, text(build, "\n"), 0, 2);
    return SEQUENCE(build->opening->may_think ? gap : GRAMMAR_EMPTY,
                    wanted->must_call ? calls : CHOICE(answer, calls));
}

/* This has no to=self message, because the engine starts the grammar only after the reasoning. */
static grammar_block channel_reply(const builder *build, grammar_block call, grammar_block answer) {
    const chat_request *wanted = build->wanted;
    grammar_block start = SEQUENCE(marker(build, MESSAGE_START), text(build, "assistant"));
    grammar_block next = SEQUENCE(marker(build, MESSAGE_END), start);
    grammar_block calls = run_of_calls(build, call, next);
    if (!wanted->json)
        answer = SEQUENCE(grammar_text_without(build->rules, slice_of("")),
                          optional(build, SEQUENCE(next, calls)));
    if (build->opening->start == START_ANSWER) return answer;
    return SEQUENCE(build->opening->may_think ? optional(build, start) : GRAMMAR_EMPTY,
                    wanted->must_call ? calls
                                      : CHOICE(SEQUENCE(header(build, "user"), answer), calls));
}

/* For a model whose </think> is not a token, so that the engine cannot see where its reasoning
 * ends. */
static grammar_block spelled_reasoning(const builder *build) {
    grammar_block rest = grammar_text_through(build->rules, slice_of(marker_text(*THINK_CLOSE)));
    if (build->opening->start == START_REASONING) return rest;
    return optional(build, SEQUENCE(marker(build, THINK_OPEN), rest));
}

static bool build_grammar(const builder *build, bool spells_reasoning) {
    grammar_block call, answer;
    if (!any_call(build, &call) || !json_answer(build, &answer)) return false;
    grammar_block root = build->opening->syntax == SYNTAX_CHANNELS
                             ? channel_reply(build, call, answer)
                             : tagged_reply(build, call, answer);
    if (spells_reasoning) root = SEQUENCE(spelled_reasoning(build), root);
    return grammar_finish(build->rules, root, build->error) ||
           FAIL_IN(build->error, "the schema of the answer or of the tools");
}

/* ---- The whole constraint ---- */

static bool needs_grammar(const chat_opening *opening, const chat_request *wanted) {
    for (size_t i = 0; i < json_count(wanted->turns.tools); i++)
        if (tool_is_strict(function_at(wanted->turns.tools, i))) return true;
    /* Only a grammar can keep a model with channels from starting another to=self message. */
    bool limits_thought = opening->syntax == SYNTAX_CHANNELS && opening->start != START_ANSWER &&
                          (!opening->may_think || wanted->thinking_budget);
    return limits_thought || wanted->json || wanted->must_call || wanted->callable.length;
}

static bool encode_mark(const chat_opening *opening, const char *mark, token_list *out,
                        bough_error *error) {
    return tokenizer_encode(opening->vocabulary, slice_of(mark), NULL, BOUGH_PARSE_SPECIAL, out,
                            error);
}

static bool add_marker(const chat_opening *opening, const char *which, token_list *out,
                       bough_error *error) {
    bough_token token = tokenizer_marker(opening->vocabulary, marker_text(*which));
    if (token < 0) return true;
    if (!GROW(out->items, out->capacity, out->count + 1, error)) return false;
    out->items[out->count++] = token;
    return true;
}

/* Leaves `close` empty if the reasoning has no token that ends it. */
static bool find_marks(chat_constraint *out, const chat_opening *opening, bough_error *error) {
    if (opening->syntax == SYNTAX_CHANNELS)
        return encode_mark(opening, " to=self<|message|>", &out->open, error) &&
               add_marker(opening, MESSAGE_END, &out->close, error);
    if (opening->start == START_UNDECIDED && !add_marker(opening, THINK_OPEN, &out->open, error))
        return false;
    return (opening->start == START_UNDECIDED && !out->open.count) ||
           add_marker(opening, THINK_CLOSE, &out->close, error);
}

bool chat_constraint_make(chat_constraint *out, const chat_opening *opening,
                          const chat_request *wanted, bough_request_options *options,
                          bough_error *error) {
    if (opening->continues && (wanted->json || wanted->must_call))
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "an assistant's last message cannot be continued with JSON output or a forced "
                    "'tool_choice'");
    if (opening->may_think && !find_marks(out, opening, error)) return false;
    bool spells_reasoning = opening->may_think && !out->close.count;
    if (spells_reasoning && wanted->thinking_budget)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "a thinking budget needs a model that ends its reasoning with a token");
    if (out->close.count)
        options->reasoning = (bough_reasoning){out->open.items, out->close.items, out->open.count,
                                               out->close.count, wanted->thinking_budget};
    if (!needs_grammar(opening, wanted)) return true;
    options->grammar = out->grammar = grammar_new(error);
    return out->grammar && build_grammar(&(builder){out->grammar, opening, wanted, error},
                                         spells_reasoning && opening->syntax != SYNTAX_CHANNELS);
}

void chat_constraint_free(chat_constraint *constraint) {
    bough_grammar_free(constraint->grammar);
    free(constraint->open.items);
    free(constraint->close.items);
}

bough_grammar *constraint_json(const chat_request *wanted, bough_error *error) {
    const builder build = {grammar_new(error), NULL, wanted, error};
    grammar_block answer;
    if (build.rules && json_answer(&build, &answer) && grammar_finish(build.rules, answer, error))
        return build.rules;
    bough_grammar_free(build.rules);
    return NULL;
}

#include "chat/constraint.h"

#include "base/memory.h"
#include "chat/syntax/spelling.h"

typedef struct {
    reply_rules rules;
    const chat_request *wanted;
    bough_error *error;
} builder;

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

/* A call of any tool that may be called. */
static bool any_call(const builder *build, grammar_block *out) {
    const reply_rules *rules = &build->rules;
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
                             .then = spelling_rule_after_name(&build->rules, name, schema,
                                                              tool_is_strict(function))};
        ok = (ok && grammar_check(build->rules.out, build->error)) ||
             FAIL_IN(build->error, "the parameters of the tool '%.64s'", name);
        json_free(schema);
    }
    *out = ok && count
               ? GRAMMAR_SEQUENCE(rules->out,
                                  spelling_rule(rules, rules->syntax->calls.before_name, NULL),
                                  grammar_trie(rules->out, calls, count))
               : GRAMMAR_NOTHING;
    free(calls);
    return ok;
}

static grammar_block run_of_calls(const builder *build, grammar_block call) {
    const reply_rules *rules = &build->rules;
    const call_spelling *spelling = &rules->syntax->calls;
    grammar *out = rules->out;
    grammar_block next = GRAMMAR_SEQUENCE(out, spelling_rule(rules, spelling->between, NULL), call);
    grammar_block more = build->wanted->single_call
                             ? GRAMMAR_EMPTY
                             : grammar_repeat(out, next, 0, GRAMMAR_UNBOUNDED);
    return GRAMMAR_SEQUENCE(out, spelling_rule(rules, spelling->before_calls, NULL), call, more,
                            spelling_rule(rules, spelling->after_calls, NULL));
}

/* ---- Whole replies, from the end of the reasoning ---- */

static bool json_answer(const builder *build, grammar_block *out) {
    const chat_request *wanted = build->wanted;
    *out = !wanted->json    ? GRAMMAR_NOTHING
           : wanted->schema ? grammar_json(build->rules.out, wanted->schema, wanted->strict)
                            : grammar_json_object(build->rules.out);
    return grammar_check(build->rules.out, build->error) ||
           FAIL_IN(build->error, "the answer's schema");
}

/* For a model whose marker at the end of the reasoning is not a token, so that the engine cannot
 * see it. */
static grammar_block spelled_reasoning(const reply_rules *rules) {
    grammar *out = rules->out;
    const char *end = marker_text(&rules->syntax->markers, *THINK_CLOSE);
    grammar_block rest = grammar_text_through(out, slice_of(end));
    if (rules->start == START_REASONING) return rest;
    return GRAMMAR_CHOICE(out, GRAMMAR_EMPTY,
                          GRAMMAR_SEQUENCE(out, spelling_rule(rules, THINK_OPEN, NULL), rest));
}

static bool build_grammar(builder *build, bool spells_reasoning) {
    reply_rules *rules = &build->rules;
    grammar_block call;
    if (!any_call(build, &call) || !json_answer(build, &rules->json_answer)) return false;
    rules->calls = run_of_calls(build, call);
    grammar_block root = rules->syntax->layout->constrain(rules);
    if (spells_reasoning) root = GRAMMAR_SEQUENCE(rules->out, spelled_reasoning(rules), root);
    return grammar_finish(rules->out, root, build->error) ||
           FAIL_IN(build->error, "the schema of the answer or of the tools");
}

/* ---- The whole constraint ---- */

static bool needs_grammar(const chat_opening *opening, const chat_request *wanted) {
    for (size_t i = 0; i < json_count(wanted->turns.tools); i++)
        if (tool_is_strict(function_at(wanted->turns.tools, i))) return true;
    /* Only a grammar can keep a model from starting another message of reasoning. */
    bool limits_thought = opening->syntax->layout->reasoning_header &&
                          opening->start != START_ANSWER &&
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
    bough_token token =
        tokenizer_marker(opening->vocabulary, marker_text(&opening->syntax->markers, *which));
    if (token < 0) return true;
    if (!GROW(out->items, out->capacity, out->count + 1, error)) return false;
    out->items[out->count++] = token;
    return true;
}

/* Leaves `close` empty if the reasoning has no token that ends it. */
static bool find_marks(chat_constraint *out, const chat_opening *opening, bough_error *error) {
    const char *header = opening->syntax->layout->reasoning_header;
    if (header)
        return encode_mark(opening, header, &out->open, error) &&
               add_marker(opening, THINK_CLOSE, &out->close, error);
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
    builder build = {.rules = {.out = out->grammar,
                               .syntax = opening->syntax,
                               .vocabulary = opening->vocabulary,
                               .start = opening->start,
                               .may_think = opening->may_think,
                               .must_call = wanted->must_call,
                               .wants_json = wanted->json},
                     .wanted = wanted,
                     .error = error};
    return out->grammar &&
           build_grammar(&build, spells_reasoning && !opening->syntax->layout->reasoning_header);
}

void chat_constraint_free(chat_constraint *constraint) {
    bough_grammar_free(constraint->grammar);
    free(constraint->open.items);
    free(constraint->close.items);
}

bough_grammar *constraint_json(const chat_request *wanted, bough_error *error) {
    grammar *rules = grammar_new(error);
    const builder build = {.rules.out = rules, .wanted = wanted, .error = error};
    grammar_block answer;
    if (rules && json_answer(&build, &answer) && grammar_finish(rules, answer, error)) return rules;
    bough_grammar_free(rules);
    return NULL;
}

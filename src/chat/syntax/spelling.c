#include "chat/syntax/spelling.h"

#include "chat/message.h"

/* ---- Grammars ---- */

/* If a marker has a token, the grammar must demand it, because the parser recognises the marker
 * only by that token. */
static grammar_block marker_rule(const reply_rules *rules, char marker) {
    const char *text = marker_text(&rules->syntax->markers, marker);
    bough_token token = tokenizer_marker(rules->vocabulary, text);
    return token < 0 ? grammar_text(rules->out, slice_of(text)) : grammar_token(rules->out, token);
}

static grammar_block id_rule(grammar *out) {
    return grammar_text_matching(out, "^[0-9A-Za-z]{9}$", true);
}

static size_t literal_length(const char *at) {
    size_t length = 0;
    while (at[length] && !is_marker(at[length]) && !strchr("(|)*#%", at[length])) length++;
    return length;
}

/* Reads up to the end of the spelling, or of one alternative. */
static grammar_block sequence_rule(const reply_rules *rules, const char **at, const char *name) {
    grammar *out = rules->out;
    grammar_block all = GRAMMAR_EMPTY;
    while (**at && **at != '|' && **at != ')') {
        size_t length = literal_length(*at);
        grammar_block next = GRAMMAR_NOTHING;
        if (length) {
            next = grammar_text(out, (slice){*at, length});
        } else if (**at == '(') {
            while (**at != ')') {
                ++*at;
                grammar_block alternative = sequence_rule(rules, at, name);
                next = GRAMMAR_CHOICE(out, next, alternative);
            }
        } else if (**at == '*') {
            INVARIANT(name);
            next = grammar_text(out, slice_of(name));
        } else {
            next = **at == '#' ? id_rule(out) : marker_rule(rules, **at);
        }
        *at += length ? length : 1;
        all = GRAMMAR_SEQUENCE(out, all, next);
    }
    return all;
}

grammar_block spelling_rule(const reply_rules *rules, const char *spelling, const char *name) {
    return spelling ? sequence_rule(rules, &spelling, name) : GRAMMAR_EMPTY;
}

static grammar_block arguments_rule(const reply_rules *rules, const json *schema, bool strict) {
    const reply_syntax *syntax = rules->syntax;
    if (!syntax->calls.parameters) return grammar_json(rules->out, schema, strict);
    parameter_format format = *syntax->calls.parameters;
    format.marker = marker_text(&syntax->markers, *CALL_OPEN);
    if (format.marker) format.marker_block = marker_rule(rules, *CALL_OPEN);
    return grammar_parameters(rules->out, schema, strict, &format);
}

grammar_block spelling_rule_after_name(const reply_rules *rules, const char *name,
                                       const json *schema, bool strict) {
    const call_spelling *calls = &rules->syntax->calls;
    return GRAMMAR_SEQUENCE(rules->out, spelling_rule(rules, calls->after_name, name),
                            arguments_rule(rules, schema, strict),
                            spelling_rule(rules, calls->after_arguments, name));
}

/* ---- Text ---- */

static void write_own(jinja_run *run, const char *text) {
    if (text) jinja_write(run, slice_of(text), false);
}

/* Writes up to the end of the spelling, or its %. */
static void write_spelling(jinja_run *run, const reply_syntax *syntax, const char *at,
                           const string *name) {
    while (at && *at && *at != '%') {
        size_t length = literal_length(at);
        if (length) jinja_write(run, (slice){at, length}, false);
        if (is_marker(*at)) write_own(run, marker_text(&syntax->markers, *at));
        if (*at == '*') jinja_write_string(run, name);
        at += length ? length : *at == '|' ? strcspn(at, ")") : 1;
    }
}

value spelling_text(jinja_run *run, const reply_syntax *syntax, const char *spelling) {
    size_t begin = jinja_begin(run);
    write_spelling(run, syntax, spelling, NULL);
    return jinja_text(jinja_end(run, begin));
}

static void write_value(jinja_run *run, value shown) {
    jinja_write_string(run, (shown.kind == KIND_STRING ? shown : jinja_to_json(run, shown)).string);
}

static void write_parameters(jinja_run *run, const parameter_format *format, const dict *members) {
    for (size_t i = 0; i < members->count; i++) {
        dict_entry member = members->entries[i];
        write_own(run, format->before_name);
        write_value(run, member.key);
        write_own(run, format->after_name);
        write_own(run,
                  member.item.kind == KIND_STRING ? format->before_string : format->before_other);
        write_value(run, member.item);
        write_own(run, format->after_value);
    }
}

static void write_call(jinja_run *run, const reply_syntax *syntax, value function) {
    const call_spelling *calls = &syntax->calls;
    /* Nothing has checked the name of a past call, so it is escaped as JSON would have it. */
    const string *quoted = jinja_to_json(run, member_of(run, function, "name")).string;
    const string *name = jinja_cut(run, quoted, 1, quoted->length - 1);
    value arguments = member_of(run, function, "arguments");
    if (calls->reordered) {
        write_spelling(run, syntax, calls->reordered, name);
        write_value(run, arguments);
        write_spelling(run, syntax, strchr(calls->reordered, '%') + 1, name);
        return;
    }
    write_spelling(run, syntax, calls->before_name, name);
    jinja_write_string(run, name);
    write_spelling(run, syntax, calls->after_name, name);
    if (calls->parameters && arguments.kind == KIND_DICT)
        write_parameters(run, calls->parameters, arguments.dict);
    else
        write_value(run, arguments);
    write_spelling(run, syntax, calls->after_arguments, name);
}

value spelling_with_calls(jinja_run *run, const reply_syntax *syntax, value text,
                          const list *calls) {
    size_t begin = jinja_begin(run);
    jinja_write_string(run, text.string);
    if (text.string->length) write_own(run, syntax->calls.after_text);
    for (size_t i = 0; i < calls->count; i++) {
        write_spelling(run, syntax, i ? syntax->calls.between : syntax->calls.before_calls, NULL);
        write_call(run, syntax, member_of(run, calls->items[i], "function"));
    }
    write_spelling(run, syntax, syntax->calls.after_calls, NULL);
    return jinja_text(jinja_end(run, begin));
}

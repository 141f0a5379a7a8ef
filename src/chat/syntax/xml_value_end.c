/* Finds where an XML-style parameter's value ends. Values are not escaped, so a tag inside one may
 * be the syntax's own or a part of the value, and models also leave out or repeat closing tags.
 *
 * A </parameter> ends the value if a tag of the syntax follows it, and the value has no open
 * <parameter> of its own. Any other place that could be the end is only a fallback. It counts if
 * the call then finishes without such a closing tag. The first one is kept, unless it turns out to
 * be the end of a call that the value quotes. */
#include "chat/syntax/tool_call_block.h"

/* Whether the tool declares this parameter, and the call has not given it yet. */
static bool is_awaited(const reply_parser *parser, slice key) {
    slice given = buffer_view(&parser->keys);
    for (size_t at = 0; at < given.length; at += strlen(given.data + at) + 1)
        if (slice_is(key, given.data + at)) return false;
    return argument_is_declared(parser->parameters, key);
}

typedef enum { NEXT_UNSURE, NEXT_TEXT, NEXT_TAG, NEXT_AWAITED_PARAMETER } next_kind;

/* What stands at this offset, after a closing tag. */
static next_kind what_follows(const reply_parser *parser, size_t offset) {
    static const char *const tags[] = {
        "~</function>",      "~" CALL_CLOSE,   "~$", "~<function=*>", "~" CALL_OPEN "~<function=",
        "~</*>~" CALL_CLOSE, "~<parameter=*>", NULL};
    reply_input ahead = input_ahead(&parser->in, offset);
    input_match parameter = xml_match_parameter(parser, &ahead);
    if (parameter.pattern == MATCH_UNSURE) return NEXT_UNSURE;
    if (parameter.pattern >= 0 && is_awaited(parser, parameter.name)) return NEXT_AWAITED_PARAMETER;
    int tag = input_starts(&ahead, tags).pattern;
    return tag == MATCH_UNSURE ? NEXT_UNSURE : tag >= 0 ? NEXT_TAG : NEXT_TEXT;
}

typedef enum {
    END_UNSURE,
    END_NOT_HERE,
    END_POSSIBLE,
    END_POSSIBLE_BEFORE_PARAMETER, /* before a parameter that the call still lacks */
    END_HERE,
    END_AT_FALLBACK
} verdict;

static verdict if_followed_by(const reply_parser *parser, size_t offset, patterns next,
                              verdict then) {
    reply_input ahead = input_ahead(&parser->in, offset);
    int found = input_starts(&ahead, next).pattern;
    return found == MATCH_UNSURE ? END_UNSURE : found >= 0 ? then : END_NOT_HERE;
}

/* Text goes on after the end of a function or a call, so the value was quoting that. */
static void note_quoted_end(value_search *search) {
    search->fallback_is_quoted |= search->has_fallback && !search->fallback_leads_on;
}

/* Each judge_ function looks at the tag at offset `scanned`. It changes nothing while it is
 * unsure. */

static verdict judge_closing_tag(reply_parser *parser, input_match tag, bool starts_line) {
    static const char *const repeated[] = {"\n</parameter>", NULL};
    value_search *search = &parser->search;
    size_t after = search->scanned + tag.length;
    while (starts_line && !search->open_tags && !search->has_fallback) {
        reply_input ahead = input_ahead(&parser->in, after);
        input_match again = input_starts(&ahead, repeated);
        if (again.pattern == MATCH_UNSURE) return END_UNSURE;
        if (again.pattern == MATCH_NONE) break;
        after += again.length;
    }
    next_kind next = what_follows(parser, after);
    if (next == NEXT_UNSURE) return END_UNSURE;
    if (!search->open_tags) return next == NEXT_TEXT ? END_NOT_HERE : END_HERE;
    search->open_tags--;
    if (next != NEXT_AWAITED_PARAMETER) return next == NEXT_TEXT ? END_NOT_HERE : END_POSSIBLE;
    return search->has_fallback || search->quotes_function ? END_POSSIBLE_BEFORE_PARAMETER
                                                           : END_HERE;
}

static verdict judge_opening_tag(reply_parser *parser, input_match tag, bool starts_line) {
    static const char *const line_end[] = {"\n", NULL};
    verdict result = END_NOT_HERE;
    if (starts_line && tag.name.length && is_awaited(parser, tag.name))
        result = if_followed_by(parser, parser->search.scanned + tag.length, line_end,
                                END_POSSIBLE_BEFORE_PARAMETER);
    parser->search.open_tags += result != END_UNSURE;
    return result;
}

static verdict judge_function_end(reply_parser *parser, input_match tag) {
    static const char *const next[] = {"~" CALL_CLOSE, "~$", "~<function=*>",
                                       "~" CALL_OPEN "~<function=", NULL};
    verdict result =
        if_followed_by(parser, parser->search.scanned + tag.length, next, END_POSSIBLE);
    if (result == END_NOT_HERE) note_quoted_end(&parser->search);
    return result;
}

static verdict judge_call_end(reply_parser *parser, input_match tag, bool starts_line) {
    static const char *const last[] = {"~$", "~" CALL_OPEN, NULL};
    value_search *search = &parser->search;
    if (!search->open_calls && search->has_fallback) return END_AT_FALLBACK;
    if (!search->open_calls && !starts_line) return END_NOT_HERE;
    verdict result = if_followed_by(parser, search->scanned + tag.length, last, END_POSSIBLE);
    if (result == END_UNSURE || !search->open_calls) return result;
    search->open_calls--;
    if (result == END_NOT_HERE) note_quoted_end(search);
    return END_NOT_HERE;
}

enum { CLOSING_TAG, FUNCTION_END, CALL_END, FUNCTION_START, CALL_START, REPLY_END, OPENING_TAG };

static verdict judge(reply_parser *parser, input_match tag) {
    value_search *search = &parser->search;
    bool is_empty = !search->scanned && !search->has_text;
    bool starts_line = is_empty || input_rest(&parser->in).data[search->scanned] == '\n';
    switch (tag.pattern) {
    case CLOSING_TAG: return judge_closing_tag(parser, tag, starts_line);
    case FUNCTION_END: return judge_function_end(parser, tag);
    case CALL_END: return judge_call_end(parser, tag, starts_line);
    case FUNCTION_START: search->quotes_function = true; return END_NOT_HERE;
    case CALL_START: search->open_calls++; return END_NOT_HERE;
    case REPLY_END: return search->has_fallback ? END_AT_FALLBACK : END_HERE;
    default: return judge_opening_tag(parser, tag, starts_line);
    }
}

input_match xml_find_value_end(reply_parser *parser) {
    static const char *const tags[] = {[CLOSING_TAG] = "?<~/~parameter~>",
                                       [FUNCTION_END] = "?</function>",
                                       [CALL_END] = ("?" CALL_CLOSE),
                                       [FUNCTION_START] = "<function=",
                                       [CALL_START] = CALL_OPEN,
                                       [REPLY_END] = "$",
                                       [OPENING_TAG] = "?<parameter=*>",
                                       "<parameter=",
                                       "<parameter ",
                                       "<parameter>",
                                       NULL};
    value_search *search = &parser->search;
    for (;;) {
        reply_input ahead = input_ahead(&parser->in, search->scanned);
        input_match tag = input_find(&ahead, tags);
        search->scanned += tag.before;
        verdict result = tag.pattern == MATCH_UNSURE ? END_UNSURE : judge(parser, tag);
        if (result == END_UNSURE) break;
        if (result == END_HERE) return (input_match){.before = search->scanned};
        if (result == END_AT_FALLBACK) return (input_match){.before = search->fallback};
        if (result != END_NOT_HERE && (!search->has_fallback || search->fallback_is_quoted)) {
            search->has_fallback = true;
            search->fallback_leads_on = result == END_POSSIBLE_BEFORE_PARAMETER;
            search->fallback_is_quoted = false;
            search->fallback = search->scanned;
        }
        search->scanned += tag.length;
    }
    /* The caller consumes the bytes that are certain to be part of the value. */
    size_t sure = search->has_fallback ? search->fallback : search->scanned;
    search->has_text |= sure > 0;
    search->scanned -= sure;
    search->fallback = 0;
    return (input_match){.pattern = MATCH_UNSURE, .before = sure};
}

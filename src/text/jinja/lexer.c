#include "text/jinja/lexer.h"

#include "text/jinja/text.h"

/* NUL past the end. */
static char byte_at(const lexer *in, size_t at) {
    return at < in->source->length ? in->source->data[at] : '\0';
}

static slice rest_from(const lexer *in, size_t at) {
    return (slice){in->source->data + at, in->source->length - at};
}

static bool is_one_of(char c, const char *choices) { return c && strchr(choices, c); }

static bool accept(const lexer *in, size_t *at, const char *text) {
    bool found = slice_starts_with(rest_from(in, *at), text);
    if (found) *at += strlen(text);
    return found;
}

static size_t skip_while(const lexer *in, size_t at, bool (*wanted)(int32_t)) {
    for (size_t next = at; at < in->source->length; at = next)
        if (!wanted(jinja_next(in->run, in->source, &next))) break;
    return at;
}

static size_t skip_space(const lexer *in, size_t at) { return skip_while(in, at, jinja_is_space); }

/* Makes errors name the line that the lexer is on. */
static void note_line(lexer *in) {
    for (; in->counted < in->at; in->counted++) in->lines += in->source->data[in->counted] == '\n';
    in->run->line = in->lines + 1;
}

static token cut_token(lexer *in, token_kind kind, size_t from, size_t to) {
    return (token){kind, in->run->line, jinja_text(jinja_cut(in->run, in->source, from, to))};
}

/* Consumes "}}", "%}" or "#}" with any whitespace control sign, and the white space that it
 * strips. */
static bool accept_closer(const lexer *in, size_t *at, const char *closer) {
    bool is_block = closer[0] != '}';
    char sign = byte_at(in, *at);
    size_t end = *at + (sign == '-' || (sign == '+' && is_block));
    if (!accept(in, &end, closer)) return false;
    if (sign == '-') end = skip_space(in, end);
    if (is_block && sign == closer[0]) accept(in, &end, "\n");
    *at = end;
    return true;
}

static size_t after_opener(const lexer *in, size_t tag) {
    return tag + 2 + is_one_of(byte_at(in, tag + 2), "+-");
}

/* The end of the block tag at `tag` if all that it holds is `word`, or else 0. */
static size_t end_of_bare_tag(const lexer *in, size_t tag, const char *word) {
    if (byte_at(in, tag + 1) != '%') return 0;
    size_t at = skip_space(in, after_opener(in, tag));
    if (!accept(in, &at, word)) return 0;
    at = skip_space(in, at);
    /* The line end after {% raw %} stays. */
    if (strcmp(word, "raw") == 0 && accept(in, &at, "%}")) return at;
    return accept_closer(in, &at, "%}") ? at : 0;
}

/* The text up to a tag, less the white space that the tag strips. */
static token text_before(lexer *in, size_t tag) {
    size_t from = in->at, end = tag;
    char sign = byte_at(in, tag + 2);
    bool strips_margin = sign != '+' && is_one_of(byte_at(in, tag + 1), "%#");
    for (size_t before = end; (sign == '-' || strips_margin) && end > from; end = before) {
        int32_t code = jinja_previous(in->run, in->source, &before);
        if (!jinja_is_space(code) || (code == '\n' && sign != '-')) break;
    }
    if (sign != '-' && end > 0 && byte_at(in, end - 1) != '\n') end = tag;
    in->at = tag;
    return cut_token(in, TOKEN_TEXT, from, end);
}

static size_t find(const lexer *in, size_t from, const char *text, const char *lacking) {
    size_t at = jinja_search(in->run, in->source, slice_of(text), from);
    if (at == NOT_FOUND) jinja_fail(in->run, "%s", lacking);
    return at;
}

static token read_raw(lexer *in, size_t start) {
    size_t tag, end = 0;
    for (size_t from = start; !end; from = tag + 1) {
        tag = find(in, from, "{%", "'raw' has no 'endraw'");
        end = end_of_bare_tag(in, tag, "endraw");
    }
    in->at = start;
    token text = text_before(in, tag);
    in->at = end;
    return text;
}

/* A comment is an empty text. */
static token read_comment(lexer *in) {
    size_t start = after_opener(in, in->at);
    in->at = find(in, start, "#}", "the comment has no end");
    if (in->at > start && is_one_of(byte_at(in, in->at - 1), "+-")) in->at--;
    accept_closer(in, &in->at, "#}");
    return cut_token(in, TOKEN_TEXT, start, start);
}

static token read_outside(lexer *in) {
    size_t tag = in->at;
    while (tag < in->source->length &&
           !(byte_at(in, tag) == '{' && is_one_of(byte_at(in, tag + 1), "{%#")))
        tag++;
    if (tag > in->at) return text_before(in, tag);
    if (tag == in->source->length) return cut_token(in, TOKEN_END, tag, tag);
    if (byte_at(in, tag + 1) == '#') return read_comment(in);
    size_t raw = end_of_bare_tag(in, tag, "raw");
    if (raw) return read_raw(in, raw);
    bool prints = byte_at(in, tag + 1) == '{';
    in->at = after_opener(in, tag);
    in->closer = prints ? TOKEN_PRINT_CLOSE : TOKEN_BLOCK_CLOSE;
    return cut_token(in, prints ? TOKEN_PRINT_OPEN : TOKEN_BLOCK_OPEN, tag, tag + 2);
}

/* Reads from `least` to `most` digits as a character. */
static int32_t read_code(lexer *in, int base, size_t least, size_t most) {
    size_t from = in->at;
    while (in->at - from < most && in->at < in->source->length &&
           jinja_digits_length((slice){in->source->data + in->at, 1}, base))
        in->at++;
    int64_t code = 0;
    if (in->at - from < least) jinja_fail(in->run, "an escape has too few digits");
    jinja_parse_integer(in->run, jinja_cut(in->run, in->source, from, in->at), base, &code);
    if (code > 0x10FFFF) jinja_fail(in->run, "an escape is beyond U+10FFFF");
    if (code >= 0xD800 && code < 0xE000) jinja_unsupported(in->run, "an escape for a surrogate");
    return (int32_t)code;
}

/* From just after the backslash. */
static void read_escape(lexer *in) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    jinja_run *run = in->run;
    char c = byte_at(in, in->at);
    if (c == 'N') jinja_unsupported(run, "the escape \\N");
    if (c >= '0' && c <= '7') {
        jinja_write_code(run, read_code(in, 8, 1, 3), false);
    } else if (is_one_of(c, "xuU")) {
        size_t digits = c == 'x' ? 2 : c == 'u' ? 4 : 8;
        in->at++;
        jinja_write_code(run, read_code(in, 16, digits, digits), false);
    } else if (is_one_of(c, letters)) {
        in->at++;
        jinja_write_code(run, meanings[strchr(letters, c) - letters], false);
    } else if (c & 0x80) {
        /* Jinja first turns a non-ASCII character into an escape, so this backslash only escapes
         * that escape's backslash. */
        jinja_write_escape(run, jinja_next(run, in->source, &in->at), false);
    } else if (!accept(in, &in->at, "\n")) {
        jinja_write_ascii(run, "\\", false);
    }
}

static value read_string(lexer *in) {
    size_t begin = jinja_begin(in->run);
    char quote = byte_at(in, in->at++);
    for (;;) {
        size_t from = in->at;
        while (in->at < in->source->length &&
               !is_one_of(byte_at(in, in->at), (char[]){quote, '\\', 0}))
            in->at++;
        if (in->at == in->source->length) jinja_fail(in->run, "the string has no end");
        jinja_write_part(in->run, in->source, from, in->at);
        if (byte_at(in, in->at++) == quote) return jinja_text(jinja_end(in->run, begin));
        read_escape(in);
    }
}

/* If one of `marks`, a sign where allowed, and digits follow, moves over them. */
static bool accept_digits_after(lexer *in, const char *marks, const char *signs) {
    if (!is_one_of(byte_at(in, in->at), marks)) return false;
    size_t start = in->at + 1 + is_one_of(byte_at(in, in->at + 1), signs);
    size_t length = jinja_digits_length(rest_from(in, start), 10);
    if (length) in->at = start + length;
    return length > 0;
}

static bool in_name(int32_t code) { return code == '_' || jinja_is_alphanumeric(code); }

static value read_number(lexer *in) {
    size_t from = in->at;
    bool real = false;
    in->at += jinja_digits_length(rest_from(in, from), 10);
    if (byte_at(in, from) == '0' && is_one_of(byte_at(in, from + 1), "xXoObB")) {
        in->at = skip_while(in, from, in_name);
    } else if (byte_at(in, from - 1) != '.') { /* a.0.1 is two subscripts */
        real = accept_digits_after(in, ".", "");
        real |= accept_digits_after(in, "eE", "+-");
    }
    const string *text = jinja_cut(in->run, in->source, from, in->at);
    value number = real ? jinja_real(0) : jinja_integer(0);
    if (real ? !jinja_parse_real(in->run, text, &number.real)
             : !jinja_parse_integer(in->run, text, 0, &number.integer))
        jinja_fail(in->run, "'%.*s' is not a number", SHOWN(text));
    return number;
}

static token read_symbol(lexer *in) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">=", NULL};
    size_t from = in->at;
    for (const char *const *pair = pairs; *pair; pair++)
        if (accept(in, &in->at, *pair)) return cut_token(in, TOKEN_SYMBOL, from, in->at);
    char c = byte_at(in, from);
    in->brackets += is_one_of(c, "([{") - is_one_of(c, ")]}");
    jinja_next(in->run, in->source, &in->at); /* the parser refuses an unknown symbol */
    return cut_token(in, TOKEN_SYMBOL, from, in->at);
}

static token read_inside(lexer *in) {
    size_t from = in->at;
    token_kind closer = in->closer;
    if (from == in->source->length) return cut_token(in, TOKEN_END, from, from);
    if (in->brackets <= 0 &&
        accept_closer(in, &in->at, closer == TOKEN_PRINT_CLOSE ? "}}" : "%}")) {
        in->closer = TOKEN_END;
        from += is_one_of(byte_at(in, from), "+-");
        return cut_token(in, closer, from, from + 2);
    }
    char c = byte_at(in, from);
    if (c == '\'' || c == '"') return (token){TOKEN_LITERAL, in->run->line, read_string(in)};
    if (c >= '0' && c <= '9') return (token){TOKEN_LITERAL, in->run->line, read_number(in)};
    in->at = skip_while(in, from, in_name);
    return in->at > from ? cut_token(in, TOKEN_NAME, from, in->at) : read_symbol(in);
}

token jinja_next_token(lexer *in) {
    if (in->closer != TOKEN_END) in->at = skip_space(in, in->at);
    note_line(in);
    return in->closer == TOKEN_END ? read_outside(in) : read_inside(in);
}

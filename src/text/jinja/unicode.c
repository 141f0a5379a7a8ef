/* Python's classes of characters and its full case mappings, from utf8proc's tables. */
#include "base/numbers.h"
#include "text/jinja/text.h"

#include <utf8proc.h>

enum {
    DOTTED_I = 0x130,
    DOT_ABOVE = 0x307,
    IOTA_BELOW = 0x345,
    CAPITAL_SIGMA = 0x3A3,
    SMALL_IOTA = 0x3B9,
    FINAL_SIGMA = 0x3C2,
    LONGEST_FOLD = 3,
};

static bool in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

bool jinja_is_space(int32_t code) {
    if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
    return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

static bool is_letter(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool jinja_is_alphanumeric(int32_t code) {
    return is_letter(code) || in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool jinja_is_printable(int32_t code) {
    return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

static bool is_title(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LT; }

static bool is_lower(int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LL || code == 0xAA || code == 0xBA ||
           (utf8proc_toupper(code) != code && !is_title(code));
}

static bool is_upper(int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LU ||
           (utf8proc_tolower(code) != code && !is_title(code));
}

static bool is_cased(int32_t code) { return is_lower(code) || is_upper(code) || is_title(code); }

static bool is_case_ignorable(int32_t code) {
    static const int32_t inside_words[] = {'\'', '.', ':', 0xB7, 0x387, 0x2018, 0x2019};
    for (size_t i = 0; i < COUNT_OF(inside_words); i++)
        if (code == inside_words[i]) return true;
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK;
}

static bool in_class(jinja_run *run, int32_t code, text_class wanted) {
    switch (wanted) {
    case CLASS_SPACE: return jinja_is_space(code);
    case CLASS_ALPHA: return is_letter(code);
    case CLASS_ALNUM: return jinja_is_alphanumeric(code);
    case CLASS_LOWER: return is_lower(code);
    case CLASS_UPPER: return is_upper(code);
    default:
        /* Python counts only some of these, by a property that utf8proc lacks. */
        if (utf8proc_category(code) == UTF8PROC_CATEGORY_NO)
            jinja_unsupported(run, "isdigit() of U+%04X", (unsigned)code);
        return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
    }
}

bool jinja_is_class(jinja_run *run, const string *text, text_class wanted) {
    bool any = false, cased_only = wanted == CLASS_LOWER || wanted == CLASS_UPPER;
    for (size_t at = 0; at < text->length;) {
        int32_t code = jinja_next(run, text, &at);
        if (cased_only && !is_cased(code)) continue;
        if (!in_class(run, code, wanted)) return false;
        any = true;
    }
    return any;
}

/* Whether the next character from `at` towards `limit` that is not case-ignorable is cased. */
static bool cased_beside(jinja_run *run, const string *text, size_t at, size_t limit) {
    while (at != limit) {
        int32_t code = at < limit ? jinja_next(run, text, &at) : jinja_previous(run, text, &at);
        if (!is_case_ignorable(code)) return is_cased(code);
    }
    return false;
}

static void write_lower(jinja_run *run, int32_t code, bool plain) {
    jinja_write_code(run, utf8proc_tolower(code), plain);
    if (code == DOTTED_I) jinja_write_code(run, DOT_ABOVE, plain);
}

/* A letter with no capital of its own, such as U+00DF, is spelt out as case folding spells it. */
static void write_capital(jinja_run *run, int32_t code, bool title, bool plain) {
    int32_t folded[LONGEST_FOLD], own = title ? utf8proc_totitle(code) : utf8proc_toupper(code);
    int unused = 0;
    utf8proc_ssize_t count =
        utf8proc_decompose_char(code, folded, LONGEST_FOLD, UTF8PROC_CASEFOLD, &unused);
    if (count < 2 || count > LONGEST_FOLD || is_upper(code) || (title && is_title(own))) {
        jinja_write_code(run, own, plain);
        return;
    }
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        bool small = title && i > 0 && (i > 1 || is_cased(folded[0]));
        int32_t as_small = folded[i] == SMALL_IOTA ? IOTA_BELOW : folded[i];
        jinja_write_code(run, small ? as_small : utf8proc_toupper(folded[i]), plain);
    }
}

static bool starts_word(case_change change, int32_t before) {
    if (change == CASE_LOWER || change == CASE_UPPER) return change == CASE_UPPER;
    if (before < 0 || change == CASE_CAPITALIZE) return before < 0;
    if (change == CASE_TITLE) return !is_cased(before);
    return jinja_is_space(before) || (before > 0 && before < 0x80 && strchr("-({[<", before));
}

const string *jinja_change_case(jinja_run *run, const string *text, case_change change) {
    size_t begin = jinja_begin(run);
    int32_t before = -1;
    for (size_t at = 0; at < text->length;) {
        size_t from = at;
        bool plain = jinja_mark_at(text, at);
        int32_t code = jinja_next(run, text, &at);
        if (starts_word(change, before))
            write_capital(run, code, change == CASE_CAPITALIZE || change == CASE_TITLE, plain);
        else if (code == CAPITAL_SIGMA && cased_beside(run, text, from, 0) &&
                 !cased_beside(run, text, at, text->length))
            jinja_write_code(run, FINAL_SIGMA, plain);
        else
            write_lower(run, code, plain);
        before = code;
    }
    return jinja_as_markup(run, jinja_end(run, begin), text->markup && change != CASE_TITLE_WORDS);
}

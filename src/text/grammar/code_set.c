#include "text/grammar/code_set.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"

#include <utf8proc.h>

enum { MAX_RANGES = 1 << 18 };

static const code_range DIGITS[] = {{'0', '9'}};
static const code_range WORD[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
static const code_range BREAKS[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
static const code_range SPACES[] = {
    {'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
    {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};

typedef struct {
    code_set *out;
    slice *rest;
    long *work_left;
    bough_error *error;
} reader;

static bool add(reader *self, uint32_t low, uint32_t high) {
    code_set *out = self->out;
    if (out->count == MAX_RANGES || --*self->work_left < 0)
        return FAIL(self->error, BOUGH_UNSUPPORTED, "it is too complex");
    if (!GROW(out->items, out->capacity, out->count + 1, self->error)) return false;
    out->items[out->count++] = (code_range){low, high};
    return true;
}

static int by_start(const void *a, const void *b) {
    return (int)((const code_range *)a)->low - (int)((const code_range *)b)->low;
}

/* Sorts and joins the ranges from `first` on. */
static void tidy(code_set *set, size_t first) {
    if (set->count == first) return;
    qsort(set->items + first, set->count - first, sizeof *set->items, by_start);
    code_range *last = &set->items[first];
    for (size_t i = first + 1; i < set->count; i++) {
        if (set->items[i].low > last->high + 1)
            *++last = set->items[i];
        else
            last->high = MAX(last->high, set->items[i].high);
    }
    set->count = (size_t)(last - set->items) + 1;
}

/* Replaces the tidy ranges from `first` on by the gaps between them. */
static bool invert(reader *self, size_t first) {
    code_set *set = self->out;
    size_t end = set->count;
    uint32_t low = 0;
    set->count = first;
    for (size_t i = first; i < end; i++) {
        code_range range = set->items[i];
        if (range.low > low) set->items[set->count++] = (code_range){low, range.low - 1};
        low = range.high + 1;
    }
    return low > MAX_CODE || add(self, low, MAX_CODE);
}

static bool add_all(reader *self, const code_range *ranges, size_t count, bool inverted) {
    size_t first = self->out->count;
    for (size_t i = 0; i < count; i++)
        if (!add(self, ranges[i].low, ranges[i].high)) return false;
    return !inverted || invert(self, first);
}

static int32_t next_code(reader *self) {
    int32_t code = UTF8_INVALID;
    size_t length = self->rest->length ? utf8_next(self->rest->data, self->rest->length, &code) : 0;
    *self->rest = (slice){self->rest->data + length, self->rest->length - length};
    return code;
}

/* After \p or \P: a general category, such as {L} or {Nd}. */
static bool add_category(reader *self, bool inverted) {
    char name[3] = {0};
    bool braced = pattern_take(self->rest, "{");
    name[0] = (char)next_code(self);
    if (braced && !slice_starts_with(*self->rest, "}")) name[1] = (char)next_code(self);
    bool closed = !braced || pattern_take(self->rest, "}");
    size_t first = self->out->count;
    *self->work_left -= MAX_CODE;
    for (uint32_t code = 0; closed && code <= MAX_CODE; code++) {
        const char *category = utf8proc_category_string((int32_t)code);
        if (category[0] != name[0] || (name[1] && category[1] != name[1])) continue;
        code_set *out = self->out;
        if (out->count > first && out->items[out->count - 1].high + 1 == code)
            out->items[out->count - 1].high = code;
        else if (!add(self, code, code))
            return false;
    }
    if (self->out->count == first)
        return FAIL(self->error, BOUGH_UNSUPPORTED,
                    "\\p takes only general categories, as in \\p{Lu}");
    return !inverted || invert(self, first);
}

/* Exactly `digits` of them, or if that is 0, up to a closing brace. Negative if malformed. */
static int32_t read_hex(reader *self, int digits) {
    int32_t value = 0;
    for (int i = 0; digits ? i < digits : !pattern_take(self->rest, "}"); i++) {
        int digit = hex_digit(next_code(self));
        value = value * 16 + digit;
        if (digit < 0 || value > MAX_CODE) return -1;
    }
    return value;
}

static int32_t read_unicode(reader *self) {
    int32_t code = read_hex(self, pattern_take(self->rest, "{") ? 0 : 4);
    if (code < HIGH_SURROGATE || code >= LOW_SURROGATE || !pattern_take(self->rest, "\\u"))
        return code;
    int32_t low = read_hex(self, 4);
    if (low < LOW_SURROGATE || low > LAST_SURROGATE) return -1;
    return (int32_t)surrogates_join((uint32_t)code, (uint32_t)low);
}

static bool add_escape(reader *self) {
    int32_t letter = next_code(self), code = letter;
    switch (letter) {
    case 'd':
    case 'D': return add_all(self, DIGITS, COUNT_OF(DIGITS), letter == 'D');
    case 'w':
    case 'W': return add_all(self, WORD, COUNT_OF(WORD), letter == 'W');
    case 's':
    case 'S': return add_all(self, SPACES, COUNT_OF(SPACES), letter == 'S');
    case 'p':
    case 'P': return add_category(self, letter == 'P');
    case 't': code = '\t'; break;
    case 'n': code = '\n'; break;
    case 'v': code = '\v'; break;
    case 'f': code = '\f'; break;
    case 'r': code = '\r'; break;
    case '0': code = 0; break;
    case 'x': code = read_hex(self, 2); break;
    case 'u': code = read_unicode(self); break;
    default:
        if ((letter >= '1' && letter <= '9') || ((letter | 32) >= 'a' && (letter | 32) <= 'z'))
            return FAIL(self->error, BOUGH_UNSUPPORTED, "it uses \\%c", letter);
    }
    if (code < 0) return FAIL(self->error, BOUGH_UNSUPPORTED, "it has a malformed escape");
    return add(self, (uint32_t)code, (uint32_t)code);
}

static bool add_one(reader *self) {
    int32_t code = next_code(self);
    if (code < 0) return FAIL(self->error, BOUGH_UNSUPPORTED, "it is cut short, or not UTF-8");
    return code == '\\' ? add_escape(self) : add(self, (uint32_t)code, (uint32_t)code);
}

static bool is_single(const code_set *set, size_t at) {
    return set->count == at + 1 && set->items[at].low == set->items[at].high;
}

/* One element of a class. A dash beside something like \w stands for itself. */
static bool add_element(reader *self) {
    code_set *out = self->out;
    size_t at = out->count;
    if (!add_one(self)) return false;
    if (!is_single(out, at) || slice_starts_with(*self->rest, "-]") ||
        !pattern_take(self->rest, "-"))
        return true;
    if (!add_one(self)) return false;
    if (!is_single(out, at + 1)) return add(self, '-', '-');
    out->items[at].high = out->items[--out->count].high;
    return out->items[at].low <= out->items[at].high ||
           FAIL(self->error, BOUGH_UNSUPPORTED, "it has a range that runs backwards");
}

bool code_set_read(code_set *out, slice *pattern, long *work_left, bough_error *error) {
    reader self = {out, pattern, work_left, error};
    if (pattern_take(pattern, ".")) return add_all(&self, BREAKS, COUNT_OF(BREAKS), true);
    if (!pattern_take(pattern, "[")) return add_one(&self);
    size_t first = out->count;
    bool inverted = pattern_take(pattern, "^");
    while (!pattern_take(pattern, "]"))
        if (!add_element(&self)) return false;
    tidy(out, first);
    return !inverted || invert(&self, first);
}

#include "text/tokenizer/added.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"

#include <utf8proc.h>

bool added_put(added_set *set, added_token token, bough_error *error) {
    if (token.text.length == 0) return true;
    if (token.text.length > MAX_ADDED_BYTES)
        return FAIL(error, BOUGH_INVALID, "added token %d is longer than %d bytes", token.id,
                    MAX_ADDED_BYTES);
    if (set->count == MAX_ADDED_TOKENS)
        return FAIL(error, BOUGH_INVALID, "there are more than %d added tokens", MAX_ADDED_TOKENS);
    if (!GROW(set->items, set->capacity, set->count + 1, error)) return false;
    token.text.data = memory_text(token.text.data, token.text.length, error);
    if (!token.text.data) return false;
    set->items[set->count++] = token;
    set->can_start[(uint8_t)token.text.data[0]] = true;
    return true;
}

static int compare_tokens(const void *a, const void *b) {
    const added_token *first = a, *second = b;
    size_t shared = MIN(first->text.length, second->text.length);
    int order = memcmp(first->text.data, second->text.data, shared);
    if (!order) order = (int)first->text.length - (int)second->text.length;
    return order ? order : first->id - second->id;
}

void added_finish(added_set *set) {
    if (set->count) qsort(set->items, set->count, sizeof *set->items, compare_tokens);
}

void added_free(added_set *set) {
    for (size_t i = 0; i < set->count; i++) free((void *)set->items[i].text.data);
    free(set->items);
}

/* Among tokens that share their first `depth` bytes, the first whose next is at least `byte`. */
static size_t first_from(const added_set *set, size_t low, size_t high, size_t depth, int byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        slice text = set->items[middle].text;
        if (depth < text.length && (uint8_t)text.data[depth] >= byte)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static const added_token *longest_prefix(const added_set *set, slice text) {
    const added_token *longest = NULL;
    size_t low = 0, high = set->count;
    for (size_t depth = 0; depth < text.length && low < high; depth++) {
        uint8_t byte = (uint8_t)text.data[depth];
        low = first_from(set, low, high, depth, byte);
        high = first_from(set, low, high, depth, byte + 1);
        if (low < high && set->items[low].text.length == depth + 1) longest = &set->items[low];
    }
    return longest;
}

bough_token added_find(const added_set *set, slice text) {
    const added_token *found = longest_prefix(set, text);
    return found && found->text.length == text.length ? found->id : -1;
}

/* Unicode's White_Space. */
static bool is_space(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/* Unicode's \w: letters (circled and squared too), marks, digits, connectors and joiners. */
static bool is_word(int32_t code) {
    static const int32_t others[][2] = {{0x200C, 0x200D},
                                        {0x24B6, 0x24E9},
                                        {0x1F130, 0x1F149},
                                        {0x1F150, 0x1F169},
                                        {0x1F170, 0x1F189}};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (code >= others[i][0] && code <= others[i][1]) return true;
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC;
}

/* The length of the character that starts at `at`, if there is one and it passes; else 0. */
static size_t after(slice text, size_t at, bool (*test)(int32_t)) {
    if (at == text.length) return 0;
    int32_t code;
    size_t size = utf8_next(text.data + at, text.length - at, &code);
    return test(code) ? size : 0;
}

/* The same for the character that ends at `at`. */
static size_t before(slice text, size_t at, bool (*test)(int32_t)) {
    if (at == 0) return 0;
    for (at--; (text.data[at] & 0xC0) == 0x80;) at--;
    return after(text, at, test);
}

/* If the token at `start` must be read as ordinary text, returns where the search resumes.
 * Otherwise returns 0. */
static size_t ordinary_until(const added_walk *walk, const added_token *token, size_t start) {
    slice text = walk->input.text;
    size_t end = start + token->text.length;
    if (token->control && !walk->parse_control) return end;
    if (token->marker && walk->input.plain)
        for (size_t at = end; at > start; at--)
            if (walk->input.plain[at - 1]) return at;
    bool touches =
        token->single_word && (before(text, start, is_word) || after(text, end, is_word));
    return touches ? end : 0;
}

static void pass_over(added_walk *walk, size_t end) {
    const uint8_t *plain = walk->input.plain;
    slice text = {walk->input.text.data + walk->taken, MAX(end, walk->taken) - walk->taken};
    walk->before = (masked_text){text, plain ? plain + walk->taken : NULL};
}

/* As in the `tokenizers` package, the search goes on inside the whitespace that rstrip took. */
static void take(added_walk *walk, const added_token *token, size_t start) {
    slice text = walk->input.text;
    size_t end = start + token->text.length, size;
    walk->searched = end;
    while (token->lstrip && start > walk->taken && (size = before(text, start, is_space)))
        start -= size;
    pass_over(walk, start);
    if (token->rstrip) {
        end = MAX(end, walk->spaces_end);
        while ((size = after(text, end, is_space))) end += size;
        walk->spaces_end = end;
    }
    walk->taken = end;
}

bough_token added_next(const added_set *set, added_walk *walk) {
    slice text = walk->input.text;
    for (size_t at = walk->searched; set->count && at < text.length; at++) {
        if (!set->can_start[(uint8_t)text.data[at]]) continue;
        const added_token *token = longest_prefix(set, (slice){text.data + at, text.length - at});
        if (!token) continue;
        size_t resume = ordinary_until(walk, token, at);
        if (!resume) {
            take(walk, token, at);
            return token->id;
        }
        at = resume - 1;
    }
    pass_over(walk, text.length);
    return -1;
}

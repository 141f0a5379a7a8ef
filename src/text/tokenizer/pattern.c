#include "text/tokenizer/pattern.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "text/tokenizer/dialect.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    MAX_PATTERN_BYTES = 8192,
    MAX_BACKTRACK_KIB = 64 << 10,
    BASE_STEPS = 1 << 22,
    STEPS_PER_BYTE = 512,
};

struct pattern {
    pcre2_code *code;
};

struct searcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
    int64_t steps_left;
    size_t position; /* where the last step was */
};

/* These take linear time on any text, so they run without the cost of counting steps. */
static bool is_known_linear(slice source) {
    static const char *const known[] = {PATTERN_DIGIT,   PATTERN_GPT2,     (PATTERN_LLAMA3),
                                        (PATTERN_QWEN2), (PATTERN_QWEN35), (PATTERN_LLAMA4),
                                        (PATTERN_TEKKEN)};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (slice_is(source, known[i])) return true;
    return false;
}

static pcre2_code *compile(slice source, uint32_t options, bough_error *error) {
    int problem;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source.data, source.length, options | PCRE2_UTF,
                                     &problem, &offset, NULL);
    if (code) {
        /* Where this fails, the interpreter finds the same matches. */
        pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
        return code;
    }
    PCRE2_UCHAR message[256];
    pcre2_get_error_message(problem, message, sizeof message);
    error_set(error, BOUGH_INVALID, "bad regular expression: %s", (const char *)message);
    return NULL;
}

pattern *pattern_new(slice source, bool literal, bough_error *error) {
    if (source.length == 0 || source.length > MAX_PATTERN_BYTES) {
        error_set(error, BOUGH_INVALID, "a pattern must have 1 to %d bytes", MAX_PATTERN_BYTES);
        return NULL;
    }
    pattern *compiled = NEW(pattern, error);
    if (!compiled) return NULL;
    bool linear = literal ? source.length <= STEPS_PER_BYTE : is_known_linear(source);
    uint32_t counting = linear ? 0 : PCRE2_AUTO_CALLOUT;
    buffer translated = {0};
    if (literal)
        compiled->code = compile(source, counting | PCRE2_LITERAL, error);
    else if (dialect_translate(source, &translated, error))
        compiled->code =
            compile(buffer_view(&translated), counting | PCRE2_UCP | PCRE2_MULTILINE, error);
    buffer_free(&translated);
    if (compiled->code) return compiled;
    free(compiled);
    return NULL;
}

pattern *pattern_read(const json *description, bough_error *error) {
    const json *literal = json_get(description, "String");
    return pattern_new(json_string(literal ? literal : json_get(description, "Regex")),
                       literal != NULL, error);
}

void pattern_free(pattern *compiled) {
    if (compiled) pcre2_code_free(compiled->code);
    free(compiled);
}

/* A callout that runs before each item of an expression. PCRE2's own limit applies to one match and
 * misses the bytes that a repeat passes over, so it would let a text take quadratic time. */
static int count_step(pcre2_callout_block *step, void *context) {
    searcher *work = context;
    size_t now = step->current_position;
    work->steps_left -= 1 + (int64_t)(MAX(now, work->position) - MIN(now, work->position));
    work->position = now;
    return work->steps_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

searcher *searcher_new(size_t text_length, bough_error *error) {
    searcher *work = NEW(searcher, error);
    if (!work) return NULL;
    work->data = pcre2_match_data_create(1, NULL);
    work->context = pcre2_match_context_create(NULL);
    if (!work->data || !work->context) {
        searcher_free(work);
        FAIL_MEMORY(error);
        return NULL;
    }
    work->steps_left = BASE_STEPS + STEPS_PER_BYTE * (int64_t)text_length;
    pcre2_set_callout(work->context, count_step, work);
    pcre2_set_match_limit(work->context, UINT32_MAX);
    pcre2_set_heap_limit(work->context, MAX_BACKTRACK_KIB);
    return work;
}

void searcher_free(searcher *work) {
    if (!work) return;
    pcre2_match_data_free(work->data);
    pcre2_match_context_free(work->context);
    free(work);
}

static int search(const pattern *compiled, searcher *work, slice text, size_t from,
                  uint32_t options) {
    work->position = from;
    return pcre2_match(compiled->code, (PCRE2_SPTR)text.data, text.length, from,
                       options | PCRE2_NO_UTF_CHECK, work->data, work->context);
}

static bool find_from(const pattern *compiled, searcher *work, size_t from, match *walk,
                      bough_error *error) {
    int result = search(compiled, work, walk->text, from, 0);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT)
        result = search(compiled, work, walk->text, from, PCRE2_NO_JIT);
    walk->found = result >= 0;
    if (walk->found) {
        const PCRE2_SIZE *range = pcre2_get_ovector_pointer(work->data);
        walk->start = range[0];
        walk->end = range[1];
    }
    if (walk->found || result == PCRE2_ERROR_NOMATCH) return true;
    if (result == PCRE2_ERROR_NOMEMORY) return FAIL_MEMORY(error);
    return FAIL(error, BOUGH_UNSUPPORTED,
                "the tokenizer's regular expression takes too much work on this text");
}

bool pattern_next(const pattern *compiled, searcher *work, match *walk, bough_error *error) {
    bool follows_match = walk->found;
    size_t from = walk->end;
    if (follows_match && from == walk->text.length) {
        walk->found = false;
        return true;
    }
    if (!find_from(compiled, work, from, walk, error)) return false;
    if (!follows_match || !walk->found || walk->end > from) return true;
    int32_t code;
    from += utf8_next(walk->text.data + from, walk->text.length - from, &code);
    return find_from(compiled, work, from, walk, error);
}

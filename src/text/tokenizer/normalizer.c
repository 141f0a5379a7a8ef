#include "text/tokenizer/normalizer.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"

#include <utf8proc.h>

enum { MAX_GROWTH = 16, GROWTH_ALLOWANCE = 256, MAX_DECOMPOSED = 32 };

typedef struct masked_buffer masked_buffer;

static bool add_step(normalizer *stage, normalizer_step step, bough_error *error) {
    if (!component_check_room(stage->count, error)) return false;
    stage->steps[stage->count++] = step;
    return true;
}

bool normalizer_add_bert(normalizer *stage, unsigned changes, bough_error *error) {
    unsigned early = changes & (CHANGE_CLEAN | CHANGE_SPACE_CJK);
    return add_step(stage, (normalizer_step){NORMALIZE_EACH, .changes = early}, error) &&
           (!(changes & CHANGE_STRIP_ACCENTS) ||
            add_step(stage, (normalizer_step){NORMALIZE_UNICODE}, error)) &&
           add_step(stage, (normalizer_step){NORMALIZE_EACH, .changes = changes ^ early}, error);
}

static unsigned bert_changes(const json *component) {
    bool lowercase = json_flag(json_get(component, "lowercase"), true);
    return (json_flag(json_get(component, "clean_text"), true) ? CHANGE_CLEAN : 0) |
           (json_flag(json_get(component, "handle_chinese_chars"), true) ? CHANGE_SPACE_CJK : 0) |
           (json_flag(json_get(component, "strip_accents"), lowercase) ? CHANGE_STRIP_ACCENTS : 0) |
           (lowercase ? CHANGE_LOWERCASE : 0);
}

static bool read_step(void *context, const json *component, bough_error *error) {
    static const char *const forms[] = {"NFD", "NFC", "NFKD", "NFKC"};
    normalizer *stage = context;
    if (component_is(component, "BertNormalizer"))
        return normalizer_add_bert(stage, bert_changes(component), error);
    if (!component_check_room(stage->count, error)) return false;
    normalizer_step *step = &stage->steps[stage->count++];
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (!component_is(component, forms[i])) continue;
        *step = (normalizer_step){NORMALIZE_UNICODE, .compose = i % 2, .compatible = i / 2};
        return true;
    }
    if (component_is(component, "Prepend")) {
        step->kind = NORMALIZE_PREPEND;
        return component_literal(component, "prepend", &step->content, error);
    }
    if (!component_is(component, "Replace")) return component_refuse(component, error);
    step->kind = NORMALIZE_REPLACE;
    step->target = pattern_read(json_get(component, "pattern"), error);
    return step->target && component_literal(component, "content", &step->content, error);
}

bool normalizer_read(normalizer *stage, const json *description, bough_error *error) {
    return component_each(description, "normalizers", read_step, stage, error) ||
           FAIL_IN(error, "normalizer");
}

void normalizer_free(normalizer *stage) {
    for (size_t i = 0; i < stage->count; i++) pattern_free(stage->steps[i].target);
}

/* One step's input and output. */
typedef struct {
    masked_text in;
    masked_buffer *out;
    size_t limit; /* on the output's length */
} rewrite;

static void keep(const rewrite *job, size_t start, size_t end) {
    buffer_add(&job->out->text, job->in.text.data + start, end - start);
    if (job->in.plain) buffer_add(&job->out->plain, job->in.plain + start, end - start);
}

/* Extends the output's mask over its new bytes. They are plain if any input byte from `start` to
 * `end` is. */
static void mask_like(const rewrite *job, size_t start, size_t end) {
    if (!job->in.plain) return;
    bool plain = false;
    for (size_t i = start; i < end; i++) plain |= job->in.plain[i] != 0;
    for (size_t i = job->out->plain.length; i < job->out->text.length; i++)
        buffer_add_byte(&job->out->plain, (char)plain);
}

static bool check_growth(const rewrite *job, bough_error *error) {
    return job->out->text.length <= job->limit ||
           FAIL(error, BOUGH_UNSUPPORTED, "the normalizer makes a text more than %d times longer",
                MAX_GROWTH);
}

/* ---- Unicode forms. utf8proc_map would lose the mask, and sorts marks in quadratic time. ---- */

/* Whether the character may move before, or compose with, the one before it. */
static bool joins_previous(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    bool is_late_jamo = (code >= 0x1161 && code <= 0x1175) || (code >= 0x11A8 && code <= 0x11C2);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC || is_late_jamo;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* Sorts each run of marks by combining class, keeping the order within a class. */
static bool order_marks(normalizer_work *work, bough_error *error) {
    if (!GROW(work->keys, work->key_capacity, work->code_count, error)) return false;
    for (size_t start = 0, end = 0; start < work->code_count; start = ++end) {
        for (; end < work->code_count; end++) {
            uint64_t class = (uint64_t)utf8proc_get_property(work->codes[end])->combining_class;
            if (class == 0) break;
            work->keys[end] = class << 56 | (uint64_t)end << 21 | (uint64_t)work->codes[end];
        }
        if (end - start < 2) continue;
        qsort(work->keys + start, end - start, sizeof *work->keys, compare_keys);
        for (size_t i = start; i < end; i++) work->codes[i] = (int32_t)(work->keys[i] & 0x1FFFFF);
    }
    return true;
}

/* Writes out and forgets the decomposed characters that have been gathered. */
static bool write_cluster(const normalizer_step *step, normalizer_work *work, buffer *out,
                          bough_error *error) {
    utf8proc_ssize_t count = (utf8proc_ssize_t)work->code_count;
    if (count > 1 && !order_marks(work, error)) return false;
    if (count > 1 && step->compose)
        count = utf8proc_normalize_utf32(work->codes, count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    for (utf8proc_ssize_t i = 0; i < count; i++) utf8_add(out, work->codes[i]);
    work->code_count = 0;
    return true;
}

/* Normalises from `start` to `end`. No character may combine across either boundary. */
static bool normalize_run(const normalizer_step *step, const rewrite *job, size_t start, size_t end,
                          normalizer_work *work, bough_error *error) {
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (step->compatible ? UTF8PROC_COMPAT : 0);
    for (size_t at = start, size; at < end; at += size) {
        int32_t code, parts[MAX_DECOMPOSED];
        size = utf8_next(job->in.text.data + at, end - at, &code);
        utf8proc_ssize_t count = utf8proc_decompose_char(code, parts, COUNT_OF(parts), options, 0);
        INVARIANT(count > 0 && count <= MAX_DECOMPOSED);
        if (!joins_previous(parts[0])) {
            if (!write_cluster(step, work, &job->out->text, error)) return false;
            mask_like(job, start, at);
            start = at;
        }
        if (!GROW(work->codes, work->code_capacity, work->code_count + (size_t)count, error))
            return false;
        for (utf8proc_ssize_t i = 0; i < count; i++) work->codes[work->code_count++] = parts[i];
    }
    if (!write_cluster(step, work, &job->out->text, error)) return false;
    mask_like(job, start, end);
    return true;
}

static bool normalize_unicode(const normalizer_step *step, const rewrite *job,
                              normalizer_work *work, bough_error *error) {
    const uint8_t *bytes = (const uint8_t *)job->in.text.data;
    size_t length = job->in.text.length, done = 0;
    for (size_t at = 0; at < length; at++) {
        if (bytes[at] < 0x80) continue;
        size_t start = at > done ? at - 1 : at; /* the ASCII character before may take a mark */
        while (at < length && bytes[at] >= 0x80) at++;
        keep(job, done, start);
        if (!normalize_run(step, job, start, at, work, error)) return false;
        done = at;
    }
    keep(job, done, length);
    return true;
}

/* ---- Changes to single characters ---- */

/* The blocks that the `tokenizers` package counts. */
static bool is_ideograph(int32_t code) {
    static const int32_t blocks[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                        {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                        {0x2F800, 0x2FA1F}};
    for (size_t i = 0; i < COUNT_OF(blocks) && code >= blocks[i][0]; i++)
        if (code <= blocks[i][1]) return true;
    return false;
}

static void change_character(unsigned changes, int32_t code, buffer *out) {
    enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307 };
    utf8proc_category_t category = utf8proc_category(code);
    if (changes & CHANGE_CLEAN) {
        if (code == '\t' || code == '\n' || code == '\r' ||
            (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP))
            code = ' ';
        else if (code == 0xFFFD || category >= UTF8PROC_CATEGORY_CC)
            return;
    }
    if (changes & CHANGE_STRIP_ACCENTS && category == UTF8PROC_CATEGORY_MN) return;
    bool spaced = changes & CHANGE_SPACE_CJK && is_ideograph(code);
    if (spaced) buffer_add_byte(out, ' ');
    utf8_add(out, changes & CHANGE_LOWERCASE ? utf8proc_tolower(code) : code);
    /* The one character whose lower case is two. */
    if (changes & CHANGE_LOWERCASE && code == DOTTED_I) utf8_add(out, DOT_ABOVE);
    if (spaced) buffer_add_byte(out, ' ');
}

static bool change_each(const normalizer_step *step, const rewrite *job) {
    for (size_t at = 0, size; at < job->in.text.length; at += size) {
        int32_t code;
        size = utf8_next(job->in.text.data + at, job->in.text.length - at, &code);
        change_character(step->changes, code, &job->out->text);
        mask_like(job, at, at + size);
    }
    return true;
}

/* ---- The other steps, and the whole ---- */

static bool replace(const normalizer_step *step, const rewrite *job, searcher *matching,
                    bough_error *error) {
    match walk = {.text = job->in.text};
    for (size_t done = 0;; done = walk.end) {
        if (!pattern_next(step->target, matching, &walk, error) || !check_growth(job, error))
            return false;
        keep(job, done, walk.found ? walk.start : walk.text.length);
        if (!walk.found) return true;
        buffer_add(&job->out->text, step->content.data, step->content.length);
        mask_like(job, walk.start, walk.end);
    }
}

static bool run_step(const normalizer_step *step, const rewrite *job, normalizer_work *work,
                     searcher *matching, bough_error *error) {
    if (step->kind == NORMALIZE_UNICODE) return normalize_unicode(step, job, work, error);
    if (step->kind == NORMALIZE_EACH) return change_each(step, job);
    if (step->kind == NORMALIZE_REPLACE) return replace(step, job, matching, error);
    buffer_add(&job->out->text, step->content.data, step->content.length);
    mask_like(job, 0, 1);
    keep(job, 0, job->in.text.length);
    return true;
}

bool normalizer_run(const normalizer *stage, masked_text *text, normalizer_work *work,
                    searcher *matching, bough_error *error) {
    size_t limit = MAX_GROWTH * text->text.length + GROWTH_ALLOWANCE;
    for (size_t i = 0; i < stage->count && text->text.length; i++) {
        masked_buffer *out = &work->results[i % 2];
        buffer_truncate(&out->text, 0);
        buffer_truncate(&out->plain, 0);
        rewrite job = {*text, out, limit};
        if (!run_step(&stage->steps[i], &job, work, matching, error) ||
            !check_growth(&job, error) || !buffer_check(&out->text, error) ||
            !buffer_check(&out->plain, error))
            return false;
        text->text = buffer_view(&out->text);
        if (text->plain) text->plain = (const uint8_t *)buffer_view(&out->plain).data;
    }
    return true;
}

void normalizer_work_free(normalizer_work *work) {
    for (size_t i = 0; i < COUNT_OF(work->results); i++) {
        buffer_free(&work->results[i].text);
        buffer_free(&work->results[i].plain);
    }
    free(work->codes);
    free(work->keys);
}

#include "text/tokenizer/splitter.h"

#include "base/numbers.h"
#include "base/printable.h"
#include "text/tokenizer/alphabet.h"

/* ---- Reading ---- */

static bool add_step(splitter *stage, splitter_step step, bough_error *error) {
    if (!component_check_room(stage->count, error)) {
        pattern_free(step.delimiter);
        return false;
    }
    stage->steps[stage->count++] = step;
    return true;
}

/* Takes ownership of `delimiter`, which is NULL if compiling it failed. */
static bool add_split(splitter *stage, pattern *delimiter, split_behavior behavior, bool invert,
                      bough_error *error) {
    return delimiter &&
           add_step(stage, (splitter_step){WORDS_SPLIT, delimiter, behavior, invert}, error);
}

bool splitter_add_split(splitter *stage, const char *expression, bough_error *error) {
    pattern *delimiter = pattern_new(slice_of(expression), false, error);
    return add_split(stage, delimiter, SPLIT_ISOLATED, false, error);
}

bool splitter_add_bytes(splitter *stage, bough_error *error) {
    return add_step(stage, (splitter_step){WORDS_SPELL_BYTES}, error);
}

bool splitter_add_bert(splitter *stage, bough_error *error) {
#define MARKS "\\p{P}$+<=>^`|~"
    pattern *word = pattern_new(slice_of("[" MARKS "]|[^\\s" MARKS "]+"), false, error);
    return add_split(stage, word, SPLIT_REMOVED, true, error);
}

static bool read_split(splitter *stage, const json *component, bough_error *error) {
    static const char *const names[] = {"Isolated", "Removed", "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous"};
    slice name = json_string(json_get(component, "behavior"));
    bool invert = json_flag(json_get(component, "invert"), false);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (slice_is(name, names[i]))
            return add_split(stage, pattern_read(json_get(component, "pattern"), error),
                             (split_behavior)i, invert, error);
    return FAIL(error, BOUGH_UNSUPPORTED, "the Split behavior \"%s\" is not supported",
                printable(name).text);
}

static bool read_digits(splitter *stage, const json *component, bough_error *error) {
    bool each = json_flag(json_get(component, "individual_digits"), false);
    pattern *digit = pattern_new(slice_of(PATTERN_DIGIT), false, error);
    return add_split(stage, digit, each ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS, false, error);
}

static bool read_byte_level(splitter *stage, const json *component, bough_error *error) {
    splitter_step lead = {WORDS_MARK_SPACES, .mark = {" ", 1}, .scheme = PREPEND_ALWAYS};
    if (json_flag(json_get(component, "add_prefix_space"), true) && !add_step(stage, lead, error))
        return false;
    if (json_flag(json_get(component, "use_regex"), true) &&
        !splitter_add_split(stage, PATTERN_GPT2, error))
        return false;
    return splitter_add_bytes(stage, error);
}

static bool read_metaspace(splitter *stage, const json *component, bough_error *error) {
    splitter_step step = {WORDS_MARK_SPACES};
    if (!component_metaspace(component, &step.mark, &step.scheme, error) ||
        !add_step(stage, step, error))
        return false;
    if (!json_flag(json_get(component, "split"), true)) return true;
    pattern *mark = pattern_new(literal_view(&step.mark), true, error);
    return add_split(stage, mark, SPLIT_WITH_NEXT, false, error);
}

/* A step that lengthens the text is allowed only once, or a file could make it grow without
 * bound. */
static bool once(bool *seen, const char *type, bough_error *error) {
    if (*seen) return FAIL(error, BOUGH_UNSUPPORTED, "a second %s is not supported", type);
    *seen = true;
    return true;
}

static bool read_component(void *context, const json *component, bough_error *error) {
    splitter *stage = context;
    if (component_is(component, "Split")) return read_split(stage, component, error);
    if (component_is(component, "BertPreTokenizer")) return splitter_add_bert(stage, error);
    if (component_is(component, "Digits")) return read_digits(stage, component, error);
    if (component_is(component, "ByteLevel"))
        return once(&stage->has_byte_level, "ByteLevel", error) &&
               read_byte_level(stage, component, error);
    if (component_is(component, "Metaspace"))
        return once(&stage->has_metaspace, "Metaspace", error) &&
               read_metaspace(stage, component, error);
    return component_refuse(component, error);
}

bool splitter_read(splitter *stage, const json *description, bough_error *error) {
    return component_each(description, "pretokenizers", read_component, stage, error) ||
           FAIL_IN(error, "pre_tokenizer");
}

void splitter_free(splitter *stage) {
    for (size_t i = 0; i < stage->count; i++) pattern_free(stage->steps[i].delimiter);
}

/* ---- Running ---- */

typedef struct {
    const splitter *stage;
    splitter_work *work;
    bough_error *error;
} splitting;

static bool run_from(const splitting *run, size_t index, slice word, bool first);

/* A Split sees a text as stretches, each a match or the gap between two, and joins some. */
typedef struct {
    size_t index; /* of the step */
    slice text;
    bool first;
    size_t start, end; /* of the word so far */
    bool after_match;
} open_word;

static bool close_word(const splitting *run, open_word *word) {
    slice text = {word->text.data + word->start, word->end - word->start};
    bool first = word->first && word->start == 0;
    word->start = word->end;
    return run_from(run, word->index + 1, text, first);
}

static bool add_stretch(const splitting *run, open_word *word, size_t end, bool is_match) {
    const splitter_step *step = &run->stage->steps[word->index];
    is_match ^= step->invert;
    bool joins = (step->behavior == SPLIT_CONTIGUOUS && is_match == word->after_match) ||
                 (step->behavior == SPLIT_WITH_PREVIOUS && is_match && !word->after_match) ||
                 (step->behavior == SPLIT_WITH_NEXT && !is_match && word->after_match);
    if (!joins && !close_word(run, word)) return false;
    if (is_match && step->behavior == SPLIT_REMOVED) word->start = end;
    word->end = end;
    word->after_match = is_match;
    return true;
}

static bool split(const splitting *run, size_t index, slice text, bool first) {
    const pattern *delimiter = run->stage->steps[index].delimiter;
    open_word word = {index, text, first};
    for (match walk = {.text = text};;) {
        if (!pattern_next(delimiter, run->work->matching, &walk, run->error)) return false;
        size_t gap_end = walk.found ? walk.start : text.length;
        if (gap_end > word.end && !add_stretch(run, &word, gap_end, false)) return false;
        if (!walk.found) return close_word(run, &word);
        if (!add_stretch(run, &word, walk.end, true)) return false;
    }
}

static void mark_spaces(const splitter_step *step, slice word, bool first, buffer *out) {
    slice mark = literal_view(&step->mark);
    bool is_led =
        word.data[0] == ' ' || slice_equal((slice){word.data, MIN(word.length, mark.length)}, mark);
    if (!is_led && (step->scheme == PREPEND_ALWAYS || (step->scheme == PREPEND_FIRST && first)))
        buffer_add(out, mark.data, mark.length);
    alphabet_swap(out, word, slice_of(" "), mark);
}

/* Takes a word through the steps from `index` on. */
static bool run_from(const splitting *run, size_t index, slice word, bool first) {
    if (word.length == 0) return true;
    if (index == run->stage->count)
        return run->work->take_word(run->work->context, word, run->error);
    const splitter_step *step = &run->stage->steps[index];
    if (step->kind == WORDS_SPLIT) return split(run, index, word, first);
    buffer *out = &run->work->words[index];
    buffer_truncate(out, 0);
    if (step->kind == WORDS_MARK_SPACES)
        mark_spaces(step, word, first, out);
    else
        alphabet_spell(out, word);
    return buffer_check(out, run->error) && run_from(run, index + 1, buffer_view(out), first);
}

bool splitter_run(const splitter *stage, slice text, bool first, splitter_work *work,
                  bough_error *error) {
    return run_from(&(splitting){stage, work, error}, 0, text, first);
}

void splitter_work_free(splitter_work *work) {
    for (size_t i = 0; i < COUNT_OF(work->words); i++) buffer_free(&work->words[i]);
}

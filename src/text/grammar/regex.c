#include "text/grammar/regex.h"

#include "base/memory.h"
#include "base/numbers.h"

enum { OPEN = -1, ENDLESS = -1 };

typedef struct {
    regex_program *program;
    slice rest;
    int depth;
    long *work_left;
    bough_error *error;
} parser;

/* A part of a program with one entry step, and one exit step whose `next` is still OPEN. */
typedef struct {
    int entry, exit;
} fragment;

static bool refuse(parser *self, const char *why) {
    return FAIL(self->error, BOUGH_UNSUPPORTED, "%s", why);
}

static bool add_step(parser *self, regex_step step, fragment *out) {
    regex_program *program = self->program;
    if (program->count == MAX_REGEX_STEPS || --*self->work_left < 0)
        return refuse(self, "it is too complex");
    if (!GROW(program->steps, program->capacity, program->count + 1, self->error)) return false;
    out->entry = out->exit = (int)program->count;
    program->steps[program->count++] = step;
    return true;
}

static bool add_open(parser *self, regex_kind kind, int other, fragment *out) {
    return add_step(self, (regex_step){kind, OPEN, other}, out);
}

static void lead_to(parser *self, fragment from, int step) {
    self->program->steps[from.exit].next = step;
}

static void append(parser *self, fragment *run, fragment more) {
    lead_to(self, *run, more.entry);
    run->exit = more.exit;
}

/* ---- Repetition ---- */

/* Copies a fragment that is made of the steps from `first` to before `end`. */
static bool copy(parser *self, fragment original, int first, int end, fragment *out) {
    int shift = (int)self->program->count - first;
    for (int i = first; i < end; i++) {
        regex_step step = self->program->steps[i];
        if (step.next >= first) step.next += shift;
        if (step.other >= first) step.other += shift;
        if (!add_step(self, step, out)) return false;
    }
    *out = (fragment){original.entry + shift, original.exit + shift};
    return true;
}

static bool repeat(parser *self, fragment *atom, int first, int least, int most) {
    int end = (int)self->program->count;
    fragment run, after, body, fork = {0};
    if (!add_open(self, REGEX_GO, 0, &run) || !add_open(self, REGEX_GO, 0, &after)) return false;
    for (int i = 0; i < (most == ENDLESS ? least + 1 : most); i++) {
        if (!copy(self, *atom, first, end, &body)) return false;
        if (i >= least) {
            if (!add_open(self, REGEX_EITHER, after.entry, &fork)) return false;
            append(self, &run, fork);
        }
        append(self, &run, body);
    }
    lead_to(self, run, most == ENDLESS ? fork.entry : after.entry);
    *atom = (fragment){run.entry, after.exit};
    return true;
}

static int read_count(slice *text, int fallback) {
    int count = -1;
    for (; text->length && text->data[0] >= '0' && text->data[0] <= '9'; text->length--) {
        count = MAX(count, 0) * 10 + (*text->data++ - '0');
        count = MIN(count, MAX_REGEX_STEPS);
    }
    return count < 0 ? fallback : count;
}

/* A brace that starts no count is an ordinary character. */
static bool read_quantifier(slice *rest, int *least, int *most) {
    *least = slice_starts_with(*rest, "+");
    *most = slice_starts_with(*rest, "?") ? 1 : ENDLESS;
    if (pattern_take(rest, "*") || pattern_take(rest, "+") || pattern_take(rest, "?")) return true;
    slice text = *rest;
    if (!pattern_take(&text, "{") || (*least = read_count(&text, -1)) < 0) return false;
    *most = pattern_take(&text, ",") ? read_count(&text, ENDLESS) : *least;
    if (!pattern_take(&text, "}")) return false;
    *rest = text;
    return true;
}

/* ---- The syntax ---- */

static bool parse_choice(parser *self, fragment *out);

static bool skip_group_name(parser *self) {
    slice *rest = &self->rest;
    if (slice_starts_with(*rest, "?<=") || slice_starts_with(*rest, "?<!"))
        return refuse(self, "it looks behind");
    if (!pattern_take(rest, "?<") && !pattern_take(rest, "?P<"))
        return pattern_take(rest, "?:") || !slice_starts_with(*rest, "?") ||
               refuse(self, "it sets flags, or has an unknown kind of group");
    while (rest->length && !pattern_take(rest, ">"))
        *rest = (slice){rest->data + 1, rest->length - 1};
    return true;
}

static bool parse_group(parser *self, fragment *out) {
    bool ahead = pattern_take(&self->rest, "?="),
         unless = !ahead && pattern_take(&self->rest, "?!");
    if (++self->depth > MAX_REGEX_DEPTH) return refuse(self, "its groups nest too deeply");
    if ((!ahead && !unless && !skip_group_name(self)) || !parse_choice(self, out)) return false;
    self->depth--;
    if (!pattern_take(&self->rest, ")")) return refuse(self, "a group is not closed");
    if (!ahead && !unless) return true;
    lead_to(self, *out, 0);
    return add_open(self, ahead ? REGEX_BOTH : REGEX_UNLESS, out->entry, out);
}

static bool parse_atom(parser *self, fragment *out) {
    slice *rest = &self->rest;
    int least, most;
    if (read_quantifier(rest, &least, &most)) return refuse(self, "it repeats nothing");
    if (pattern_take(rest, "(")) return parse_group(self, out);
    if (pattern_take(rest, "^") || pattern_take(rest, "\\A"))
        return add_open(self, REGEX_START, 0, out);
    if (pattern_take(rest, "$") || pattern_take(rest, "\\Z") || pattern_take(rest, "\\z"))
        return add_open(self, REGEX_END, 0, out);
    code_set *ranges = &self->program->ranges;
    uint32_t first = (uint32_t)ranges->count;
    return code_set_read(ranges, rest, self->work_left, self->error) &&
           add_step(self, (regex_step){REGEX_SET, OPEN, 0, first, (uint32_t)ranges->count - first},
                    out);
}

static bool parse_sequence(parser *self, fragment *out) {
    if (!add_open(self, REGEX_GO, 0, out)) return false;
    while (self->rest.length && self->rest.data[0] != '|' && self->rest.data[0] != ')') {
        int first = (int)self->program->count, least, most;
        fragment atom;
        if (!parse_atom(self, &atom)) return false;
        if (read_quantifier(&self->rest, &least, &most)) {
            pattern_take(&self->rest, "?"); /* laziness does not change what matches */
            if (most != ENDLESS && most < least) return refuse(self, "a count runs backwards");
            if (!repeat(self, &atom, first, least, most)) return false;
        }
        append(self, out, atom);
    }
    return true;
}

static bool parse_choice(parser *self, fragment *out) {
    fragment after, branch, fork;
    if (!add_open(self, REGEX_GO, 0, &after) || !parse_sequence(self, out)) return false;
    append(self, out, after);
    while (pattern_take(&self->rest, "|")) {
        if (!parse_sequence(self, &branch) ||
            !add_step(self, (regex_step){REGEX_EITHER, branch.entry, out->entry}, &fork))
            return false;
        lead_to(self, branch, after.entry);
        out->entry = fork.entry;
    }
    return true;
}

bool regex_compile(regex_program *program, slice pattern, long *work_left, int *entry,
                   bough_error *error) {
    parser self = {program, slice_of("[^]*"), 0, work_left, error};
    fragment search, body;
    if (!program->count && !add_step(&self, (regex_step){REGEX_MATCH}, &body)) return false;
    if (!parse_sequence(&self, &search)) return false;
    self.rest = pattern;
    if (!parse_choice(&self, &body)) return false;
    if (self.rest.length) return refuse(&self, "it closes a group that is not open");
    append(&self, &search, body);
    lead_to(&self, search, 0);
    *entry = search.entry;
    return true;
}

void regex_free(regex_program *program) {
    free(program->steps);
    free(program->ranges.items);
    *program = (regex_program){0};
}

void regex_add_literal(buffer *pattern, slice text) {
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] && strchr("\\^$.|?*+()[]{}", text.data[i])) buffer_add_byte(pattern, '\\');
        buffer_add_byte(pattern, text.data[i]);
    }
}

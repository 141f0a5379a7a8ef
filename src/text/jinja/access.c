/* Attributes, subscripts and slices. */
#include "base/numbers.h"
#include "text/jinja/evaluate.h"
#include "text/jinja/text.h"

/* The Python object's own attribute, or a missing value. */
static value own_attribute(jinja_run *run, value subject, const string *name) {
    if (subject.kind == KIND_LOOP) return jinja_loop_attribute(run, subject, name);
    if (subject.kind == KIND_MACRO) jinja_unsupported(run, "reading a macro's attributes");
    if (subject.kind != KIND_NAMESPACE) return jinja_method(run, subject, name);
    const value *found = jinja_find(run, subject.dict, jinja_text(name));
    return found ? *found : (value){0};
}

value jinja_attribute(jinja_run *run, value subject, const string *name) {
    jinja_need_defined(run, subject);
    value own = own_attribute(run, subject, name);
    if (own.kind != KIND_MISSING) return own;
    const value *found =
        subject.kind == KIND_DICT ? jinja_find(run, subject.dict, jinja_text(name)) : NULL;
    return found ? *found : jinja_undefined(name);
}

static int64_t length_of(value v) {
    return v.kind == KIND_STRING ? v.string->characters : (int64_t)v.list->count;
}

static value characters_between(jinja_run *run, const string *text, int64_t from, int64_t to) {
    return jinja_text(
        jinja_cut(run, text, jinja_offset(run, text, from), jinja_offset(run, text, to)));
}

value jinja_item(jinja_run *run, value subject, value key) {
    jinja_need_defined(run, subject);
    if (subject.kind == KIND_DICT && jinja_is_hashable(key)) {
        const value *found = jinja_find(run, subject.dict, key);
        if (found) return *found;
    }
    if (key.kind == KIND_STRING) return jinja_attribute(run, subject, key.string);
    if (!jinja_is_whole(key) || !(subject.kind == KIND_STRING || jinja_is_indexed(subject)))
        return jinja_undefined(NULL);
    int64_t length = length_of(subject), index = key.integer + (key.integer < 0 ? length : 0);
    if (index < 0 || index >= length) return jinja_undefined(NULL);
    return subject.kind == KIND_STRING ? characters_between(run, subject.string, index, index + 1)
                                       : subject.list->items[index];
}

static int64_t slice_bound(jinja_run *run, value bound, int64_t length, int64_t step,
                           bool is_start) {
    int64_t lowest = step < 0 ? -1 : 0, highest = length + lowest;
    if (!jinja_given(bound)) return is_start == (step > 0) ? lowest : highest;
    int64_t index = jinja_need_integer(run, bound, "a slice's bound");
    return index < 0 ? MAX(index + length, lowest) : MIN(index, highest);
}

static value pick_characters(jinja_run *run, const string *text, int64_t first, int64_t count,
                             int64_t step) {
    size_t begin = jinja_begin(run), at = count > 0 ? jinja_offset(run, text, first) : 0;
    for (int64_t i = 0; i < count; i++) {
        for (int64_t moved = 0; i > 0 && moved != step; moved += step > 0 ? 1 : -1)
            (step > 0 ? jinja_next : jinja_previous)(run, text, &at);
        size_t end = at;
        jinja_next(run, text, &end);
        jinja_write_part(run, text, at, end);
    }
    return jinja_text(jinja_as_markup(run, jinja_end(run, begin), text->markup));
}

static list *pick_items(jinja_run *run, const list *items, int64_t first, int64_t count,
                        int64_t step) {
    list *picked = jinja_new_list(run, step == 1 ? 0 : count);
    if (step == 1) *picked = (list){items->items + first, count, count, items->home};
    for (int64_t i = 0; step != 1 && i < count; i++)
        jinja_append(run, picked, items->items[first + i * step]);
    return picked;
}

value jinja_slice(jinja_run *run, value subject, value start, value stop, value step) {
    jinja_need_defined(run, subject);
    if (subject.kind != KIND_STRING && !jinja_is_indexed(subject))
        jinja_fail(run, "%s cannot be sliced", jinja_type_name(subject));
    int64_t stride = jinja_given(step) ? jinja_need_integer(run, step, "a slice's step") : 1;
    if (stride == 0) jinja_fail(run, "a slice's step cannot be zero");
    int64_t first = slice_bound(run, start, length_of(subject), stride, true);
    int64_t span = slice_bound(run, stop, length_of(subject), stride, false) - first;
    int64_t count =
        span == 0 || (span > 0) != (stride > 0) ? 0 : (span - (span > 0 ? 1 : -1)) / stride + 1;
    if (subject.kind != KIND_STRING) {
        subject.list = pick_items(run, subject.list, first, count, stride);
        return subject;
    }
    return stride == 1 ? characters_between(run, subject.string, first, first + count)
                       : pick_characters(run, subject.string, first, count, stride);
}

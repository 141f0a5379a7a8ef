/* The filters that take a sequence or a mapping. Those that are lazy in Jinja are eager here, but
 * still return a generator: it is always true, has no length, and is empty once read. */
#include "base/numbers.h"
#include "text/jinja/evaluate.h"
#include "text/jinja/text.h"

enum { KEEP_PASSED = 1, BY_ATTRIBUTE = 2 };

/* The keys that an `attribute` argument stands for: "a.0" is ["a", 0]. */
static list *path_of(jinja_run *run, value attribute) {
    if (attribute.kind != KIND_STRING) {
        list *path = jinja_new_list(run, 1);
        if (jinja_given(attribute)) jinja_append(run, path, attribute);
        return path;
    }
    const string *dot = jinja_string(run, slice_of("."), false).string;
    list *path = jinja_split(run, attribute.string, dot, -1, SIDE_LEFT);
    for (size_t i = 0; i < path->count; i++) {
        int64_t index;
        const string *part = path->items[i].string;
        if (jinja_is_class(run, part, CLASS_DIGIT) && jinja_parse_integer(run, part, 10, &index))
            path->items[i] = jinja_integer(index);
    }
    return path;
}

/* The attribute of each item, with `fallback`, if given, for one that is undefined. */
static list *pluck(jinja_run *run, const list *items, value attribute, value fallback) {
    const list *path = path_of(run, attribute);
    list *plucked = jinja_new_list(run, items->count);
    for (size_t i = 0; i < items->count; i++) {
        value item = items->items[i];
        jinja_spend(run, 1 + 2 * path->count);
        for (size_t k = 0; k < path->count; k++) {
            item = jinja_item(run, item, path->items[k]);
            if (item.kind == KIND_UNDEFINED && jinja_given(fallback)) item = fallback;
        }
        jinja_append(run, plucked, item);
    }
    return plucked;
}

static list *keys_of(jinja_run *run, const list *items, value attribute, value case_sensitive) {
    list *keys = pluck(run, items, attribute, jinja_none());
    for (size_t i = 0; i < keys->count && !jinja_truth(case_sensitive); i++)
        if (keys->items[i].kind == KIND_STRING)
            keys->items[i].string = jinja_change_case(run, keys->items[i].string, CASE_LOWER);
    return keys;
}

/* A merge sort of positions. */
list *jinja_sorted(jinja_run *run, const list *items, const list *keys, bool reverse) {
    size_t count = items->count;
    uint32_t *order = jinja_allocate(run, 2 * count * sizeof *order), *merged = order + count;
    for (size_t i = 0; i < count; i++) order[i] = i;
    for (size_t width = 1; width < count; width *= 2) {
        jinja_spend(run, 2 * count);
        for (size_t start = 0; start < count; start += 2 * width) {
            size_t middle = MIN(start + width, count), end = MIN(middle + width, count);
            for (size_t out = start, a = start, b = middle; out < end; out++) {
                bool second =
                    a == middle ||
                    (b < end && jinja_compare(run, reverse ? OP_GREATER : OP_LESS,
                                              keys->items[order[b]], keys->items[order[a]]));
                merged[out] = order[second ? b++ : a++];
            }
        }
        memcpy(order, merged, count * sizeof *order);
    }
    list *sorted = jinja_new_list(run, count);
    for (size_t i = 0; i < count; i++) jinja_append(run, sorted, items->items[order[i]]);
    return sorted;
}

/* "a,b" sorts by a, then by b. */
static value sort(jinja_run *run, const call *c) {
    list items = jinja_iterate(run, c->self), attributes = {(value *)&c->items[2], 1};
    if (c->items[2].kind == KIND_STRING) {
        const string *comma = jinja_string(run, slice_of(","), false).string;
        attributes = *jinja_split(run, c->items[2].string, comma, -1, SIDE_LEFT);
    }
    list *rows = jinja_new_list(run, items.count);
    for (size_t i = 0; i < items.count; i++)
        jinja_append(run, rows, jinja_sequence(KIND_LIST, jinja_new_list(run, attributes.count)));
    for (size_t k = 0; k < attributes.count; k++) {
        const list *column = keys_of(run, &items, attributes.items[k], c->items[1]);
        for (size_t i = 0; i < items.count; i++)
            jinja_append(run, rows->items[i].list, column->items[i]);
    }
    return jinja_sequence(KIND_LIST, jinja_sorted(run, &items, rows, jinja_truth(c->items[0])));
}

static list *pairs_of(jinja_run *run, value mapping) {
    jinja_need_defined(run, mapping);
    if (mapping.kind != KIND_DICT)
        jinja_fail(run, "only a mapping has item pairs, not %s", jinja_type_name(mapping));
    return jinja_dict_view(run, mapping.dict, KIND_ITEMS);
}

static value pairs(jinja_run *run, const call *c) {
    bool undefined = c->self.kind == KIND_UNDEFINED;
    return jinja_sequence(KIND_GENERATOR,
                          undefined ? jinja_new_list(run, 0) : pairs_of(run, c->self));
}

static value sort_pairs(jinja_run *run, const call *c) {
    slice by = c->items[1].kind == KIND_MISSING ? slice_of("key")
                                                : jinja_bytes(jinja_to_string(run, c->items[1]));
    if (!slice_is(by, "key") && !slice_is(by, "value"))
        jinja_fail(run, "'dictsort' sorts by \"key\" or by \"value\"");
    const list *items = pairs_of(run, c->self);
    const list *keys = keys_of(run, items, jinja_integer(slice_is(by, "value")), c->items[0]);
    return jinja_sequence(KIND_LIST, jinja_sorted(run, items, keys, jinja_truth(c->items[2])));
}

static value unique(jinja_run *run, const call *c) {
    list items = jinja_iterate(run, c->self), *kept = jinja_new_list(run, 0);
    const list *keys = keys_of(run, &items, c->items[1], c->items[0]);
    dict *seen = jinja_new_dict(run);
    for (size_t i = 0; i < items.count; i++) {
        jinja_set(run, seen, keys->items[i], jinja_none());
        if (seen->count > kept->count) jinja_append(run, kept, items.items[i]);
    }
    return jinja_sequence(KIND_GENERATOR, kept);
}

static value extreme(jinja_run *run, const call *c) {
    list items = jinja_iterate(run, c->self);
    const list *keys = keys_of(run, &items, c->items[1], c->items[0]);
    size_t best = 0;
    for (size_t i = 1; i < items.count; i++)
        if (jinja_compare(run, c->variant, keys->items[i], keys->items[best])) best = i;
    return items.count > 0 ? items.items[best] : jinja_undefined(NULL);
}

static value sum(jinja_run *run, const call *c) {
    list items = jinja_iterate(run, c->self);
    const list *terms = pluck(run, &items, c->items[0], jinja_none());
    value total = jinja_or(c->items[1], jinja_integer(0));
    for (size_t i = 0; i < terms->count; i++)
        total = jinja_arithmetic(run, OP_ADD, total, terms->items[i]);
    return total;
}

static value join(jinja_run *run, const call *c) {
    list items = jinja_iterate(run, c->self);
    const list *parts = pluck(run, &items, c->items[1], jinja_none());
    size_t begin = jinja_begin(run);
    for (size_t i = 0; i < parts->count; i++) {
        if (i > 0 && c->items[0].kind != KIND_MISSING) jinja_print(run, c->items[0]);
        jinja_print(run, parts->items[i]);
    }
    return jinja_text(jinja_end(run, begin));
}

static value length(jinja_run *run, const call *c) {
    value v = c->self;
    if (v.kind == KIND_UNDEFINED) return jinja_integer(0);
    if (v.kind == KIND_STRING) return jinja_integer(v.string->characters);
    if (v.kind == KIND_DICT) return jinja_integer((int64_t)v.dict->count);
    if (!jinja_has_list(v) || v.kind == KIND_GENERATOR)
        jinja_fail(run, "%s has no length", jinja_type_name(v));
    return jinja_integer((int64_t)v.list->count);
}

static value to_list(jinja_run *run, const call *c) {
    list *items = jinja_new_list(run, 0);
    *items = jinja_iterate(run, c->self);
    return jinja_marked(jinja_sequence(KIND_LIST, items), c->self.plain);
}

static value first(jinja_run *run, const call *c) {
    if (c->self.kind == KIND_STRING)
        return jinja_item(run, jinja_text(jinja_as_markup(run, c->self.string, false)),
                          jinja_integer(0));
    list items = jinja_iterate(run, c->self);
    if (items.count == 0) return jinja_undefined(NULL);
    jinja_put_back(c->self, items.count - 1);
    return items.items[0];
}

static value last(jinja_run *run, const call *c) {
    if (c->self.kind == KIND_GENERATOR) jinja_fail(run, "a generator has no last item");
    return jinja_item(run, c->self.kind == KIND_STRING ? c->self : to_list(run, c),
                      jinja_integer(-1));
}

static value reverse(jinja_run *run, const call *c) {
    value forward = c->self.kind == KIND_STRING ? c->self : to_list(run, c);
    value backward = jinja_slice(run, forward, jinja_none(), jinja_none(), jinja_integer(-1));
    if (c->self.kind != KIND_STRING && c->self.kind != KIND_GENERATOR)
        backward.kind = KIND_GENERATOR;
    return backward;
}

static value batch(jinja_run *run, const call *c) {
    list items = jinja_iterate(run, c->self), *rows = jinja_new_list(run, 0), *row = NULL;
    int64_t size = jinja_need_integer(run, c->items[0], "a batch's size");
    if (size < 1) jinja_fail(run, "a batch's size must be positive");
    for (size_t i = 0; i < items.count; i++) {
        if (!row || row->count == (size_t)size)
            jinja_append(run, rows, jinja_sequence(KIND_LIST, row = jinja_new_list(run, 0)));
        jinja_append(run, row, items.items[i]);
    }
    while (row && jinja_given(c->items[1]) && row->count < (size_t)size)
        jinja_append(run, row, c->items[1]);
    return jinja_sequence(KIND_GENERATOR, rows);
}

/* Unlike the other filters, map and select take any false value as empty. */
static list items_if_true(jinja_run *run, value v) {
    return jinja_truth(v) ? jinja_iterate(run, v) : *jinja_new_list(run, 0);
}

static value map_attribute(jinja_run *run, const call *c) {
    list items = items_if_true(run, c->self);
    return jinja_sequence(KIND_GENERATOR, pluck(run, &items, c->items[0], c->items[1]));
}

static value map(jinja_run *run, const call *c) {
    static const builtin by_attribute = {"map", map_attribute, "attribute default", 1};
    if (c->count == 0) return jinja_apply(run, &by_attribute, c);
    const builtin *filter = jinja_need_filter(run, jinja_need_string(run, c->items[0], "a filter"));
    list items = items_if_true(run, c->self), *mapped = jinja_new_list(run, items.count);
    for (size_t i = 0; i < items.count; i++) {
        call each = {items.items[i], c->items + 1, c->count - 1, c->keywords};
        jinja_append(run, mapped, jinja_apply(run, filter, &each));
    }
    return jinja_sequence(KIND_GENERATOR, mapped);
}

static value select_items(jinja_run *run, const call *c) {
    size_t named = c->variant & BY_ATTRIBUTE ? 1 : 0; /* where the test's name is */
    list items = items_if_true(run, c->self), *kept = jinja_new_list(run, 0);
    const list *tested = pluck(run, &items, named ? c->items[0] : jinja_none(), jinja_none());
    const builtin *test = NULL;
    if (c->count > named)
        test = jinja_need_test(run, jinja_need_string(run, c->items[named], "a test"));
    for (size_t i = 0; i < items.count; i++) {
        value verdict = tested->items[i];
        if (test)
            verdict = jinja_apply(
                run, test,
                &(call){verdict, c->items + named + 1, c->count - named - 1, c->keywords});
        if (jinja_truth(verdict) == (c->variant & KEEP_PASSED))
            jinja_append(run, kept, items.items[i]);
    }
    return jinja_sequence(KIND_GENERATOR, kept);
}

const builtin jinja_sequence_filters[] = {
    {"batch", batch, "linecount fill_with", 1},
    {"count", length},
    {"dictsort", sort_pairs, "case_sensitive by reverse"},
    {"first", first},
    {"items", pairs},
    {"join", join, "d attribute"},
    {"last", last},
    {"length", length},
    {"list", to_list},
    {"map", map, "*"},
    {"max", extreme, "case_sensitive attribute", 0, OP_GREATER},
    {"min", extreme, "case_sensitive attribute", 0, OP_LESS},
    {"reject", select_items, "*"},
    {"rejectattr", select_items, "*", 1, BY_ATTRIBUTE},
    {"reverse", reverse},
    {"select", select_items, "*", 0, KEEP_PASSED},
    {"selectattr", select_items, "*", 1, KEEP_PASSED | BY_ATTRIBUTE},
    {"sort", sort, "reverse case_sensitive attribute"},
    {"sum", sum, "attribute start"},
    {"unique", unique, "case_sensitive attribute"},
    {"groupby"},
    {"random"},
    {"slice"},
    {NULL},
};

/* Equality, order and membership. */
#include "base/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/text.h"

static bool equal_lists(jinja_run *run, const list *left, const list *right) {
    if (left->count != right->count) return false;
    for (size_t i = 0; i < left->count; i++) {
        jinja_spend(run, 1);
        if (!jinja_equal(run, left->items[i], right->items[i])) return false;
    }
    return true;
}

static bool equal_dicts(jinja_run *run, const dict *left, const dict *right) {
    if (left->count != right->count) return false;
    for (size_t i = 0; i < left->count; i++) {
        jinja_spend(run, 2);
        const value *other = jinja_find(run, right, left->entries[i].key);
        if (!other || !jinja_equal(run, left->entries[i].item, *other)) return false;
    }
    return true;
}

static bool equal_containers(jinja_run *run, value left, value right) {
    jinja_enter(run);
    bool equal = left.kind == KIND_DICT ? equal_dicts(run, left.dict, right.dict)
                                        : equal_lists(run, left.list, right.list);
    jinja_leave(run);
    return equal;
}

bool jinja_equal(jinja_run *run, value left, value right) {
    if (jinja_is_whole(left) && jinja_is_whole(right)) return left.integer == right.integer;
    if (jinja_is_number(left) && jinja_is_number(right))
        return jinja_as_real(left) == jinja_as_real(right);
    if (left.kind != right.kind) return false;
    switch (left.kind) {
    case KIND_NONE:
    case KIND_UNDEFINED: return true;
    case KIND_STRING:
    case KIND_HUGE:
        if (left.string->length != right.string->length) return false;
        jinja_spend_bytes(run, left.string->length);
        return slice_equal(jinja_bytes(left.string), jinja_bytes(right.string));
    case KIND_KEYS:
    case KIND_ITEMS: jinja_unsupported(run, "comparing %s", jinja_type_name(left));
    default:
        if (left.list == right.list) return true; /* the same object, of whatever kind */
        return (left.kind == KIND_DICT || jinja_is_indexed(left)) &&
               equal_containers(run, left, right);
    }
}

static bool in_order(operation op, double left, double right) {
    if (op == OP_LESS) return left < right;
    if (op == OP_AT_MOST) return left <= right;
    return op == OP_GREATER ? left > right : left >= right;
}

/* UTF-8 sorts by code point. */
static bool strings_in_order(jinja_run *run, operation op, slice left, slice right) {
    size_t common = MIN(left.length, right.length);
    jinja_spend_bytes(run, common);
    int difference = memcmp(left.data, right.data, common);
    return difference ? in_order(op, difference, 0) : in_order(op, left.length, right.length);
}

static bool lists_in_order(jinja_run *run, operation op, const list *left, const list *right) {
    for (size_t i = 0; i < MIN(left->count, right->count); i++) {
        jinja_spend(run, 1);
        if (jinja_equal(run, left->items[i], right->items[i])) continue;
        jinja_enter(run);
        bool ordered = jinja_compare(run, op, left->items[i], right->items[i]);
        jinja_leave(run);
        return ordered;
    }
    return in_order(op, left->count, right->count);
}

static bool contains(jinja_run *run, value container, value item) {
    if (container.kind == KIND_DICT) return jinja_find(run, container.dict, item) != NULL;
    if (container.kind == KIND_STRING) {
        const string *needle = jinja_need_string(run, item, "what is looked for in a string");
        return jinja_search(run, container.string, jinja_bytes(needle), 0) != NOT_FOUND;
    }
    list items = jinja_iterate(run, container);
    for (size_t i = 0; i < items.count; i++) {
        jinja_spend(run, 1);
        if (!jinja_equal(run, items.items[i], item)) continue;
        jinja_put_back(container, items.count - i - 1);
        return true;
    }
    return false;
}

bool jinja_compare(jinja_run *run, operation op, value left, value right) {
    if (op == OP_EQUAL || op == OP_UNEQUAL)
        return jinja_equal(run, left, right) == (op == OP_EQUAL);
    if (op == OP_IN || op == OP_NOT_IN) return contains(run, right, left) == (op == OP_IN);
    if (jinja_is_whole(left) && jinja_is_whole(right))
        return in_order(op, left.integer > right.integer, left.integer < right.integer);
    if (jinja_is_number(left) && jinja_is_number(right))
        return in_order(op, jinja_as_real(left), jinja_as_real(right));
    if (left.kind == right.kind && left.kind == KIND_STRING)
        return strings_in_order(run, op, jinja_bytes(left.string), jinja_bytes(right.string));
    if (left.kind == right.kind && (left.kind == KIND_LIST || left.kind == KIND_TUPLE))
        return lists_in_order(run, op, left.list, right.list);
    jinja_need_defined(run, left);
    jinja_need_defined(run, right);
    jinja_fail(run, "cannot compare %s and %s with '%s'", jinja_type_name(left),
               jinja_type_name(right), jinja_operator_text(op));
}

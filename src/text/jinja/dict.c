/* Dictionaries: entries in insertion order, with a hash table once there are more than a few. */
#include "text/jinja/operators.h"
#include "text/jinja/text.h"

enum { FIRST_CAPACITY = 4, MOST_UNINDEXED = 8 };

dict *jinja_new_dict(jinja_run *run) {
    dict *entries = jinja_allocate(run, sizeof *entries + FIRST_CAPACITY * sizeof(dict_entry));
    *entries = (dict){.entries = (dict_entry *)(entries + 1), .capacity = FIRST_CAPACITY};
    return entries;
}

bool jinja_is_hashable(value key) {
    return key.kind != KIND_LIST && key.kind != KIND_DICT && key.kind != KIND_KEYS &&
           key.kind != KIND_ITEMS;
}

/* FNV-1a. Each collision counts as a step, so keys that are crafted to collide reach the step
 * limit. */
static uint64_t hash_bytes(jinja_run *run, const void *data, size_t length) {
    jinja_spend(run, length / 4);
    uint64_t hash = 0xCBF29CE484222325;
    for (size_t i = 0; i < length; i++) hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001B3;
    return hash ^ hash >> 32;
}

static uint64_t hash_of(jinja_run *run, value key) {
    if (key.kind == KIND_STRING) return hash_bytes(run, key.string->data, key.string->length);
    if (jinja_is_number(key)) {
        double number = jinja_as_real(key) + 0.0; /* 1 is 1.0, and -0.0 is 0.0 */
        uint8_t bytes[sizeof number];
        return hash_bytes(run, memcpy(bytes, &number, sizeof number), sizeof number);
    }
    uint64_t hash = key.kind;
    jinja_enter(run);
    for (size_t i = 0; key.kind == KIND_TUPLE && i < key.list->count; i++)
        hash = hash * 31 + hash_of(run, key.list->items[i]);
    jinja_leave(run);
    return hash;
}

/* The cell that holds the key's entry, or the empty one where it would go. */
static uint32_t *cell_for(jinja_run *run, const dict *entries, value key) {
    size_t mask = 2 * entries->capacity - 1, at = hash_of(run, key) & mask;
    for (; entries->index[at]; at = (at + 1) & mask) {
        jinja_spend(run, 1);
        if (jinja_equal(run, entries->entries[entries->index[at] - 1].key, key)) break;
    }
    return &entries->index[at];
}

/* The number of the key's entry, from 1; 0 if there is none. */
static size_t number_of(jinja_run *run, const dict *entries, value key) {
    if (!jinja_is_hashable(key)) jinja_fail(run, "%s cannot be a key", jinja_type_name(key));
    if (entries->index) return *cell_for(run, entries, key);
    for (size_t i = 0; i < entries->count; i++)
        if (jinja_equal(run, entries->entries[i].key, key)) return i + 1;
    return 0;
}

value *jinja_find(jinja_run *run, const dict *entries, value key) {
    size_t number = entries ? number_of(run, entries, key) : 0;
    return number ? &entries->entries[number - 1].item : NULL;
}

static void grow(jinja_run *run, dict *entries) {
    entries->capacity *= 2;
    dict_entry *larger = jinja_allocate(run, entries->capacity * sizeof *larger);
    entries->entries = memcpy(larger, entries->entries, entries->count * sizeof *larger);
    if (entries->capacity <= MOST_UNINDEXED) return;
    size_t bytes = 2 * entries->capacity * sizeof *entries->index;
    entries->index = memset(jinja_allocate(run, bytes), 0, bytes);
    for (size_t i = 0; i < entries->count; i++) *cell_for(run, entries, larger[i].key) = i + 1;
}

void jinja_set(jinja_run *run, dict *entries, value key, value item) {
    size_t number = number_of(run, entries, key);
    if (number) {
        entries->entries[number - 1].item = item;
        return;
    }
    if (entries->count == entries->capacity) grow(run, entries);
    if (entries->index) *cell_for(run, entries, key) = entries->count + 1;
    entries->entries[entries->count++] = (dict_entry){key, item};
}

void jinja_set_named(jinja_run *run, dict *entries, const char *name, value item) {
    jinja_set(run, entries, jinja_string(run, slice_of(name), false), item);
}

list *jinja_dict_view(jinja_run *run, const dict *entries, value_kind kind) {
    list *view = jinja_new_list(run, entries->count);
    for (size_t i = 0; i < entries->count; i++) {
        dict_entry entry = entries->entries[i];
        value shown = kind == KIND_KEYS ? entry.key : entry.item;
        jinja_append(run, view, kind == KIND_ITEMS ? jinja_pair(run, entry.key, shown) : shown);
    }
    return view;
}

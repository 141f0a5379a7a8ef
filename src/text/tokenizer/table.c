#include "text/tokenizer/table.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/printable.h"

#include <inttypes.h>
#include <sys/random.h>

static const token_entry *entry_of(const token_table *table, int64_t id) {
    static const token_entry none;
    return id >= 0 && (uint64_t)id < table->count ? &table->entries[id] : &none;
}

static slice stored(const token_table *table, uint32_t offset, size_t length) {
    return (slice){length ? table->bytes.data + offset : "", length};
}

slice table_name(const token_table *table, int64_t id) {
    const token_entry *entry = entry_of(table, id);
    return stored(table, entry->name, entry->name_length);
}

slice table_piece(const token_table *table, int64_t id) {
    const token_entry *entry = entry_of(table, id);
    return stored(table, entry->piece, entry->piece_length);
}

bool table_has_flag(const token_table *table, int64_t id, unsigned flag) {
    return entry_of(table, id)->flags & flag;
}

static bool store(token_table *table, int64_t id, slice text, bough_error *error) {
    if (text.length > MAX_TOKEN_BYTES)
        return FAIL(error, BOUGH_INVALID, "token %" PRId64 " is longer than %d bytes", id,
                    MAX_TOKEN_BYTES);
    if (table->bytes.length + text.length > MAX_TABLE_BYTES)
        return FAIL(error, BOUGH_INVALID, "the tokens take more than %d bytes", MAX_TABLE_BYTES);
    buffer_add(&table->bytes, text.data, text.length);
    return buffer_check(&table->bytes, error);
}

bool table_add(token_table *table, int64_t id, slice name, bough_error *error) {
    if (id < 0 || id >= MAX_TOKENS)
        return FAIL(error, BOUGH_INVALID, "the id of token \"%s\" is not between 0 and %d",
                    printable(name).text, MAX_TOKENS - 1);
    slice other = table_name(table, id);
    if (other.length)
        return FAIL(error, BOUGH_INVALID, "tokens \"%s\" and \"%s\" share the id %" PRId64,
                    printable(other).text, printable(name).text, id);
    if (!GROW(table->entries, table->capacity, (size_t)id + 1, error)) return false;
    while (table->count <= (size_t)id) table->entries[table->count++] = (token_entry){0};
    uint32_t offset = (uint32_t)table->bytes.length;
    if (!store(table, id, name, error)) return false;
    table->entries[id] = (token_entry){.name = offset, .name_length = (uint16_t)name.length};
    return true;
}

bool table_set_piece(token_table *table, bough_token id, slice piece, bough_error *error) {
    token_entry *entry = &table->entries[id];
    bool is_name = slice_equal(piece, table_name(table, id));
    uint32_t offset = is_name ? entry->name : (uint32_t)table->bytes.length;
    if (!is_name && !store(table, id, piece, error)) return false;
    entry->piece = offset;
    entry->piece_length = (uint16_t)piece.length;
    return true;
}

/* The slot that holds the name, or the empty one where it would go. */
static uint32_t *slot_for(const token_table *table, slice name) {
    uint64_t hash = table_mix(table->seed ^ name.length), word = 0;
    for (size_t i = 0; i < name.length; i++) {
        word = word << 8 | (uint8_t)name.data[i];
        if (i % 8 == 7 || i + 1 == name.length) hash = table_mix(hash ^ word) + table->seed;
    }
    size_t at = table_slot(hash, table->slot_count);
    while (table->slots[at] && !slice_equal(table_name(table, table->slots[at] - 1), name))
        if (++at == table->slot_count) at = 0;
    return &table->slots[at];
}

bool table_index(token_table *table, bough_error *error) {
    if (table->bytes.length == 0) return FAIL(error, BOUGH_INVALID, "the vocabulary is empty");
    if (getentropy(&table->seed, sizeof table->seed) != 0)
        return FAIL_SYSTEM(error, "cannot get random bytes");
    table->slot_count = 2 * table->count + 1;
    table->slots = NEW_ARRAY(uint32_t, table->slot_count, error);
    if (!table->slots) return false;
    for (uint32_t id = 0; id < table->count; id++) {
        slice name = table_name(table, id);
        if (name.length) *slot_for(table, name) = id + 1;
        table->longest_name = MAX(table->longest_name, name.length);
    }
    return true;
}

bough_token table_find(const token_table *table, slice name) {
    return (bough_token)*slot_for(table, name) - 1;
}

void table_free(token_table *table) {
    free(table->entries);
    free(table->slots);
    buffer_free(&table->bytes);
}

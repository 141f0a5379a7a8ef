#include "base/memory.h"
#include "base/numbers.h"
#include "base/printable.h"
#include "checkpoint/formats/gguf_reader.h"
#include "quant/half.h"

#include <inttypes.h>

enum { MAX_HEADER_BYTES = 128 << 20, MAX_KEYS = 65536, MAX_KEY_BYTES = 1024, READ_AHEAD = 1 << 18 };

typedef enum { UNSIGNED, SIGNED, REAL, STRING, ARRAY } value_kind;

/* Indexed by GGUF's code for a value's type. A string takes at least the 8 bytes of its length. */
static const struct {
    value_kind kind;
    size_t size;
} VALUE_TYPES[] = {{UNSIGNED, 1}, {SIGNED, 1}, {UNSIGNED, 2}, {SIGNED, 2}, {UNSIGNED, 4},
                   {SIGNED, 4},   {REAL, 4},   {UNSIGNED, 1}, {STRING, 8}, {ARRAY, 0},
                   {UNSIGNED, 8}, {SIGNED, 8}, {REAL, 8}};

/* Indexed by GGML's code for a tensor's type. Bough reads the types that TYPE_INFO names. */
static const char *const TENSOR_TYPES[] = {
    [0] = "F32",     [1] = "F16",      [2] = "Q4_0",   [3] = "Q4_1",    [6] = "Q5_0",
    [7] = "Q5_1",    [8] = "Q8_0",     [9] = "Q8_1",   [10] = "Q2_K",   [11] = "Q3_K",
    [12] = "Q4_K",   [13] = "Q5_K",    [14] = "Q6_K",  [15] = "Q8_K",   [16] = "IQ2_XXS",
    [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S", [20] = "IQ4_NL", [21] = "IQ3_S",
    [22] = "IQ2_S",  [23] = "IQ4_XS",  [24] = "I8",    [25] = "I16",    [26] = "I32",
    [27] = "I64",    [28] = "F64",     [29] = "IQ1_M", [30] = "BF16",   [34] = "TQ1_0",
    [35] = "TQ2_0",  [39] = "MXFP4",   [40] = "NVFP4", [41] = "Q1_0",   [42] = "Q2_0"};

struct gguf_value {
    char *key;
    const gguf *owner;
    value_kind kind;
    size_t size, count;
    size_t start;      /* of the items in the header */
    uint32_t *strings; /* the offset of each string's length field */
};

struct gguf {
    const file *in;
    uint8_t *header; /* the file's first `loaded` bytes; it moves as it grows */
    size_t loaded, capacity, at;
    gguf_value *values; /* sorted by key */
    size_t value_count, tensor_count;
};

/* ---- Stepping through the header ---- */

/* Whether `count` items of `size` bytes can follow. */
static bool check_room(const gguf *from, uint64_t count, size_t size, bough_error *error) {
    if (count > (from->in->size - from->at) / size)
        return FAIL(error, BOUGH_INVALID,
                    "cut off or corrupt: the field at byte %zu runs past the end of the file",
                    from->at);
    if (count > (MAX_HEADER_BYTES - from->at) / size)
        return FAIL(error, BOUGH_INVALID, "the header is larger than the limit of %d MiB",
                    MAX_HEADER_BYTES >> 20);
    return true;
}

/* Loads the next items and steps past them. */
static bool advance(gguf *from, uint64_t count, size_t size, bough_error *error) {
    if (!check_room(from, count, size, error)) return false;
    from->at += count * size;
    if (from->at <= from->loaded) return true;
    size_t start = from->loaded;
    from->loaded = MIN(from->at + READ_AHEAD, from->in->size);
    return GROW(from->header, from->capacity, from->loaded, error) &&
           file_read_at(from->in, start, from->header + start, from->loaded - start, error);
}

static bool take_number(gguf *from, size_t size, uint64_t *out, bough_error *error) {
    if (!advance(from, 1, size, error)) return false;
    *out = store_number(from->header + from->at - size, size);
    return true;
}

static bool skip_string(gguf *from, bough_error *error) {
    uint64_t length;
    return take_number(from, 8, &length, error) && advance(from, length, 1, error);
}

static slice string_at(const gguf *from, size_t start) {
    return (slice){(const char *)from->header + start + 8, store_number(from->header + start, 8)};
}

/* ---- Metadata ---- */

static bool take_value_type(gguf *from, gguf_value *value, bough_error *error) {
    uint64_t code;
    if (!take_number(from, 4, &code, error)) return false;
    if (code >= COUNT_OF(VALUE_TYPES))
        return FAIL(error, BOUGH_INVALID, "unknown value type %" PRIu64, code);
    value->kind = VALUE_TYPES[code].kind;
    value->size = VALUE_TYPES[code].size;
    return true;
}

static bool take_value(gguf *from, gguf_value *value, bough_error *error) {
    uint64_t count = 1;
    if (!take_value_type(from, value, error)) return false;
    if (value->kind == ARRAY &&
        !(take_value_type(from, value, error) && take_number(from, 8, &count, error)))
        return false;
    if (value->kind == ARRAY)
        return FAIL(error, BOUGH_UNSUPPORTED, "arrays of arrays are not supported");
    value->count = count;
    value->start = from->at;
    if (value->kind != STRING) return advance(from, count, value->size, error);
    if (!check_room(from, count, value->size, error)) return false;
    value->strings = NEW_ARRAY(uint32_t, count, error);
    if (!value->strings) return false;
    for (size_t i = 0; i < count; i++) {
        value->strings[i] = (uint32_t)from->at;
        if (!skip_string(from, error)) return false;
    }
    return true;
}

static bool take_pair(gguf *from, gguf_value *value, bough_error *error) {
    size_t start = from->at;
    if (!skip_string(from, error)) return false;
    slice key = string_at(from, start);
    if (key.length == 0 || key.length > MAX_KEY_BYTES || memchr(key.data, 0, key.length))
        return FAIL(error, BOUGH_INVALID, "the key at byte %zu is not a name of 1 to %d bytes",
                    start, MAX_KEY_BYTES);
    value->owner = from;
    value->key = memory_text(key.data, key.length, error);
    return value->key && (take_value(from, value, error) ||
                          FAIL_IN(error, "%s", printable(slice_of(value->key)).text));
}

static int by_key(const void *left, const void *right) {
    return strcmp(((const gguf_value *)left)->key, ((const gguf_value *)right)->key);
}

static bool take_metadata(gguf *from, bough_error *error) {
    uint64_t version, tensors, keys;
    if (!advance(from, 1, 4, error) || !take_number(from, 4, &version, error)) return false;
    if (version == 2 << 24 || version == 3 << 24)
        return FAIL(error, BOUGH_UNSUPPORTED, "big-endian GGUF files are not supported");
    if (version != 2 && version != 3)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "GGUF version %" PRIu64 " is not supported (known: 2, 3)", version);
    if (!take_number(from, 8, &tensors, error) || !take_number(from, 8, &keys, error)) return false;
    if (tensors > MAX_TENSORS)
        return FAIL(error, BOUGH_INVALID, "%" PRIu64 " tensors; the limit is %d", tensors,
                    MAX_TENSORS);
    if (keys > MAX_KEYS)
        return FAIL(error, BOUGH_INVALID, "%" PRIu64 " keys; the limit is %d", keys, MAX_KEYS);
    from->tensor_count = tensors;
    from->values = NEW_ARRAY(gguf_value, keys, error);
    if (!from->values) return false;
    while (from->value_count < keys)
        if (!take_pair(from, &from->values[from->value_count++], error)) return false;
    qsort(from->values, keys, sizeof *from->values, by_key);
    for (size_t i = 1; i < keys; i++)
        if (by_key(&from->values[i - 1], &from->values[i]) == 0)
            return FAIL(error, BOUGH_INVALID, "the key %s is stored twice",
                        printable(slice_of(from->values[i].key)).text);
    return true;
}

static bool check_magic(const file *in, bough_error *error) {
    uint8_t start[8];
    if (!tensor_index_read_start(in, start, error)) return false;
    if (memcmp(start, "GGUF", 4) == 0) return true;
    bool is_part = slice_ends_with(slice_of(in->path), ".safetensors");
    return FAIL(error, BOUGH_INVALID, "%s is not a GGUF file%s", in->path,
                is_part ? "; for safetensors, name the folder that holds it" : "");
}

gguf *gguf_open(const file *in, bough_error *error) {
    gguf *metadata = check_magic(in, error) ? NEW(gguf, error) : NULL;
    if (!metadata) return NULL;
    metadata->in = in;
    if (take_metadata(metadata, error)) return metadata;
    error_prefix(error, "%s", in->path);
    gguf_close(metadata);
    return NULL;
}

void gguf_close(gguf *metadata) {
    if (!metadata) return;
    for (size_t i = 0; i < metadata->value_count; i++) {
        free(metadata->values[i].key);
        free(metadata->values[i].strings);
    }
    free(metadata->values);
    free(metadata->header);
    free(metadata);
}

/* ---- The list of tensors ---- */

static bool find_type(uint64_t code, tensor_index_entry *entry, bough_error *error) {
    const char *name = code < COUNT_OF(TENSOR_TYPES) ? TENSOR_TYPES[code] : NULL;
    if (!name)
        return FAIL(error, BOUGH_UNSUPPORTED, "tensor %s has the unknown type %" PRIu64,
                    printable(entry->name).text, code);
    if (store_take_token_map(entry, slice_of(name))) return true;
    for (entry->type = 0; entry->type < TYPE_COUNT; entry->type++)
        if (strcmp(name, TYPE_INFO[entry->type].name) == 0) return true;
    return FAIL(error, BOUGH_UNSUPPORTED, "tensor %s has type %s, which is not supported",
                printable(entry->name).text, name);
}

/* The offset stays relative to the data, whose start is known only after the last tensor. */
static bool take_tensor(gguf *from, uint64_t alignment, tensor_index *stored, bough_error *error) {
    size_t start = from->at;
    uint64_t rank, code;
    tensor_index_entry entry = {0};
    bool ok = skip_string(from, error) && take_number(from, 4, &rank, error);
    for (size_t i = 0; ok && i < MIN(rank, MAX_RANK); i++)
        ok = take_number(from, 8, &entry.sides[i], error);
    if (!ok || (rank > MAX_RANK && !advance(from, rank - MAX_RANK, 8, error)) ||
        !take_number(from, 4, &code, error) || !take_number(from, 8, &entry.offset, error))
        return false;
    entry.name = string_at(from, start);
    entry.rank = rank;
    if (entry.offset % alignment)
        return FAIL(error, BOUGH_INVALID, "tensor %s is not aligned to %" PRIu64 " bytes",
                    printable(entry.name).text, alignment);
    return find_type(code, &entry, error) && tensor_index_add(stored, from->in, &entry, error);
}

static bool take_tensors(gguf *from, tensor_index *stored, bough_error *error) {
    const gguf_value *stated = gguf_find(from, "general.alignment");
    uint64_t alignment = stated ? (uint64_t)gguf_integer(stated, 0, 0) : 32;
    if (alignment == 0 || alignment > UINT32_MAX || alignment & (alignment - 1))
        return FAIL(error, BOUGH_INVALID, "general.alignment is not a 32-bit power of two");
    size_t first = stored->count;
    for (size_t i = 0; i < from->tensor_count; i++)
        if (!take_tensor(from, alignment, stored, error)) return false;
    for (size_t i = first; i < stored->count; i++)
        stored->tensors[i].offset += ROUND_UP(from->at, alignment);
    return true;
}

bool gguf_list_tensors(gguf *metadata, tensor_index *stored, bough_error *error) {
    return take_tensors(metadata, stored, error) || FAIL_IN(error, "%s", metadata->in->path);
}

/* ---- Accessors ---- */

const gguf_value *gguf_find(const gguf *metadata, const char *key) {
    const gguf_value wanted = {.key = (char *)key};
    if (!metadata) return NULL;
    return bsearch(&wanted, metadata->values, metadata->value_count, sizeof wanted, by_key);
}

size_t gguf_count(const gguf_value *value) { return value ? value->count : 0; }

static uint64_t item_bits(const gguf_value *value, size_t index) {
    return store_number(value->owner->header + value->start + index * value->size, value->size);
}

int64_t gguf_integer(const gguf_value *value, size_t index, int64_t fallback) {
    if (index >= gguf_count(value) || value->kind > SIGNED) return fallback;
    uint64_t bits = item_bits(value, index), sign = (uint64_t)1 << (8 * value->size - 1);
    if (value->kind == SIGNED) return (int64_t)((bits ^ sign) - sign);
    return bits <= INT64_MAX ? (int64_t)bits : fallback;
}

double gguf_number(const gguf_value *value, size_t index, double fallback) {
    if (index >= gguf_count(value) || value->kind == STRING) return fallback;
    if (value->kind == SIGNED) return (double)gguf_integer(value, index, 0);
    uint64_t bits = item_bits(value, index);
    if (value->kind == UNSIGNED) return (double)bits;
    if (value->size == 4) return float_from_bits((uint32_t)bits);
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

slice gguf_string(const gguf_value *value, size_t index) {
    if (index >= gguf_count(value) || value->kind != STRING) return (slice){NULL, 0};
    return string_at(value->owner, value->strings[index]);
}

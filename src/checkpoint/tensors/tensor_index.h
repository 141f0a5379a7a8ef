/* An index of where tensors are stored in a model's files. Each format's reader fills one; nothing
 * here depends on the format. */
#pragma once

#include "base/file.h"
#include "checkpoint/checkpoint.h"

enum { MAX_TENSORS = 65536, MAX_TENSOR_NAME = 255, MAX_TENSOR_SIDE = 1 << 28, MAX_FILES = 1024 };
enum { MAX_RANK = 6 };

typedef struct stored_tensor {
    char *name; /* as the file spells it */
    const file *in;
    uint64_t offset;
    weight_type type;
    size_t rank;
    int64_t rows, columns; /* `rows` is the product of all axes but the innermost */
    int64_t outermost;     /* the length of the outermost axis, if the rank is above 1 */
    /* The file stores it as U32, which means MLX's packed codes. It counts as F32 until mlx_unpack
     * sets its scales, biases, type and columns. */
    bool is_words;
    const struct stored_tensor *scales, *biases;
} stored_tensor;

/* A drafter's map from the rows of its head to tokens. It is the one tensor that may have type I64,
 * and then counts as F32 of twice the length. */
#define TOKEN_MAP "d2t"

/* Start from {0}. */
typedef struct {
    file *files; /* never moves: tensors point into it */
    size_t file_count;
    stored_tensor *tensors;
    size_t count, capacity;
    const file_opener *opener; /* NULL: the files are on the disk */
} tensor_index;

/* A tensor as a header describes it, unchecked. */
typedef struct {
    slice name;
    weight_type type;
    size_t rank;
    uint64_t sides[MAX_RANK]; /* from the innermost out, as far as they fit */
    uint64_t offset;
    bool is_words;
} tensor_index_entry;

/* Whether a tensor with a type of this name is TOKEN_MAP; if so, fills in its type and length. */
bool store_take_token_map(tensor_index_entry *entry, slice type_name);

const file *tensor_index_open_file(tensor_index *stored, const char *path, bough_error *error);
/* Checks the entry and adds it, with no regard yet to the file's size. Errors name the tensor. */
bool tensor_index_add(tensor_index *stored, const file *in, const tensor_index_entry *entry,
                      bough_error *error);
/* Call it after the last tensor_index_add. It checks that every tensor lies inside its file,
 * overlaps no other and has a unique name, and sorts the tensors by name. */
bool tensor_index_finish(tensor_index *stored, bough_error *error);
const stored_tensor *tensor_index_find(const tensor_index *stored, const char *name);
/* Reads whole blocks of the tensor's type; `first` counts values from its start. Thread-safe. */
bool tensor_index_read(const stored_tensor *source, size_t first, size_t count, void *out,
                       bough_error *error);
void tensor_index_free(tensor_index *stored);

static inline uint64_t store_bytes(const stored_tensor *source) {
    return (uint64_t)source->rows * type_bytes(source->type, (size_t)source->columns);
}

/* A little-endian number of up to 8 bytes. */
static inline uint64_t store_number(const uint8_t *bytes, size_t size) {
    uint64_t number = 0;
    while (size--) number = number << 8 | bytes[size];
    return number;
}

/* Reads a file's first bytes, with a clear error for an empty file or a Git LFS pointer. */
bool tensor_index_read_start(const file *in, uint8_t out[8], bough_error *error);

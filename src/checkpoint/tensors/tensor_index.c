#include "checkpoint/tensors/tensor_index.h"

#include "base/machine.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/printable.h"
#include "quant/mlx_blocks.h"

#include <inttypes.h>

static bool open_with(const file_opener *opener, file *out, const char *path, bough_error *error) {
    return opener ? opener->open(opener->context, out, path, error) : file_open(out, path, error);
}

const file *tensor_index_open_file(tensor_index *stored, const char *path, bough_error *error) {
    if (!stored->files) stored->files = NEW_ARRAY(file, MAX_FILES, error);
    bool ok = stored->files &&
              (stored->file_count < MAX_FILES ||
               FAIL(error, BOUGH_UNSUPPORTED, "%s: a model may have %d files", path, MAX_FILES)) &&
              open_with(stored->opener, &stored->files[stored->file_count], path, error);
    return ok ? &stored->files[stored->file_count++] : NULL;
}

bool tensor_index_read_start(const file *in, uint8_t out[8], bough_error *error) {
    if (in->size == 0) return FAIL(error, BOUGH_INVALID, "%s is empty", in->path);
    if (!file_read_at(in, 0, out, 8, error)) return false;
    if (memcmp(out, "version ", 8) != 0) return true;
    return FAIL(error, BOUGH_INVALID, "%s is a Git LFS pointer, not the weights: run git lfs pull",
                in->path);
}

static bool read_shape(const tensor_index_entry *entry, stored_tensor *out, bough_error *error) {
    if (entry->rank > MAX_RANK)
        return FAIL(error, BOUGH_UNSUPPORTED, "it has %zu dimensions; Bough reads up to %d",
                    entry->rank, MAX_RANK);
    out->rows = out->columns = out->outermost = 1;
    for (size_t i = 0; i < entry->rank; i++) {
        if (entry->sides[i] - 1 >= MAX_TENSOR_SIDE)
            return FAIL(error, BOUGH_INVALID,
                        "it has a side of %" PRIu64 "; a side must be from 1 to %d",
                        entry->sides[i], MAX_TENSOR_SIDE);
        *(i ? &out->outermost : &out->columns) = (int64_t)entry->sides[i];
        out->rows *= out->outermost;
        if (out->rows > MAX_TENSOR_SIDE)
            return FAIL(error, BOUGH_INVALID, "it has more than %d rows", MAX_TENSOR_SIDE);
    }
    const type_info *info = &TYPE_INFO[entry->type];
    return out->columns % info->block_values == 0 ||
           FAIL(error, BOUGH_INVALID, "rows of %" PRId64 " values are not whole %s blocks",
                out->columns, info->name);
}

static bool check_entry(const tensor_index_entry *entry, bough_error *error) {
    if (entry->name.length > MAX_TENSOR_NAME)
        return FAIL(error, BOUGH_INVALID, "its name is longer than %d bytes", MAX_TENSOR_NAME);
    for (size_t i = 0; i < entry->name.length; i++)
        if (!shown_as_is(entry->name.data[i]))
            return FAIL(error, BOUGH_INVALID, "its name is not printable ASCII");
    if (entry->offset > INT64_MAX / 2)
        return FAIL(error, BOUGH_INVALID, "its offset %" PRIu64 " is out of range", entry->offset);
    return true;
}

bool store_take_token_map(tensor_index_entry *entry, slice type_name) {
    if (!slice_is(entry->name, TOKEN_MAP) || !slice_is(type_name, "I64")) return false;
    entry->type = TYPE_F32;
    entry->sides[0] = 2 * MIN(entry->sides[0], MAX_TENSOR_SIDE);
    return true;
}

bool tensor_index_add(tensor_index *stored, const file *in, const tensor_index_entry *entry,
                      bough_error *error) {
    if (stored->count == MAX_TENSORS)
        return FAIL(error, BOUGH_UNSUPPORTED, "more than %d tensors", MAX_TENSORS);
    stored_tensor added = {NULL,        in,          entry->offset,
                           entry->type, entry->rank, .is_words = entry->is_words};
    if (!check_entry(entry, error) || !read_shape(entry, &added, error))
        return FAIL_IN(error, "tensor %s", printable(entry->name).text);
    if (!GROW(stored->tensors, stored->capacity, stored->count + 1, error)) return false;
    added.name = memory_text(entry->name.data, entry->name.length, error);
    if (added.name) stored->tensors[stored->count++] = added;
    return added.name != NULL;
}

static int by_place(const void *left, const void *right) {
    const stored_tensor *a = left, *b = right;
    if (a->in != b->in) return a->in < b->in ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const stored_tensor *)left)->name, ((const stored_tensor *)right)->name);
}

/* If the files would not fit in the page cache beside the loaded weights, they are not cached: that
 * would only crowd out the huge pages that the weights need. */
static void spare_the_page_cache(tensor_index *stored) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < stored->file_count; i++) bytes += stored->files[i].size;
    bool crowded = bytes > machine_free_memory() / 2;
    for (size_t i = 0; i < stored->file_count; i++) stored->files[i].uncached = crowded;
}

bool tensor_index_finish(tensor_index *stored, bough_error *error) {
    stored_tensor *all = stored->tensors;
    if (stored->count == 0) return true;
    spare_the_page_cache(stored);
    qsort(all, stored->count, sizeof *all, by_place);
    for (size_t i = 0; i < stored->count; i++) {
        const file *in = all[i].in;
        uint64_t end = all[i].offset + store_bytes(&all[i]);
        if (end > in->size)
            return FAIL(error, BOUGH_INVALID,
                        "%s is cut off: it has %" PRIu64 " bytes, but tensor %s ends at %" PRIu64,
                        in->path, in->size, all[i].name, end);
        if (i + 1 < stored->count && all[i + 1].in == in && all[i + 1].offset < end)
            return FAIL(error, BOUGH_INVALID, "%s: tensors %s and %s overlap", in->path,
                        all[i].name, all[i + 1].name);
    }
    qsort(all, stored->count, sizeof *all, by_name);
    for (size_t i = 1; i < stored->count; i++)
        if (by_name(&all[i - 1], &all[i]) == 0)
            return FAIL(error, BOUGH_INVALID, "%s: tensor %s is stored twice", all[i].in->path,
                        all[i].name);
    return true;
}

const stored_tensor *tensor_index_find(const tensor_index *stored, const char *name) {
    const stored_tensor key = {.name = (char *)name};
    if (stored->count == 0) return NULL;
    return bsearch(&key, stored->tensors, stored->count, sizeof key, by_name);
}

static bool read_plain(const stored_tensor *source, size_t first, size_t count, void *out,
                       bough_error *error) {
    return file_read_at(source->in, source->offset + type_bytes(source->type, first), out,
                        type_bytes(source->type, count), error);
}

static bool read_packed(const stored_tensor *source, size_t first, size_t count, uint8_t *out,
                        bough_error *error) {
    enum { CHUNK = 1 << 16, SMALLEST_GROUP = 32 }; /* makes few reads, yet fits a thread's stack */
    uint8_t codes[CHUNK];
    float scales[CHUNK / SMALLEST_GROUP], biases[CHUNK / SMALLEST_GROUP];
    size_t bits = (size_t)TYPE_INFO[source->type].mlx_bits;
    size_t group = (size_t)TYPE_INFO[source->type].block_values;
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t at = first + done, part = MIN(count - done, CHUNK);
        if (!file_read_at(source->in, source->offset + at * bits / 8, codes, part * bits / 8,
                          error) ||
            !read_plain(source->scales, at / group, part / group, scales, error) ||
            !read_plain(source->biases, at / group, part / group, biases, error))
            return false;
        mlx_assemble(source->type, codes, scales, biases, part,
                     out + type_bytes(source->type, done));
    }
    return true;
}

bool tensor_index_read(const stored_tensor *source, size_t first, size_t count, void *out,
                       bough_error *error) {
    return source->is_words ? read_packed(source, first, count, out, error)
                            : read_plain(source, first, count, out, error);
}

void tensor_index_free(tensor_index *stored) {
    for (size_t i = 0; i < stored->count; i++) free(stored->tensors[i].name);
    for (size_t i = 0; i < stored->file_count; i++) file_close(&stored->files[i]);
    free(stored->tensors);
    free(stored->files);
    *stored = (tensor_index){.opener = stored->opener};
}

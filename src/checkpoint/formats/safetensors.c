#include "checkpoint/formats/safetensors.h"

#include "base/folder.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/printable.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_HEADER_BYTES = 32 << 20, MAX_HEADER_VALUES = 8 * MAX_TENSORS };

/* A count or an offset; anything else becomes a number that no range check passes. */
static uint64_t size_at(const json *array, size_t index) {
    int64_t size = json_integer(json_at(array, index), -1);
    return size < 0 ? INT64_MAX : (uint64_t)size;
}

static bool find_type(slice name, tensor_index_entry *entry, bough_error *error) {
    if (store_take_token_map(entry, name)) return true;
    entry->is_words = slice_is(name, "U32");
    slice sized_as = entry->is_words ? slice_of("F32") : name;
    for (entry->type = 0; entry->type < TYPE_COUNT; entry->type++)
        if (type_is_float(entry->type) && slice_is(sized_as, TYPE_INFO[entry->type].name))
            return true;
    return FAIL(error, BOUGH_UNSUPPORTED, "tensor %s has type \"%s\", which is not supported",
                printable(entry->name).text, printable(name).text);
}

/* These tensors are ignored: t2d, the inverse of TOKEN_MAP, and BERT's list of position ids. */
static bool is_redundant(slice name) {
    return slice_is(name, "t2d") || slice_ends_with(name, "embeddings.position_ids");
}

/* `data` is where the tensors' bytes start. Adds the tensor's size to *used. */
static bool add_tensor(tensor_index *stored, const file *in, const json_member *member,
                       uint64_t data, uint64_t *used, bough_error *error) {
    const json *shape = json_get(member->value, "shape");
    const json *span = json_get(member->value, "data_offsets");
    tensor_index_entry entry = {.name = slice_of(member->key), .rank = json_count(shape)};
    if (json_kind_of(shape) != JSON_ARRAY || json_count(span) != 2)
        return FAIL(error, BOUGH_INVALID, "tensor %s lacks a shape or two data_offsets",
                    printable(entry.name).text);
    for (size_t i = 0; i < MIN(entry.rank, MAX_RANK); i++)
        entry.sides[i] = size_at(shape, entry.rank - 1 - i);
    entry.offset = data + size_at(span, 0);
    if (is_redundant(entry.name)) {
        *used += MIN(size_at(span, 1) - size_at(span, 0), in->size);
        return true;
    }
    if (!find_type(json_string(json_get(member->value, "dtype")), &entry, error) ||
        !tensor_index_add(stored, in, &entry, error))
        return false;
    uint64_t bytes = store_bytes(&stored->tensors[stored->count - 1]);
    if (size_at(span, 1) - size_at(span, 0) != bytes)
        return FAIL(error, BOUGH_INVALID,
                    "tensor %s: its data_offsets do not span the %" PRIu64 " bytes of its shape",
                    member->key, bytes);
    *used += bytes;
    return true;
}

static bool add_tensors(tensor_index *stored, const file *in, const json *header, uint64_t data,
                        bough_error *error) {
    if (json_kind_of(header) != JSON_OBJECT)
        return FAIL(error, BOUGH_INVALID, "the header is not a JSON object");
    uint64_t used = data;
    for (json_member member = {0}; json_next(header, &member);)
        if (strcmp(member.key, "__metadata__") != 0 &&
            !add_tensor(stored, in, &member, data, &used, error))
            return false;
    /* The format allows no gaps. This also catches a name written twice, which JSON hides. */
    if (used < in->size)
        return FAIL(error, BOUGH_INVALID, "%" PRIu64 " bytes belong to no tensor", in->size - used);
    return true;
}

static bool add_file(tensor_index *stored, const char *path, bough_error *error) {
    const file *in = tensor_index_open_file(stored, path, error);
    uint8_t start[8];
    if (!in || !tensor_index_read_start(in, start, error)) return false;
    uint64_t length = store_number(start, 8);
    if (length > MAX_HEADER_BYTES)
        return FAIL(error, BOUGH_INVALID,
                    "%s is not a safetensors file, or its header is over the limit of %d MiB", path,
                    MAX_HEADER_BYTES >> 20);
    char *text = NEW_ARRAY(char, length, error);
    json *header = NULL;
    bool ok = text && file_read_at(in, 8, text, length, error) &&
              ((json_parse((slice){text, length}, MAX_HEADER_VALUES, &header, error) &&
                add_tensors(stored, in, header, 8 + length, error)) ||
               FAIL_IN(error, "%s", path));
    json_free(header);
    free(text);
    return ok;
}

static bool is_named(const file *in, slice name) {
    return slice_is(name, strrchr(in->path, '/') + 1);
}

/* A shard is named without a folder, so an index cannot reach outside its own. */
static bool is_plain_name(slice name) {
    for (size_t i = 0; i < name.length; i++)
        if (name.data[i] == '/' || (uint8_t)name.data[i] < ' ') return false;
    return name.length > 0 && !slice_is(name, ".") && !slice_is(name, "..");
}

static bool add_shard(tensor_index *stored, const char *folder, slice name, bough_error *error) {
    for (size_t i = stored->file_count; i-- > 0;)
        if (is_named(&stored->files[i], name)) return true;
    char *path = memory_format(error, "%s/%s", folder, name.data);
    bool ok = path && add_file(stored, path, error);
    free(path);
    return ok;
}

static bool add_shards(tensor_index *stored, const char *folder, const char *index, const json *map,
                       bough_error *error) {
    if (json_kind_of(map) != JSON_OBJECT || json_count(map) - 1 >= MAX_TENSORS)
        return FAIL(error, BOUGH_INVALID, "%s: weight_map must name from 1 to %d tensors", index,
                    MAX_TENSORS);
    for (json_member member = {0}; json_next(map, &member);) {
        slice name = json_string(member.value);
        if (!is_plain_name(name))
            return FAIL(error, BOUGH_INVALID, "%s: the shard \"%s\" is not a file in its folder",
                        index, printable(name).text);
        if (!add_shard(stored, folder, name, error)) return false;
    }
    if (!tensor_index_finish(stored, error)) return false;
    for (json_member member = {0}; json_next(map, &member);)
        if (!tensor_index_find(stored, member.key) && !is_redundant(slice_of(member.key)))
            return FAIL(error, BOUGH_INVALID, "%s: tensor %s is not in its shard %s", index,
                        printable(slice_of(member.key)).text,
                        printable(json_string(member.value)).text);
    return true;
}

static printable_text numbered_shard(int number, int count) {
    printable_text name;
    snprintf(name.text, sizeof name.text, "model-%05d-of-%05d.safetensors", number, count);
    return name;
}

/* Old releases of mlx-vlm overwrote a pack's index with the source model's, which mlx-lm never
 * reads. If none of the files that the index names exists, *count is set to the number of shards in
 * the numbered series that does. */
static bool count_unlisted(const char *folder, const json *map, int *count, bough_error *error) {
    path_list names = {0};
    bool ok = folder_names(folder, &names, error), is_stale = json_count(map) > 0;
    for (json_member member = {0}; is_stale && json_next(map, &member);)
        is_stale = !path_list_has(&names, json_string(member.value).data);
    *count = 0;
    for (int total = 1; is_stale && total <= MAX_FILES && !*count; total++)
        if (path_list_has(&names, numbered_shard(1, total).text)) *count = total;
    path_list_free(&names);
    return ok;
}

static bool add_series(tensor_index *stored, const char *folder, int count, bough_error *error) {
    for (int number = 1; number <= count; number++)
        if (!add_shard(stored, folder, slice_of(numbered_shard(number, count).text), error))
            return false;
    return tensor_index_finish(stored, error);
}

static bool add_folder(tensor_index *stored, const char *folder, const char *single,
                       const char *index, bool is_pack, bough_error *error) {
    if (path_is_file(single) || (stored->opener && !path_is_file(index)))
        return add_file(stored, single, error) && tensor_index_finish(stored, error);
    if (!path_is_file(index))
        return FAIL(error, BOUGH_NOT_FOUND,
                    "%s has neither model.safetensors nor model.safetensors.index.json", folder);
    json *root;
    if (!json_load(index, &root, error)) return false;
    const json *map = json_get(root, "weight_map");
    int unlisted = 0;
    bool ok = (!is_pack || count_unlisted(folder, map, &unlisted, error)) &&
              (unlisted ? add_series(stored, folder, unlisted, error)
                        : add_shards(stored, folder, index, map, error));
    json_free(root);
    return ok;
}

bool safetensors_list(const char *folder, bool is_pack, tensor_index *stored, bough_error *error) {
    char *single = memory_format(error, "%s/model.safetensors", folder);
    char *index = memory_format(error, "%s/model.safetensors.index.json", folder);
    bool ok = single && index && add_folder(stored, folder, single, index, is_pack, error);
    free(single);
    free(index);
    return ok;
}

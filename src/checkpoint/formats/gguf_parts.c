#include "checkpoint/formats/gguf_parts.h"

#include "base/folder.h"
#include "checkpoint/config/settings.h"

#include <stdio.h>

#define PART_ENDING "-%05d-of-%05d.gguf"

typedef struct {
    int number, count; /* the first part's number is 0 */
    int tensors;       /* in all parts; -1 if not stated */
} split;

static bool read_split(const gguf *metadata, const char *path, split *out, bough_error *error) {
    const settings from = {.metadata = metadata, .prefix = "split"};
    *out = (split){.tensors = -1};
    bool ok = settings_integer(&from, "count", 0, MAX_FILES, &out->count, error);
    if (ok && out->count > 1)
        ok = settings_integer(&from, "no", 0, out->count - 1, &out->number, error) &&
             settings_integer(&from, "tensors.count", 0, MAX_TENSORS, &out->tensors, error);
    return ok || FAIL_IN(error, "%s", path);
}

/* The path of part `number`, from that of the part `known`. */
static bool find_part(const char *path, const split *known, int number, char out[PATH_BYTES],
                      bough_error *error) {
    char ending[48];
    int length = snprintf(ending, sizeof ending, PART_ENDING, known->number + 1, known->count);
    if (!slice_ends_with(slice_of(path), ending))
        return FAIL(error, BOUGH_INVALID,
                    "%s is part %d of a split GGUF; for the others to be found, its name must "
                    "end in %s",
                    path, known->number + 1, ending);
    return path_format(out, error, "%.*s" PART_ENDING, (int)strlen(path) - length, path, number + 1,
                       known->count);
}

static gguf *open_file(const char *path, tensor_index *stored, split *found, bough_error *error) {
    const file *in = tensor_index_open_file(stored, path, error);
    gguf *metadata = in ? gguf_open(in, error) : NULL;
    if (metadata && read_split(metadata, path, found, error)) return metadata;
    gguf_close(metadata);
    return NULL;
}

static gguf *open_part(const char *known_path, const split *known, int number, tensor_index *stored,
                       bough_error *error) {
    char path[PATH_BYTES];
    split found;
    if (!find_part(known_path, known, number, path, error)) return NULL;
    gguf *part = open_file(path, stored, &found, error);
    if (!part && error->status == BOUGH_NOT_FOUND)
        error_prefix(error, "part %d of %d is missing", number + 1, known->count);
    if (!part || (found.number == number && found.count == known->count)) return part;
    error_set(error, BOUGH_INVALID, "%s is not part %d of %d, as its name says", path, number + 1,
              known->count);
    gguf_close(part);
    return NULL;
}

gguf *gguf_open_first_part(const char *path, tensor_index *stored, bough_error *error) {
    split named;
    gguf *metadata = open_file(path, stored, &named, error);
    if (!metadata || named.number == 0) return metadata;
    gguf_close(metadata);
    tensor_index_free(stored);
    return open_part(path, &named, 0, stored, error);
}

bool gguf_list_parts(gguf *first, tensor_index *stored, bough_error *error) {
    const char *path = stored->files[0].path;
    split whole;
    bool ok = read_split(first, path, &whole, error) && gguf_list_tensors(first, stored, error);
    for (int number = 1; ok && number < whole.count; number++) {
        gguf *part = open_part(path, &whole, number, stored, error);
        ok = part && gguf_list_tensors(part, stored, error);
        gguf_close(part);
    }
    if (ok && whole.tensors >= 0 && (size_t)whole.tensors != stored->count)
        return FAIL(error, BOUGH_INVALID, "%s: the parts hold %zu tensors, but should hold %d",
                    path, stored->count, whole.tensors);
    return ok && tensor_index_finish(stored, error);
}

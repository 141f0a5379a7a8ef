#include "format/identity.h"

#include "base/file.h"
#include "base/folder.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <xxhash.h>

/* Raise it whenever tensor_read gives other bytes for the same files, shapes and types. */
enum { QUANTISER_VERSION = 1 };

/* The time of the last status change gives away an edit that restores the modification time. */
static void add_identity(buffer *out, const struct stat *status) {
    buffer_format(out, "%" PRId64 " %" PRId64 ".%ld %" PRId64 ".%ld\n", (int64_t)status->st_size,
                  (int64_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                  (int64_t)status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
}

static bool add_file(buffer *out, const file *in, bough_error *error) {
    struct stat status;
    if (fstat(in->descriptor, &status) != 0)
        return FAIL_SYSTEM(error, "cannot examine %s", in->path);
    add_identity(out, &status);
    return true;
}

static bool add_sources(buffer *out, const checkpoint *files, bough_error *error) {
    struct stat status;
    const file *in;
    for (size_t i = 0; (in = checkpoint_file(files, i)); i++)
        if (!add_file(out, in, error)) return false;
    char config[PATH_BYTES];
    if (!checkpoint_folder(files)) return true;
    if (!path_format(config, error, "%s/config.json", checkpoint_folder(files))) return false;
    if (stat(config, &status) != 0) return FAIL_SYSTEM(error, "cannot examine %s", config);
    add_identity(out, &status);
    return true;
}

bool checkpoint_identity(const checkpoint *files, uint64_t *out, bough_error *error) {
    buffer text = {0};
    buffer_format(&text, "%d\n", QUANTISER_VERSION);
    for (size_t i = 0; i < checkpoint_tensor_count(files); i++) {
        const tensor *each = checkpoint_tensor(files, i);
        buffer_format(&text, "%s %s %" PRId64 " %" PRId64 "\n", each->name,
                      TYPE_INFO[each->type].name, each->rows, each->columns);
    }
    bool ok = add_sources(&text, files, error) && buffer_check(&text, error);
    if (ok) *out = XXH3_64bits(text.data, text.length);
    buffer_free(&text);
    return ok;
}

bool files_identity(const file *files, size_t count, slice settings, uint64_t *out,
                    bough_error *error) {
    buffer text = {0};
    buffer_add(&text, settings.data, settings.length);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) ok = add_file(&text, &files[i], error);
    ok = ok && buffer_check(&text, error);
    if (ok) *out = XXH3_64bits(text.data, text.length);
    buffer_free(&text);
    return ok;
}

/* A record's file is a checksum and then the numbers, as they are in memory. */
#include "base/tuning.h"

#include "base/file.h"
#include "base/folder.h"
#include "base/numbers.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    digest checksum;
    double numbers[MAX_TUNING_NUMBERS];
} contents;

static size_t file_bytes(size_t count) {
    INVARIANT(count <= MAX_TUNING_NUMBERS);
    return offsetof(contents, numbers) + count * sizeof(double);
}

static digest checksum_of(const tuning_record *record, const double *numbers, size_t count) {
    const slice parts[] = {slice_of(record->kind),
                           BYTES_OF(record->version),
                           BYTES_OF(record->key),
                           {(const char *)numbers, count * sizeof *numbers}};
    return sha256_parts(parts, COUNT_OF(parts));
}

static bool path_of(const tuning_record *record, char out[PATH_BYTES], bough_error *error) {
    return path_format(out, error, "%s/%s-%016" PRIx64, record->folder, record->kind,
                       record->key.words[0]);
}

bool tuning_load(const tuning_record *record, double *numbers, size_t count) {
    char path[PATH_BYTES];
    bough_error ignored;
    file source;
    if (!record->folder || !path_of(record, path, &ignored) || !file_open(&source, path, &ignored))
        return false;
    contents stored;
    bool ok = source.size == file_bytes(count) &&
              file_read_at(&source, 0, &stored, file_bytes(count), &ignored) &&
              digest_equal(stored.checksum, checksum_of(record, stored.numbers, count));
    file_close(&source);
    for (size_t i = 0; ok && i < count; i++) ok = isfinite(stored.numbers[i]);
    if (ok) memcpy(numbers, stored.numbers, count * sizeof *numbers);
    return ok;
}

bool tuning_save(const tuning_record *record, const double *numbers, size_t count,
                 bough_error *error) {
    if (!record->folder) return true;
    char path[PATH_BYTES];
    contents stored = {checksum_of(record, numbers, count)};
    const slice bytes = {(const char *)&stored, file_bytes(count)};
    memcpy(stored.numbers, numbers, count * sizeof *numbers);
    return path_of(record, path, error) && path_replace(path, bytes, error);
}

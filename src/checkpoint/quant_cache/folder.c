#include "checkpoint/quant_cache/folder.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#define MAGIC "BOUGHPC"
#define COMPLETE ".prepared"
#define PARTIAL ".partial"

/* A writer that has written nothing for this long is taken to be stopped, and is not waited for. */
enum { STALL_SECONDS = 30, POLL_NANOSECONDS = 50000000 };

bool quant_cache_source(char out[PATH_BYTES], const char *model, bough_error *error) {
    const char *name = path_is_folder(model) ? "" : path_last_part(model);
    char folder[PATH_BYTES];
    if (!path_format(folder, error, "%.*s", (int)(strlen(model) - strlen(name)), model))
        return false;
    char *real = realpath(*folder ? folder : ".", NULL);
    if (!real) return FAIL_SYSTEM(error, "cannot find %s", model);
    bool ok = path_format(out, error, "%s%s%s", real, *name && real[1] ? "/" : "", name);
    free(real);
    return ok;
}

bool quant_cache_locate(quant_cache_place *out, const char *folder, const char *model,
                        const char *quant_preset, bough_error *error) {
    quant_cache_header *header = &out->header;
    *header = (quant_cache_header){MAGIC, QUANT_CACHE_FORMAT_VERSION};
    snprintf(header->quant_preset, sizeof header->quant_preset, "%s", quant_preset);
    if (!quant_cache_source(header->source, model, error)) return false;
    uint64_t hash = XXH3_64bits(header->source, strlen(header->source));
    return path_format(out->path, error, "%s/%016" PRIx64 "-%s" COMPLETE, folder, hash,
                       quant_preset) &&
           path_format(out->partial, error, "%s/%016" PRIx64 "-%s" PARTIAL, folder, hash,
                       quant_preset);
}

/* ---- Partial files ---- */

static bool still_named(int descriptor, const char *path) {
    struct stat held, named;
    return fstat(descriptor, &held) == 0 && lstat(path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

/* Only a lock's holder renames or unlinks the file, so a lock counts only if the name has not
 * moved between opening and locking. Returns the descriptor, or -1. */
static int try_lock(const char *path, int flags, bough_error *error) {
    int descriptor = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
    bool locked = descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) == 0;
    if (locked && still_named(descriptor, path)) return descriptor;
    if (locked || errno == EWOULDBLOCK)
        error_set(error, BOUGH_BUSY, "another process is writing %s", path);
    else
        error_system(error, "cannot write %s", path);
    if (descriptor >= 0) close(descriptor);
    return -1;
}

static bool has_stalled(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && llabs(time(NULL) - status.st_mtime) > STALL_SECONDS;
}

int quant_cache_claim(const quant_cache_place *place, bough_error *error) {
    if (!folder_make_parents(place->partial, error)) return -1;
    int descriptor;
    while ((descriptor = try_lock(place->partial, O_CREAT, error)) < 0) {
        if (error->status != BOUGH_BUSY || has_stalled(place->partial)) return -1;
        nanosleep(&(struct timespec){0, POLL_NANOSECONDS}, NULL);
    }
    if (ftruncate(descriptor, 0) == 0) return descriptor;
    error_system(error, "cannot write %s", place->partial);
    close(descriptor);
    return -1;
}

bool quant_cache_remove(const quant_cache_entry *entry, uint64_t *freed, bough_error *error) {
    if (entry->complete) return folder_remove(entry->path, freed, error);
    int lock = try_lock(entry->path, 0, error);
    if (lock < 0) return error->status == BOUGH_NOT_FOUND;
    bool ok = folder_remove(entry->path, freed, error);
    close(lock);
    return ok;
}

void quant_cache_sweep(const char *folder) {
    quant_cache_entries entries;
    bough_error ignored;
    uint64_t freed = 0;
    if (!quant_cache_list(folder, &entries, &ignored)) return;
    for (size_t i = 0; i < entries.count; i++)
        if (!entries.items[i].complete) quant_cache_remove(&entries.items[i], &freed, &ignored);
    quant_cache_entries_free(&entries);
}

/* ---- Listing ---- */

static bool is_sound(const quant_cache_header *header) {
    return memcmp(header->magic, MAGIC, sizeof header->magic) == 0 && header->source[0] == '/' &&
           memchr(header->quant_preset, 0, sizeof header->quant_preset) &&
           memchr(header->source, 0, sizeof header->source);
}

/* Only names that quant_cache_locate could have made count: other files are never removed. */
static bool add_entry(quant_cache_entries *out, const char *folder, const char *name,
                      bough_error *error) {
    bool complete = slice_ends_with(slice_of(name), COMPLETE);
    if (strspn(name, "0123456789abcdef") != 16 || name[16] != '-' ||
        !(complete || slice_ends_with(slice_of(name), PARTIAL)))
        return true;
    char path[PATH_BYTES];
    file in;
    bough_error ignored;
    if (!path_format(path, error, "%s/%s", folder, name) ||
        !GROW(out->items, out->capacity, out->count + 1, error))
        return false;
    if (!file_open(&in, path, &ignored)) return true; /* gone meanwhile, or another user's */
    quant_cache_entry *entry = &out->items[out->count];
    *entry =
        (quant_cache_entry){memory_text(path, strlen(path), error), .bytes = in.size, complete};
    if (!file_read_at(&in, 0, &entry->header, sizeof entry->header, &ignored) ||
        !is_sound(&entry->header)) {
        entry->header = (quant_cache_header){0};
        memcpy(entry->header.source, path, strlen(path));
    }
    file_close(&in);
    out->count += entry->path != NULL;
    return entry->path != NULL;
}

static int by_source(const void *left, const void *right) {
    const quant_cache_entry *a = left, *b = right;
    int order = strcmp(a->header.source, b->header.source);
    return order ? order : strcmp(a->path, b->path);
}

bool quant_cache_list(const char *folder, quant_cache_entries *out, bough_error *error) {
    *out = (quant_cache_entries){0};
    path_list names = {0};
    bool ok = folder_names(folder, &names, error);
    for (size_t i = 0; ok && i < names.count; i++)
        ok = add_entry(out, folder, names.items[i], error);
    path_list_free(&names);
    if (!ok) quant_cache_entries_free(out);
    if (out->count) qsort(out->items, out->count, sizeof *out->items, by_source);
    return ok;
}

void quant_cache_entries_free(quant_cache_entries *entries) {
    for (size_t i = 0; i < entries->count; i++) free(entries->items[i].path);
    free(entries->items);
    *entries = (quant_cache_entries){0};
}

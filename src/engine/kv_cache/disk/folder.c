#include "engine/kv_cache/disk/folder.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where the files of one kind are, and how they are named: a prefix, digits, then a suffix. */
typedef struct {
    const char *folder, *prefix, *suffix;
    size_t least_digits, most_digits;
} name_pattern;

static const name_pattern PATTERNS[] = {
    [FILE_PAGE] = {"pages", "", ".kv", NAME_DIGITS, NAME_DIGITS},
    [FILE_SNAPSHOT] = {"snapshots", "", ".state", NAME_DIGITS, NAME_DIGITS},
    [FILE_BOUND] = {".", "bound-", "", 1, 20},
};
/* Version 2 of the format kept its files, unencrypted, directly in the folder. */
static const name_pattern READABLE[] = {{".", "", ".kv", NAME_DIGITS, NAME_DIGITS},
                                        {".", "", ".state", NAME_DIGITS, NAME_DIGITS}};

/* ---- Names ---- */

cache_file_name cache_entry_name(cache_file_kind kind, uint64_t high, uint64_t low) {
    cache_file_name name = {0};
    snprintf(name.text, sizeof name.text, "%s/%016" PRIx64 "%016" PRIx64 "%s",
             PATTERNS[kind].folder, high, low, PATTERNS[kind].suffix);
    return name;
}

cache_file_name cache_bound_name(uint64_t bytes) {
    cache_file_name name = {0};
    snprintf(name.text, sizeof name.text, "./%s%" PRIu64, PATTERNS[FILE_BOUND].prefix, bytes);
    return name;
}

uint64_t cache_bound_in(const cache_file_name *name) {
    return strtoull(strchr(name->text, '-') + 1, NULL, 10);
}

static bool matches(const name_pattern *pattern, const char *name) {
    if (!slice_starts_with(slice_of(name), pattern->prefix)) return false;
    name += strlen(pattern->prefix);
    size_t digits = strspn(name, "0123456789abcdef");
    return digits >= pattern->least_digits && digits <= pattern->most_digits &&
           strcmp(name + digits, pattern->suffix) == 0;
}

/* A cache_file starts with its name. */
static int by_name(const void *left, const void *right) { return strcmp(left, right); }

void cache_files_sort_by_name(cache_file_list *files) {
    if (files->count) qsort(files->items, files->count, sizeof *files->items, by_name);
}

bool cache_files_contain(const cache_file_list *files, const cache_file_name *name) {
    return files->count && bsearch(name, files->items, files->count, sizeof *files->items, by_name);
}

/* ---- Times ---- */

double cache_folder_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_seconds(now);
}

/* A time far in the future also counts as expired, so that a wrong clock cannot keep a file for
 * ever. */
bool cache_has_expired(double used_at) {
    return fabs(cache_folder_now() - used_at) > CACHE_EXPIRY_DAYS * 24 * 3600;
}

bool cache_folder_touch(int folder, const cache_file_name *name, double used_at) {
    struct timespec time = {(time_t)used_at, (long)(1e9 * (used_at - floor(used_at)))};
    return utimensat(folder, name->text, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) == 0;
}

/* ---- Listing. After a failure, errno says why. ---- */

static bool add_name(cache_file_list *out, const name_pattern *pattern, const char *name) {
    bough_error ignored;
    if (!GROW(out->items, out->capacity, out->count + 1, &ignored)) return false;
    cache_file *next = &out->items[out->count++];
    *next = (cache_file){0};
    return snprintf(next->name.text, sizeof next->name.text, "%s/%s", pattern->folder, name) > 0;
}

static bool list_names(int folder, const name_pattern *pattern, cache_file_list *out) {
    int own = openat(folder, pattern->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (own < 0) return errno == ENOENT;
    DIR *entries = fdopendir(own);
    if (!entries) {
        close(own);
        return false;
    }
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(entries));)
        ok = !matches(pattern, entry->d_name) || add_name(out, pattern, entry->d_name);
    closedir(entries);
    return ok;
}

bool cache_folder_names(int folder, cache_file_kind kind, cache_file_list *out) {
    return list_names(folder, &PATTERNS[kind], out);
}

typedef enum { REMOVE_NONE, REMOVE_EXPIRED, REMOVE_ALL } removal;

/* Appends the files that stay, and adds the sizes of all that it found to *bytes. */
static bool scan(int folder, const name_pattern *pattern, removal which,
                 const _Atomic double *deadline, cache_file_list *out, uint64_t *bytes) {
    size_t kept = out->count;
    if (!list_names(folder, pattern, out)) return false;
    int fault = 0;
    for (size_t i = kept; i < out->count; i++) {
        if (deadline && *deadline != 0 && clock_seconds() > *deadline) return false;
        cache_file each = out->items[i];
        struct stat status;
        if (fstatat(folder, each.name.text, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
        each.bytes = (uint64_t)status.st_size;
        each.used_at = timespec_seconds(status.st_mtim);
        *bytes += each.bytes;
        if (which == REMOVE_NONE || (which == REMOVE_EXPIRED && !cache_has_expired(each.used_at)))
            out->items[kept++] = each;
        else if (unlinkat(folder, each.name.text, 0) != 0 && errno != ENOENT)
            fault = errno;
    }
    out->count = kept;
    errno = fault;
    return !fault;
}

bool cache_folder_list(int folder, cache_file_kind kind, const _Atomic double *deadline,
                       cache_file_list *out) {
    uint64_t bytes = 0;
    return scan(folder, &PATTERNS[kind], REMOVE_EXPIRED, deadline, out, &bytes);
}

/* ---- The whole folder ---- */

static bool scan_patterns(const char *path, const name_pattern *patterns, size_t count,
                          removal which, uint64_t *bytes, bough_error *error) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return errno == ENOENT || FAIL_SYSTEM(error, "cannot open %s", path);
    cache_file_list files = {0};
    bool ok = true;
    for (size_t i = 0; i < count; i++)
        if (!scan(folder, &patterns[i], which, NULL, &files, bytes))
            ok = FAIL_SYSTEM(error, "cannot %s the cached prompts in %s",
                             which == REMOVE_NONE ? "list" : "remove", path);
    free(files.items);
    close(folder);
    return ok;
}

static bool scan_readable(const char *path, removal which, uint64_t *bytes, bough_error *error) {
    return scan_patterns(path, READABLE, COUNT_OF(READABLE), which, bytes, error);
}

static bool scan_sealed(const char *path, removal which, uint64_t *bytes, bough_error *error) {
    return scan_patterns(path, PATTERNS, COUNT_OF(PATTERNS), which, bytes, error);
}

bool cache_folder_size(const char *path, uint64_t *bytes, bough_error *error) {
    *bytes = 0;
    return scan_readable(path, REMOVE_NONE, bytes, error) &&
           scan_sealed(path, REMOVE_NONE, bytes, error);
}

bool cache_folder_clear(const char *path, uint64_t *freed, bough_error *error) {
    return scan_readable(path, REMOVE_ALL, freed, error) &&
           scan_sealed(path, REMOVE_ALL, freed, error);
}

bool cache_folder_sweep(const char *path, bough_error *error) {
    uint64_t bytes = 0;
    return scan_readable(path, REMOVE_ALL, &bytes, error) &&
           scan_sealed(path, REMOVE_EXPIRED, &bytes, error);
}

static bool check_private(int folder, const char *path, bough_error *error) {
    struct stat status;
    if (fstat(folder, &status) != 0) return FAIL_SYSTEM(error, "cannot examine %s", path);
    if (status.st_uid != geteuid())
        return FAIL(error, BOUGH_IO, "%s belongs to another user", path);
    return !(status.st_mode & (S_IRWXG | S_IRWXO)) ||
           fchmod(folder, status.st_mode & S_IRWXU) == 0 ||
           FAIL_SYSTEM(error, "cannot make %s private", path);
}

static bool make_subfolders(int folder, const char *path, bough_error *error) {
    for (size_t i = 0; i < COUNT_OF(PATTERNS); i++) {
        const char *name = PATTERNS[i].folder;
        if ((mkdirat(folder, name, S_IRWXU) != 0 && errno != EEXIST) ||
            faccessat(folder, name, W_OK | X_OK, 0) != 0)
            return FAIL_SYSTEM(error, "cannot write in %s", path);
    }
    return true;
}

int cache_folder_open(const char *path, bough_error *error) {
    uint64_t bytes = 0;
    if (!folder_make_parents(path, error)) return -1;
    if (mkdir(path, S_IRWXU) != 0 && errno != EEXIST) {
        error_system(error, "cannot make %s", path);
        return -1;
    }
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        error_system(error, "cannot open %s", path);
        return -1;
    }
    /* Remove the old format's files first, because they may be what fills the disk. */
    if (check_private(folder, path, error) && scan_readable(path, REMOVE_ALL, &bytes, error) &&
        make_subfolders(folder, path, error))
        return folder;
    close(folder);
    return -1;
}

#include "engine/kv_cache/disk/quota.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/units.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    LEAST_CHARGE = 16 << 10, /* the least that a file counts as, which bounds their number */
    DEFAULT_SHARE = 4,       /* by default the cache takes 1/4 of the disk's room */
    FREED_SHARE = 16,        /* eviction frees an extra 1/16 of the bound, so it runs rarely */
    COUNTING_SHARE = 50,     /* at most 1/50 of the time goes on routine recounts */
};
static const uint64_t DEFAULT_BOUND = 20000000000, DEFAULT_STEP = 50000000, DISK_SPARE = 1000000000;

static uint64_t charge(uint64_t bytes) { return MAX(bytes, LEAST_CHARGE); }
static uint64_t less(uint64_t total, uint64_t part) { return total - MIN(part, total); }

/* ---- Limits ---- */

static uint64_t disk_room(int folder) {
    struct statvfs disk;
    /* Some network file systems report no blocks at all. */
    if (fstatvfs(folder, &disk) != 0 || !disk.f_blocks) return UINT64_MAX / 2;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

/* The cache always leaves DISK_SPARE bytes of the disk free. */
static uint64_t disk_limit(const disk_quota *quota) {
    return less(quota->used + disk_room(quota->folder), DISK_SPARE);
}

/* The result is rounded, so that each start does not create a different bound file. */
static uint64_t default_bound(const disk_quota *quota) {
    uint64_t share = (quota->used + disk_room(quota->folder)) / DEFAULT_SHARE;
    return MIN(DEFAULT_BOUND, share - share % DEFAULT_STEP);
}

uint64_t quota_limit(const disk_quota *quota) { return MIN(quota->own_bound, disk_limit(quota)); }

bool quota_check_disk(const disk_quota *quota, uint64_t bytes, bough_error *error) {
    return charge(bytes) <= disk_limit(quota) ||
           FAIL(error, BOUGH_IO, "its disk has only %s free, and the cache leaves the last %s",
                size_in_words(disk_room(quota->folder)).text, size_in_words(DISK_SPARE).text);
}

/* Finds the largest bound that any process uses, and records this process's bound in a file. */
static void agree_on_bound(disk_quota *quota) {
    cache_file_list bounds = {0};
    if (!cache_folder_list(quota->folder, FILE_BOUND, &quota->deadline, &bounds)) {
        free(bounds.items);
        return;
    }
    quota->folder_bound = quota->own_bound;
    for (size_t i = 0; i < bounds.count; i++) {
        uint64_t bound = cache_bound_in(&bounds.items[i].name);
        quota->folder_bound = MAX(quota->folder_bound, bound);
        if (bound < quota->own_bound) unlinkat(quota->folder, bounds.items[i].name.text, 0);
    }
    free(bounds.items);
    cache_file_name name = cache_bound_name(quota->own_bound);
    if (cache_folder_touch(quota->folder, &name, cache_folder_now())) return;
    int made = openat(quota->folder, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                      S_IRUSR | S_IWUSR);
    if (made >= 0) close(made);
}

/* ---- Counting and removing ---- */

static int by_age(const void *left, const void *right) {
    double a = ((const cache_file *)left)->used_at, b = ((const cache_file *)right)->used_at;
    return (a > b) - (a < b);
}

/* Evicts the least recently used of these files until `wanted` fits within the limit, and leaves
 * the others in the list. Returns the bytes freed. */
static uint64_t remove_oldest(disk_quota *quota, cache_file_list *files, uint64_t used,
                              uint64_t limit, const cache_file *wanted) {
    if (used + wanted->bytes <= limit || wanted->bytes > limit || !files->count) return 0;
    qsort(files->items, files->count, sizeof *files->items, by_age);
    uint64_t goal = limit - limit / FREED_SHARE, freed = 0;
    size_t next = 0;
    for (; next < files->count && used - freed + wanted->bytes > goal; next++) {
        const cache_file *oldest = &files->items[next];
        /* A time in the future comes from a wrong clock, and must not protect a file. */
        if (oldest->used_at >= wanted->used_at && oldest->used_at <= cache_folder_now()) break;
        unlinkat(quota->folder, oldest->name.text, 0);
        freed += charge(oldest->bytes);
    }
    files->count -= next;
    memmove(files->items, files->items + next, files->count * sizeof *files->items);
    if (files->count) quota->oldest = MIN(files->items[0].used_at, cache_folder_now());
    return freed;
}

static uint64_t total_charge(const cache_file_list *files) {
    uint64_t total = 0;
    for (size_t i = 0; i < files->count; i++) total += charge(files->items[i].bytes);
    return total;
}

/* Filters the list down to the files that this process wrote, and moves it into quota->own. */
static void keep_own(disk_quota *quota, cache_file_list *files) {
    cache_files_sort_by_name(&quota->own);
    size_t kept = 0;
    for (size_t i = 0; i < files->count; i++)
        if (cache_files_contain(&quota->own, &files->items[i].name))
            files->items[kept++] = files->items[i];
    files->count = kept;
    free(quota->own.items);
    quota->own = *files;
    quota->own_used = total_charge(files);
}

static bool recount(disk_quota *quota, cache_file wanted) {
    double start = clock_seconds();
    cache_file_list files = {0};
    bool ok = cache_folder_list(quota->folder, FILE_PAGE, &quota->deadline, &files) &&
              cache_folder_list(quota->folder, FILE_SNAPSHOT, &quota->deadline, &files);
    quota->counted_until = start + COUNTING_SHARE * (clock_seconds() - start);
    if (!ok) {
        free(files.items);
        return false;
    }
    quota->used = total_charge(&files);
    if (!quota->own_bound) quota->own_bound = default_bound(quota);
    agree_on_bound(quota);
    quota->oldest = 0;
    uint64_t limit = MIN(quota->folder_bound, disk_limit(quota));
    quota->used -= remove_oldest(quota, &files, quota->used, limit, &wanted);
    keep_own(quota, &files);
    uint64_t freed = remove_oldest(quota, &quota->own, quota->own_used, quota->own_bound, &wanted);
    quota->used -= freed;
    quota->own_used -= freed;
    return true;
}

void quota_refresh(disk_quota *quota) { recount(quota, (cache_file){.used_at = INFINITY}); }

void quota_open(disk_quota *quota, int folder, uint64_t bound) {
    /* Until the folder's bound has been read, it must not cause any eviction. */
    *quota = (disk_quota){.folder = folder, .own_bound = bound, .folder_bound = UINT64_MAX};
    quota_refresh(quota);
}

void quota_close(disk_quota *quota) { free(quota->own.items); }

static bool has_room(const disk_quota *quota, uint64_t bytes) {
    return quota->own_used + bytes <= quota->own_bound &&
           quota->used + bytes <= MIN(quota->folder_bound, disk_limit(quota));
}

bool quota_claim(disk_quota *quota, const cache_file_name *name, uint64_t bytes, double used_at) {
    cache_file wanted = {.name = *name, .bytes = charge(bytes), .used_at = used_at};
    if (wanted.bytes > quota_limit(quota) && quota->own_bound) return false;
    bool stale = clock_seconds() > quota->counted_until;
    if (stale || (!has_room(quota, wanted.bytes) && used_at > quota->oldest))
        recount(quota, wanted);
    bough_error ignored;
    cache_file_list *own = &quota->own;
    if (!has_room(quota, wanted.bytes) ||
        !GROW(own->items, own->capacity, own->count + 1, &ignored))
        return false;
    own->items[own->count++] = wanted;
    quota->used += wanted.bytes;
    quota->own_used += wanted.bytes;
    return true;
}

/* The file may belong to another process, so `own_used` is corrected only at the next recount. */
void quota_remove(disk_quota *quota, const cache_file_name *name) {
    struct stat status;
    if (fstatat(quota->folder, name->text, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        unlinkat(quota->folder, name->text, 0) == 0)
        quota->used = less(quota->used, charge((uint64_t)status.st_size));
}

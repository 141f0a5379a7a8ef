#include "engine/cache/quota.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    LEAST_CHARGE = 16 << 10, /* for a file of any size, so that their number is bounded too */
    DEFAULT_SHARE = 4,       /* of the disk's room */
    FREED_SHARE = 16,        /* of the bound, beyond what is needed: counting is then rare */
    COUNTING_SHARE = 50,     /* of the time */
};
static const uint64_t DEFAULT_BOUND = 20000000000, DISK_SPARE = 1000000000;

typedef struct {
    char name[CACHE_NAME_BYTES];
    uint64_t bytes;
    double used_at;
} listed_file;

typedef struct {
    listed_file *items;
    size_t count, capacity;
    uint64_t bytes;
} listing;

double quota_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_seconds(now);
}

void quota_mark(int descriptor, double used_at) {
    struct timespec time = {(time_t)used_at, (long)(1e9 * (used_at - floor(used_at)))};
    futimens(descriptor, (struct timespec[]){time, time});
}

static uint64_t charge(uint64_t bytes) { return MAX(bytes, LEAST_CHARGE); }

static bool is_ours(const char *name) {
    return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           (strcmp(name + KEY_DIGITS, ".kv") == 0 || strcmp(name + KEY_DIGITS, ".state") == 0);
}

static bool list_file(listing *files, int folder, const char *name) {
    struct stat status;
    if (!is_ours(name) || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0) return true;
    bough_error ignored;
    if (!GROW(files->items, files->capacity, files->count + 1, &ignored)) return false;
    listed_file *next = &files->items[files->count++];
    *next = (listed_file){"", charge((uint64_t)status.st_size), timespec_seconds(status.st_mtim)};
    memcpy(next->name, name, strlen(name));
    files->bytes += next->bytes;
    return true;
}

static bool list_folder(listing *files, int folder) {
    int own = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = own < 0 ? NULL : fdopendir(own);
    if (!entries) {
        if (own >= 0) close(own);
        return false;
    }
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(entries));)
        ok = list_file(files, folder, entry->d_name);
    closedir(entries);
    return ok;
}

static uint64_t disk_room(int folder) {
    struct statvfs disk;
    /* Some network file systems report no blocks at all. */
    if (fstatvfs(folder, &disk) != 0 || !disk.f_blocks) return UINT64_MAX / 2;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

/* The cache never takes the last of a disk. */
static uint64_t limit_now(const disk_quota *quota) {
    uint64_t reachable = quota->used + disk_room(quota->folder);
    return MIN(quota->bound, reachable - MIN(DISK_SPARE, reachable));
}

static int by_age(const void *left, const void *right) {
    double a = ((const listed_file *)left)->used_at, b = ((const listed_file *)right)->used_at;
    return (a > b) - (a < b);
}

static void remove_oldest(disk_quota *quota, listing *files, uint64_t wanted, double used_at) {
    uint64_t limit = limit_now(quota), goal = limit - limit / FREED_SHARE;
    if (files->count) qsort(files->items, files->count, sizeof *files->items, by_age);
    size_t next = 0;
    if (quota->used + wanted > limit && wanted <= limit)
        for (; next < files->count && quota->used + wanted > goal; next++) {
            const listed_file *oldest = &files->items[next];
            /* A time to come is a clock's mistake, and must not keep a file for ever. */
            if (oldest->used_at >= used_at && oldest->used_at <= quota_now()) break;
            unlinkat(quota->folder, oldest->name, 0);
            quota->used -= oldest->bytes;
        }
    quota->oldest = next < files->count ? MIN(files->items[next].used_at, quota_now()) : 0;
}

static bool recount(disk_quota *quota, uint64_t wanted, double used_at) {
    double start = clock_seconds();
    listing files = {0};
    bool ok = list_folder(&files, quota->folder);
    quota->counted_until = start + COUNTING_SHARE * (clock_seconds() - start);
    if (ok) {
        quota->used = files.bytes;
        if (!quota->bound)
            quota->bound =
                MIN(DEFAULT_BOUND, (files.bytes + disk_room(quota->folder)) / DEFAULT_SHARE);
        remove_oldest(quota, &files, wanted, used_at);
    }
    free(files.items);
    return ok;
}

void quota_start(disk_quota *quota, int folder, uint64_t bound) {
    *quota = (disk_quota){folder, bound};
    recount(quota, 0, INFINITY);
}

bool quota_claim(disk_quota *quota, uint64_t bytes, double used_at) {
    bytes = charge(bytes);
    bool full = quota->used + bytes > limit_now(quota);
    if ((clock_seconds() > quota->counted_until || (full && used_at > quota->oldest)) &&
        !recount(quota, bytes, used_at))
        return false;
    if (quota->used + bytes > limit_now(quota)) return false;
    quota->used += bytes;
    return true;
}

void quota_remove(disk_quota *quota, const char *name) {
    struct stat status;
    if (fstatat(quota->folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        unlinkat(quota->folder, name, 0) != 0)
        return;
    uint64_t used = quota->used;
    quota->used = used - MIN(charge((uint64_t)status.st_size), used);
}

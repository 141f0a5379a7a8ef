#include "server/http/capacity.h"

#include "base/machine.h"
#include "base/numbers.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum {
    OTHER_FILES = 512, /* the model's shards, the cache's files and a GPU driver's */
    /* New connections must leave this much free for the requests that are already running. */
    SPARE_FILES = 64,
    SPARE_ADDRESS_SPACE = 64 << 20,
};

void capacity_prepare(int connections) {
    struct rlimit files;
    rlim_t wanted = (rlim_t)connections + OTHER_FILES;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < wanted) {
        files.rlim_cur = MIN(wanted, files.rlim_max);
        setrlimit(RLIMIT_NOFILE, &files);
    }
#ifdef __GLIBC__
    /* By default there are up to 8 arenas for each core, and each reserves 64 MiB. */
    if (machine_address_space_left() != UINT64_MAX) mallopt(M_ARENA_MAX, 1);
#endif
}

/* A new descriptor gets the lowest free number, so that number shows how close the limit is. */
static bool has_spare_files(int descriptor) {
    struct rlimit files;
    int lowest_free = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (lowest_free < 0) return false;
    close(lowest_free);
    return getrlimit(RLIMIT_NOFILE, &files) != 0 ||
           (rlim_t)lowest_free + MIN(SPARE_FILES, files.rlim_cur / 4) < files.rlim_cur;
}

const char *capacity_shortage(int descriptor, size_t stack_bytes) {
    if (!has_spare_files(descriptor)) return "open files (ulimit -n)";
    if (machine_address_space_left() < stack_bytes + SPARE_ADDRESS_SPACE)
        return "address space (ulimit -v or -d)";
    return NULL;
}

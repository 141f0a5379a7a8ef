/* For LD_PRELOAD: a disk that stops answering. While the folder $STALL_ORDERS has a file with the
 * name of one of the calls below, that call waits, and says so by making the file "waiting". */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void stall(const char *call) {
    char order[4096], waiting[4096];
    snprintf(order, sizeof order, "%s/%s", getenv("STALL_ORDERS"), call);
    snprintf(waiting, sizeof waiting, "%s/waiting", getenv("STALL_ORDERS"));
    if (access(order, F_OK) != 0) return;
    close(creat(waiting, S_IRUSR | S_IWUSR));
    while (access(order, F_OK) == 0) usleep(2000);
}

#define REAL(call) ((__typeof__(&(call)))dlsym(RTLD_NEXT, #call))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names
int fstatat(int folder, const char *name, struct stat *status, int flags) {
    stall("fstatat");
    return REAL(fstatat)(folder, name, status, flags);
}

ssize_t pread(int descriptor, void *bytes, size_t length, off_t offset) {
    stall("pread");
    return REAL(pread)(descriptor, bytes, length, offset);
}

ssize_t write(int descriptor, const void *bytes, size_t length) {
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) stall("write");
    return REAL(write)(descriptor, bytes, length);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

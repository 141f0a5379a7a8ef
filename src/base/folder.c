#include "base/folder.h"

#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_format(char out[PATH_BYTES], bough_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out, PATH_BYTES, format, arguments);
    va_end(arguments);
    return (length >= 0 && length < PATH_BYTES) ||
           FAIL(error, BOUGH_INVALID, "a path is longer than %d bytes: %.200s...", PATH_BYTES - 1,
                out);
}

const char *path_last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_list_add(path_list *list, const char *path, bough_error *error) {
    if (!GROW(list->items, list->capacity, list->count + 1, error)) return false;
    char *copy = memory_text(path, strlen(path), error);
    if (copy) list->items[list->count++] = copy;
    return copy != NULL;
}

bool path_list_has(const path_list *list, const char *path) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], path) == 0) return true;
    return false;
}

void path_list_free(path_list *list) {
    for (size_t i = 0; i < list->count; i++) free(list->items[i]);
    free(list->items);
    *list = (path_list){0};
}

bool folder_names(const char *folder, path_list *out, bough_error *error) {
    DIR *stream = opendir(folder);
    if (!stream)
        return errno == ENOENT || errno == ENOTDIR || FAIL_SYSTEM(error, "cannot read %s", folder);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(stream));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            ok = path_list_add(out, entry->d_name, error);
    closedir(stream);
    return ok;
}

/* `root_length` bytes are cut from the front of each path found. */
static bool add_files(const char *folder, size_t root_length, path_list *out, bough_error *error) {
    path_list names = {0};
    bool ok = folder_names(folder, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        char *path = memory_format(error, "%s/%s", folder, names.items[i]);
        struct stat status;
        ok = path != NULL;
        if (ok && lstat(path, &status) == 0)
            ok = S_ISDIR(status.st_mode) ? add_files(path, root_length, out, error)
                                         : path_list_add(out, path + root_length, error);
        free(path);
    }
    path_list_free(&names);
    return ok;
}

bool folder_files(const char *folder, path_list *out, bough_error *error) {
    return add_files(folder, strlen(folder) + 1, out, error);
}

bool folder_make_parents(const char *path, bough_error *error) {
    char part[PATH_BYTES];
    if (!path_format(part, error, "%s", path)) return false;
    for (char *slash = part; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        if (*part && mkdir(part, 0777) != 0 && errno != EEXIST)
            return FAIL_SYSTEM(error, "cannot create the folder %s", part);
    }
    return true;
}

static bool empty_folder(const char *folder, uint64_t *freed, bough_error *error) {
    path_list names = {0};
    bool ok = folder_names(folder, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        char *path = memory_format(error, "%s/%s", folder, names.items[i]);
        ok = path && folder_remove(path, freed, error);
        free(path);
    }
    path_list_free(&names);
    return ok;
}

bool folder_remove(const char *path, uint64_t *freed, bough_error *error) {
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || FAIL_SYSTEM(error, "cannot remove %s", path);
    if (S_ISDIR(status.st_mode) && !empty_folder(path, freed, error)) return false;
    if (remove(path) != 0) return FAIL_SYSTEM(error, "cannot remove %s", path);
    if (S_ISREG(status.st_mode)) *freed += (uint64_t)status.st_size;
    return true;
}

bool descriptor_write(int descriptor, const void *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t wrote = write(descriptor, (const char *)bytes + done, length - done);
        if (wrote < 0 && errno != EINTR) return false;
        if (wrote > 0) done += (size_t)wrote;
    }
    return true;
}

bool path_replace(const char *path, slice contents, bough_error *error) {
    static atomic_uint serial;
    char draft[PATH_BYTES];
    if (!folder_make_parents(path, error) ||
        !path_format(draft, error, "%s.%ld-%u.tmp", path, (long)getpid(), serial++))
        return false;
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0) return FAIL_SYSTEM(error, "cannot write %s", path);
    bool ok = descriptor_write(descriptor, contents.data, contents.length) &&
              fsync(descriptor) == 0 && rename(draft, path) == 0;
    if (!ok) {
        error_system(error, "cannot write %s", path);
        unlink(draft);
    }
    close(descriptor);
    return ok;
}

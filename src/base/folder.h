/* Paths, folders and writing files. Every error names the path. */
#pragma once

#include "base/buffer.h"

enum { PATH_BYTES = 4096 };

/* Formats a path, or fails if it does not fit. */
bool path_format(char out[PATH_BYTES], bough_error *error, const char *format, ...) PRINTF_LIKE(3);
/* What follows the last slash. */
const char *path_last_part(const char *path);

/* Owned strings. Start from {0}. */
typedef struct {
    char **items;
    size_t count, capacity;
} path_list;

bool path_list_add(path_list *list, const char *path, bough_error *error);
bool path_list_has(const path_list *list, const char *path);
void path_list_free(path_list *list);

/* Appends the names in a folder, in no particular order. A missing folder counts as empty. */
bool folder_names(const char *folder, path_list *out, bough_error *error);
/* Appends the relative path of every file under a folder, recursively, without following links. */
bool folder_files(const char *folder, path_list *out, bough_error *error);
/* Makes the folders that lead to `path`. */
bool folder_make_parents(const char *path, bough_error *error);
/* Removes a file or a whole folder, following no link, and adds its files' sizes to *freed. */
bool folder_remove(const char *path, uint64_t *freed, bough_error *error);

/* Writes all the bytes. On failure errno says why. */
bool descriptor_write(int descriptor, const void *bytes, size_t length);
/* Replaces the file's contents atomically, so that no reader sees a partial file. Creates its
 * folders if necessary. */
bool path_replace(const char *path, slice contents, bough_error *error);

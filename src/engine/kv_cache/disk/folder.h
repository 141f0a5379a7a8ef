/* The disk cache's folder, which several models and processes may share:
 *
 *   pages/NAME.kv          a whole page
 *   snapshots/NAME.state   a snapshot; these are few, so that listing them is quick
 *   bound-BYTES            an empty file: a process has lately allowed the folder this size
 *
 * A file's modification time is when it was last used. Files with other names are left alone. */
#pragma once

#include "base/error.h"

enum { NAME_DIGITS = 32, CACHE_EXPIRY_DAYS = 7 };

typedef enum { FILE_PAGE, FILE_SNAPSHOT, FILE_BOUND } cache_file_kind;

/* Relative to the folder. */
typedef struct {
    char text[sizeof "snapshots/" + NAME_DIGITS + sizeof ".state"];
} cache_file_name;

typedef struct {
    cache_file_name name;
    uint64_t bytes;
    double used_at; /* on cache_folder_now() */
} cache_file;

/* Start from {0}, and free `items`. */
typedef struct {
    cache_file *items;
    size_t count, capacity;
} cache_file_list;

/* ---- For commands. A folder that is missing is an empty one. ---- */

/* The size of the cached prompts. It changes nothing. */
bool cache_folder_size(const char *path, uint64_t *bytes, bough_error *error);
/* Removes all cached prompts, and adds their size to *freed. Running servers go on using it. */
bool cache_folder_clear(const char *path, uint64_t *freed, bough_error *error);
/* Removes what has expired, and the files of format 2, whose tokens anyone could read. */
bool cache_folder_sweep(const char *path, bough_error *error);

/* ---- For the cache ---- */

/* Makes the folder if need be, for this user alone, and removes the files of format 2. Returns a
 * descriptor, or -1 if the folder cannot be had or written to. */
int cache_folder_open(const char *path, bough_error *error);

cache_file_name cache_entry_name(cache_file_kind kind, uint64_t high, uint64_t low);
cache_file_name cache_bound_name(uint64_t bytes);
uint64_t cache_bound_in(const cache_file_name *name);

/* Appends the files of one kind, and removes those that have expired. On a slow disk that takes
 * long, so it fails once clock_seconds() has passed *deadline, unless that is 0. */
bool cache_folder_list(int folder, cache_file_kind kind, const _Atomic double *deadline,
                       cache_file_list *out);
/* Appends only their names, which takes no system call for each file. */
bool cache_folder_names(int folder, cache_file_kind kind, cache_file_list *out);

void cache_files_sort_by_name(cache_file_list *files);
/* The list must be sorted by name. */
bool cache_files_contain(const cache_file_list *files, const cache_file_name *name);

/* Seconds since 1970. */
double cache_folder_now(void);
bool cache_has_expired(double used_at);
/* Sets when a file was last used. After a failure, errno says why. */
bool cache_folder_touch(int folder, const cache_file_name *name, double used_at);

/* Reading files. Every error names the file. */
#pragma once

#include "base/buffer.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

/* An open regular file. Reads are positioned, so threads can share it. */
typedef struct {
    char *path; /* owned; NULL when closed */
    int descriptor;
    uint64_t size;
    bool uncached; /* file_read_at drops what it has read from the page cache */
    /* If set, the file is remote, and file_read_at calls this to read it, from one thread. */
    bool (*fetch)(void *context, uint64_t offset, void *out, size_t bytes, bough_error *error);
    void *context;
} file;

/* A replacement for file_open, for files that are not on the local disk. */
typedef struct {
    bool (*open)(void *context, file *out, const char *path, bough_error *error);
    void *context;
} file_opener;

bool file_open(file *out, const char *path, bough_error *error);
void file_close(file *source);
/* Reads exactly `bytes`; a file that ends sooner is an error. */
bool file_read_at(const file *source, uint64_t offset, void *out, size_t bytes, bough_error *error);

/* Appends all that a descriptor yields, or fails past `limit` bytes. `name` is for errors. */
bool file_read_stream(int descriptor, const char *name, size_t limit, buffer *out,
                      bough_error *error);
/* Appends a whole file of at most `limit` bytes. A missing one gives BOUGH_NOT_FOUND. */
bool file_read_all(const char *path, size_t limit, buffer *out, bough_error *error);
/* Drops a BOM and turns CRLF into LF, so that a text is the same whichever editor saved it. */
void file_clean_text(buffer *text);

bool path_is_file(const char *path);
bool path_is_folder(const char *path);

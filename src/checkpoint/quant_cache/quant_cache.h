/* The quant cache: the tensors that a load had to quantise, kept on disk for the next load.
 *
 * A quantised copy's key is a fingerprint of the weights that it was made from. Those are read
 * again to check the key only when checkpoint_stamp has changed, so a copy survives a `touch` of
 * the model, but not an edit.
 *
 * After the header (see folder.h here) and 8 bytes that tie the key to the stamp come the quantised
 * tensors, in the checkpoint's order. Each has a 64-bit XXH3 checksum for every row, then its rows.
 * A checksum is seeded with the key and the row's position. So rows can be written in any order as
 * the load makes them, each is checked as it is read, and a damaged one is quantised again and
 * rewritten. No failure here can make a load fail. */
#pragma once

#include "checkpoint/fingerprint.h"

typedef struct quant_cache quant_cache;

typedef enum {
    QUANT_CACHE_UNUSED,   /* the load quantised nothing, or no copy was asked for */
    QUANT_CACHE_READ,     /* every row came from the copy */
    QUANT_CACHE_WRITTEN,  /* there was no copy, or it was stale */
    QUANT_CACHE_REPAIRED, /* some of its rows were damaged */
    QUANT_CACHE_WITHOUT,  /* it could not be written */
} quant_cache_outcome;

/* Opens the copy of the model at `path` in `folder`, or starts one. `files` was opened with that
 * path, and must outlive the result. NULL if no tensor is quantised, or with *why set if there can
 * be no copy. */
quant_cache *quant_cache_open(const checkpoint *files, const char *path, const char *folder,
                              scan_settings scan, bough_error *why);
/* False if this load has to quantise the tensors and write the copy. */
bool quant_cache_is_complete(const quant_cache *copy);
/* The tensor to read in place of one of the checkpoint's; it lasts until quant_cache_close. */
const tensor *quant_cache_tensor(const quant_cache *copy, const tensor *original);
/* A new copy gets its final name only if the load has read every row. *why explains
 * QUANT_CACHE_WITHOUT. */
quant_cache_outcome quant_cache_close(quant_cache *copy, bough_error *why);

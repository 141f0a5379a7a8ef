/* Fingerprints: 64-bit XXH3 hashes of a model's contents. They cover every row of every tensor, but
 * not a file's name or timestamps. They tell models apart, but do not withstand someone who crafts
 * a collision. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/load_progress.h"

/* The settings for reading whole tensors in order to hash them. */
typedef struct {
    int threads; /* 0: one for each core */
    load_progress progress;
} scan_settings;

/* Folds a number into a hash. */
uint64_t fingerprint_add(uint64_t hash, uint64_t number);
/* Folds a tensor's name, type and shape into a hash. */
uint64_t fingerprint_add_shape(uint64_t hash, const tensor *weights);

/* Hashes rows [first, first + count), which `rows` holds as tensor_read gave them. A tensor's hash
 * is the sum of its rows' hashes, so rows may be read in any order and in runs of any length. */
uint64_t fingerprint_rows(const tensor *weights, int64_t first, int64_t count, const void *rows);
/* Reads whole tensors, and gives each one's hash. */
bool fingerprint_tensors(const tensor *const *tensors, size_t count, scan_settings settings,
                         uint64_t *hashes, bough_error *error);
/* Hashes the stored bytes that the tensors are made from, before any conversion. */
bool fingerprint_sources(const tensor *const *tensors, size_t count, scan_settings settings,
                         uint64_t *out, bough_error *error);
/* Hashes everything but the weights: config.json or the GGUF's header, and the RoPE table. */
bool fingerprint_settings(const checkpoint *files, uint64_t *out, bough_error *error);

/* A hash of the files' inodes, sizes and timestamps. It is a cheap way to tell that an earlier
 * fingerprint is still valid. Returns 0 if the file system's timestamps cannot be trusted for
 * that. */
uint64_t checkpoint_stamp(const checkpoint *files);

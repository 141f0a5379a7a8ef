/* Fingerprints: 64-bit XXH3 hashes of what a model's files hold. Every row of every tensor counts,
 * and neither a file's name nor its times do. They tell models apart, but do not withstand someone
 * who crafts a collision. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/load_progress.h"

/* How whole tensors are read. */
typedef struct {
    int threads; /* 0: one for each core */
    load_progress progress;
} scan_settings;

/* Chains a number onto a hash. */
uint64_t fingerprint_add(uint64_t hash, uint64_t number);
/* Chains a tensor's name, type and shape. */
uint64_t fingerprint_add_shape(uint64_t hash, const tensor *weights);

/* Of rows [first, first + count), which `rows` holds as tensor_read gave them. A tensor's hash is
 * the sum of its rows', so they may be read in any order and in runs of any length. */
uint64_t fingerprint_rows(const tensor *weights, int64_t first, int64_t count, const void *rows);
/* Reads whole tensors, and gives each one's hash. */
bool fingerprint_tensors(const tensor *const *tensors, size_t count, scan_settings settings,
                         uint64_t *hashes, bough_error *error);
/* Of the stored bytes that tensors are made from, before any conversion. */
bool fingerprint_sources(const tensor *const *tensors, size_t count, scan_settings settings,
                         uint64_t *out, bough_error *error);
/* Of all but the weights: config.json or the GGUF's header, and the RoPE table. */
bool fingerprint_settings(const checkpoint *files, uint64_t *out, bough_error *error);

/* Not a fingerprint, but a cheap sign that one which was taken earlier still holds: a hash of the
 * files' inodes, sizes and times. 0 where the file system's times cannot vouch for that. */
uint64_t checkpoint_stamp(const checkpoint *files);

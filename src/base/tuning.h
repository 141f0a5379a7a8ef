/* Keeps what a process has learnt about its machine, as a list of numbers, for the next start. */
#pragma once

#include "base/sha256.h"

enum { MAX_TUNING_NUMBERS = 4096 };

/* Identifies one record, which is a file of its own. */
typedef struct {
    const char *folder; /* NULL: nothing is read or written */
    const char *kind;   /* a word, which starts the file's name */
    int version;        /* raise it whenever the numbers change their meaning */
    digest key;         /* of all that the numbers depend on */
} tuning_record;

/* Returns false, leaving `numbers` alone, unless the record was saved with this version, key and
 * count, is undamaged, and has only finite numbers. The caller still checks their ranges. */
bool tuning_load(const tuning_record *record, double *numbers, size_t count);
/* Replaces the record atomically, and makes its folder if necessary. */
bool tuning_save(const tuning_record *record, const double *numbers, size_t count,
                 bough_error *error);

/* Quantising at load: which type each tensor gets under a named mix. */
#pragma once

#include "format/family.h"
#include "format/store.h"

typedef struct mix mix;

/* In any letter case. The error lists the known names. */
const mix *mix_find(const char *name, bough_error *error);
const char *mix_name(const mix *found);

/* Fails if the mix would quantise a tensor for a second time. A tied embedding table goes by
 * PART_HEAD. */
bool mix_choose(const mix *wanted, const tensor_source *source, const tensor_identity *identity,
                int layers, weight_type *out, bough_error *error);

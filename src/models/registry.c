#include "models/registry.h"

#include "checkpoint/tower/family.h"

/* Each is defined in its family's file. */
#define EACH_FAMILY(X)                                                                             \
    X(LLAMA)                                                                                       \
    X(QWEN2)                                                                                       \
    X(QWEN3)                                                                                       \
    X(QWEN35)                                                                                      \
    X(QWEN35_MOE)                                                                                  \
    X(MUSE_GLIMMER)                                                                                \
    X(SMOLLM3)                                                                                     \
    X(GRANITE)                                                                                     \
    X(GRANITE_MOE)                                                                                 \
    X(BERT)                                                                                        \
    X(DFLASH)

#define EACH_TOWER(X) X(QWEN35_TOWER) X(MINICPM_TOWER) X(MUSE_GLIMMER_TOWER) X(SMOLVLM_TOWER)

#define DECLARE(name) extern const model_family name;
EACH_FAMILY(DECLARE)
#define DECLARE_TOWER(name) extern const tower_family name;
EACH_TOWER(DECLARE_TOWER)

#define LIST(name) &(name),
static const model_family *const MODEL_FAMILIES[] = {EACH_FAMILY(LIST) NULL};
static const tower_family *const TOWERS[] = {EACH_TOWER(LIST) NULL};

const family_registry FAMILIES = {.families = MODEL_FAMILIES, .towers = TOWERS};

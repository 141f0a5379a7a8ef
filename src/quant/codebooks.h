/* The constants of GGUF's IQ types. */
#pragma once

#include "quant/blocks.h"

/* An entry gives the levels of 4 values (IQ3) or 8: value i's is at bit 8 * (i % 4) + 4 * (i / 4).
 * IQ1_M shares IQ1_S's codebook. */
extern const uint32_t CODEBOOK_IQ3_S[512], CODEBOOK_IQ3_XXS[256], CODEBOOK_IQ2_S[1024],
    CODEBOOK_IQ2_XS[512], CODEBOOK_IQ2_XXS[256], CODEBOOK_IQ1_S[2048];
/* The same in 16 bits: an entry's high half fills the gaps of its low half, moved up by 4 bits
 * (IQ3) or 2. */
extern const uint16_t FOLDED_IQ3_S[512], FOLDED_IQ3_XXS[256], FOLDED_IQ2_S[1024],
    FOLDED_IQ2_XS[512], FOLDED_IQ2_XXS[256];

/* A weight's code, indexed by its level + 8 * its sign bit. In IQ1, the sign is that of a shift by
 * 1/8. */
static const int8_t LEVELS_IQ3_S[16] = {1,  3,  5,  7,  9,  11,  13,  15, //
                                        -1, -3, -5, -7, -9, -11, -13, -15};
static const int8_t LEVELS_IQ3_XXS[16] = {2,  6,  10,  14,  18,  22,  26,  31,
                                          -2, -6, -10, -14, -18, -22, -26, -31};
static const int8_t LEVELS_IQ2[16] = {8, 25, 43, [8] = -8, -25, -43};
static const int8_t LEVELS_IQ1[16] = {-7, 1, 9, [8] = -9, -1, 7};
/* By the stored nibble. */
static const int8_t LEVELS_IQ4[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

typedef struct {
    const uint32_t *entries;
    const int8_t *levels;
    int entry_values;
    float unit; /* a weight is d * unit * (2 * its group's stored scale + 1) * its code */
    int size;
    const uint16_t *folded;
} codebook;

/* All zero for a type that has none. */
static inline codebook codebook_of(weight_type type) {
    switch (type) {
    case TYPE_IQ3_S: return (codebook){CODEBOOK_IQ3_S, LEVELS_IQ3_S, 4, 1, 512, FOLDED_IQ3_S};
    case TYPE_IQ3_XXS:
        return (codebook){CODEBOOK_IQ3_XXS, LEVELS_IQ3_XXS, 4, 0.5F, 256, FOLDED_IQ3_XXS};
    case TYPE_IQ2_S: return (codebook){CODEBOOK_IQ2_S, LEVELS_IQ2, 8, 0.125F, 1024, FOLDED_IQ2_S};
    case TYPE_IQ2_XS: return (codebook){CODEBOOK_IQ2_XS, LEVELS_IQ2, 8, 0.125F, 512, FOLDED_IQ2_XS};
    case TYPE_IQ2_XXS:
        return (codebook){CODEBOOK_IQ2_XXS, LEVELS_IQ2, 8, 0.125F, 256, FOLDED_IQ2_XXS};
    case TYPE_IQ1_S:
    case TYPE_IQ1_M: return (codebook){CODEBOOK_IQ1_S, LEVELS_IQ1, 8, 0.125F, 2048};
    default: return (codebook){0};
    }
}

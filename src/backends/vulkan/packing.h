/* Repacks a file's rows into strips, as shaders/packing.h lays them out, without loss. */
#pragma once

#include "backends/vulkan/shaders/packing.h"
#include "quant/blocks.h"

enum { MAX_CODEBOOK_WORDS = 2048 };

uint32_t packing_format(weight_type type);
size_t packing_strip_bytes(weight_type type, int columns);
/* How many bytes a shader may read past the last strip. Shaders read whole stretches, even if the
 * rows end within one. */
size_t packing_overrun(weight_type type, int columns);
/* `rows` has `count` rows; the strip's other outputs become zero. */
void packing_write_strip(weight_type type, const uint8_t *rows, int count, int columns,
                         uint32_t *strip);

/* 0 for a type with no codebook. */
int packing_codebook_words(weight_type type);
void packing_write_codebook(weight_type type, uint32_t *out);

/* The layout of matrices and their inputs in device memory. C and GLSL both include this.
 *
 * A matrix is cut into strips of 32 outputs, and each output's row into stretches of four groups.
 * A group is 32 quantised values or 8 floats, so a stretch always unpacks into 32 words.
 *
 * A stretch's record is a stream of bits: each group's codes, then each group's small scales. A
 * strip has three parts, and in each of them the 32 outputs stand side by side:
 *
 *   lines    the whole 128-bit pieces of each record, which is nearly everything
 *   details  32-bit words with the rest of each record, rounded up to 16 bits
 *   factors  32-bit words with each block's floats: a scale, and perhaps an offset
 *
 * A `format` is a number with the fields below. They describe every weight type, so a shader that
 * is specialised for one number unpacks that type alone. */
#ifndef PACKING_H
#define PACKING_H

#define STRIP_OUTPUTS 32
#define STRETCH_GROUPS 4
#define RECORD_WORDS 33 /* the longest record, and a word to spare */

/* What a group's codes are. */
#define CODES_FLOAT 1
/* Two's complement, in planes of 8, 4, 2 or 1 bits from the top down. A type with an offset has
 * its codes moved down by half their range. */
#define CODES_LINEAR 2
#define CODES_LEVELS 3 /* nibbles; the codebook gives two values for each byte */
/* Indices, then signs. */
#define CODES_QUADS 4   /* an entry is 4 magnitudes, a byte each */
#define CODES_OCTETS 5  /* an entry is 8 */
#define CODES_TERNARY 6 /* an entry is 8 nibbles, and a sign is that of a shift by 1/8 */

#define FLOATS_F32 0
#define FLOATS_F16 1
#define FLOATS_BF16 2

/* The first bit of each field. */
#define FORMAT_CODES 0
#define FORMAT_CODE_BITS 3   /* of a value, or of an index */
#define FORMAT_SIGN_BITS 9   /* of a group; with 28, an octet's last sign is a parity bit */
#define FORMAT_SCALE_BITS 15 /* of a small scale, and of a small offset */
#define FORMAT_HALVED 19     /* each half of a group has its own small scale */
#define FORMAT_OFFSET 20
#define FORMAT_FLOATS 21
#define FORMAT_BLOCK 23 /* log2 of the groups that share factors */
#define FORMAT_UNIT 25  /* a code is worth 2^-unit */
#define FORMAT_END 28

/* An operand is a matmul's input. For each row and each 128 columns it has these 128-bit pieces: a
 * header for each 32 values, their 8-bit codes, and the values as floats if any matrix needs
 * them. */
#define OPERAND_COLUMNS 128
#define OPERAND_CODES 4
#define OPERAND_FLOATS 12
#define OPERAND_QUADS 44

#define TILE_SIDE 64 /* outputs and rows of a workgroup in the tiled matmul */

/* The activation that follows a matmul's bias, and how the result is combined with the target. */
#define CURVE_NONE 0
#define CURVE_GELU 1
#define CURVE_GELU_TANH 2
#define JOIN_SET 0
#define JOIN_ADD 1
/* The target holds a gate matrix's output, and the result is its up matrix's: see gate_kind. */
#define JOIN_SILU 2
#define JOIN_GELU_TANH 3
#define JOIN_CLAMPED_SILU 4

/* As routing_rule. */
#define WEIGH_SOFTMAX_OF_CHOSEN 0
#define WEIGH_SOFTMAX_OF_ALL 1
#define WEIGH_SIGMOID 2

#endif

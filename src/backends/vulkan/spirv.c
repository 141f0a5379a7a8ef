#include "backends/vulkan/spirv.h"

/* From the SPIR-V specification, and for FMA that of its GLSL.std.450 instructions. */
enum {
    HEADER_WORDS = 5,
    OP_EXT_INST = 12,
    OP_FIRST_TYPE = 19,
    OP_LAST_TYPE = 39,
    OP_DECORATE = 71,
    OP_F_ADD = 129,
    OP_F_SUB = 131,
    OP_F_MUL = 133,
    OP_F_DIV = 136,
    OP_VECTOR_TIMES_SCALAR = 142,
    OP_DOT = 148,
    FMA = 50,
    NO_CONTRACTION = 42,
};

/* Embedded bytes are not aligned. */
static uint32_t word_at(slice module, size_t index) {
    uint32_t word;
    memcpy(&word, module.data + index * sizeof word, sizeof word);
    return word;
}

static uint32_t opcode_at(slice module, size_t at) { return word_at(module, at) & 0xFFFF; }
static size_t next_after(slice module, size_t at) { return at + (word_at(module, at) >> 16); }

static bool is_arithmetic(slice module, size_t at) {
    uint32_t opcode = opcode_at(module, at);
    return opcode == OP_F_ADD || opcode == OP_F_SUB || opcode == OP_F_MUL || opcode == OP_F_DIV ||
           (opcode >= OP_VECTOR_TIMES_SCALAR && opcode <= OP_DOT) ||
           (opcode == OP_EXT_INST && word_at(module, at + 4) == FMA);
}

/* Decorations come just before the types. Existing NoContraction marks are dropped, since none may
 * appear twice. */
void spirv_make_exact(slice module, buffer *out) {
    size_t types = HEADER_WORDS;
    buffer_add(out, module.data, HEADER_WORDS * sizeof(uint32_t));
    for (; opcode_at(module, types) < OP_FIRST_TYPE || opcode_at(module, types) > OP_LAST_TYPE;
         types = next_after(module, types))
        if (opcode_at(module, types) != OP_DECORATE || word_at(module, types + 2) != NO_CONTRACTION)
            buffer_add(out, module.data + types * sizeof(uint32_t),
                       (next_after(module, types) - types) * sizeof(uint32_t));
    for (size_t at = types; at < module.length / sizeof(uint32_t); at = next_after(module, at)) {
        if (!is_arithmetic(module, at)) continue;
        const uint32_t mark[] = {3 << 16 | OP_DECORATE, word_at(module, at + 2), NO_CONTRACTION};
        buffer_add(out, mark, sizeof mark);
    }
    buffer_add(out, module.data + types * sizeof(uint32_t),
               module.length - types * sizeof(uint32_t));
}

/* The KV cache's layout. A page has a chunk for each group, layer and head. A state starts with the
 * rings, which have one for each group, layer, page and head. A chunk is keys, then values. Each
 * side starts with a scale for every position, unless it is F16. A word holds 2, 4 or 8
 * neighbouring dimensions, and words are ordered so that a subgroup reads a run of 128-bit loads:
 *
 * - keys as [word / 4][position][word % 4], since an invocation scores one position;
 * - values as [position / 16][word][position % 16], since four invocations mix one word.
 *
 * A 4-bit code c stands for c + 0.5. The push constants have `ring_pages`, and `layer_at`:
 * where a layer starts in a page or a state, in units of PAGE_TOKENS words. */
#include "tables.glsl"

const int KV_F16 = 0, KV_Q8 = 1, KV_Q4 = 2;

layout(constant_id = 1) const int KEY_SIZE = 32;
layout(constant_id = 2) const int VALUE_SIZE = 32;
layout(constant_id = 3) const int KV_HEADS = 1;
layout(constant_id = 4) const int KEY_TYPE = KV_F16;
layout(constant_id = 5) const int VALUE_TYPE = KV_F16;

const int PADDED_KEY = (KEY_SIZE + 31) / 32 * 32, PADDED_VALUE = (VALUE_SIZE + 31) / 32 * 32;
const int LONGER_HEAD = PADDED_KEY > PADDED_VALUE ? PADDED_KEY : PADDED_VALUE;
const int KEYS_IN_WORD = 2 << KEY_TYPE, VALUES_IN_WORD = 2 << VALUE_TYPE;
const int KEY_WORDS = PADDED_KEY / KEYS_IN_WORD, VALUE_WORDS = PADDED_VALUE / VALUES_IN_WORD;

/* In words, from the start of a chunk. */
const int KEYS_AT = KEY_TYPE == KV_F16 ? 0 : PAGE_TOKENS;
const int VALUE_SCALES_AT = KEYS_AT + KEY_WORDS * PAGE_TOKENS;
const int VALUES_AT = VALUE_SCALES_AT + (VALUE_TYPE == KV_F16 ? 0 : PAGE_TOKENS);
const int CHUNK_WORDS = VALUES_AT + VALUE_WORDS * PAGE_TOKENS;

/* Coherent, because a workgroup may read what it has just stored. */
layout(buffer_reference, buffer_reference_align = 4) coherent buffer Chunk { uint at[]; };
layout(buffer_reference, buffer_reference_align = 16) coherent buffer ChunkQuads { uvec4 at[]; };

/* `index` counts chunks from `layer_at`, so within that layer it is a KV head. */
uvec2 chunk_of(Row row, int slot, uint index) {
    uint page = uint(slot) / PAGE_TOKENS;
    uvec2 start;
    if (ring_pages != 0) {
        start = row.state;
        index += page % ring_pages * KV_HEADS;
    } else {
        int at = row.pages + 2 * int(page);
        start = uvec2(table_word(at), table_word(at + 1));
    }
    return plus(start, layer_at + index * (CHUNK_WORDS / PAGE_TOKENS), PAGE_TOKENS * 4);
}

int place_of(int slot) { return slot & (PAGE_TOKENS - 1); }

int key_word(int slot, int word) {
    return KEYS_AT + ((word >> 2) * PAGE_TOKENS + place_of(slot)) * 4 + (word & 3);
}

int value_word(int slot, int word) {
    return VALUES_AT + ((place_of(slot) >> 4) * VALUE_WORDS + word) * 16 + (slot & 15);
}

float unpack(int type, uint word, int index) {
    if (type == KV_F16) return unpackHalf2x16(word)[index];
    if (type == KV_Q8) return float(bitfieldExtract(int(word), 8 * index, 8));
    return float(bitfieldExtract(int(word), 4 * index, 4)) + 0.5;
}

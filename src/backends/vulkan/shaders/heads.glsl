/* Prepares up to TILE heads at once in the shared array `held`, as [head][padded], where `padded`
 * is PADDED_KEY or PADDED_VALUE. The whole workgroup calls each function, and each ends with a
 * barrier. */
#include "hadamard.glsl"

#define EACH_OF(i, count) for (int i = int(THREAD); i < (count); i += int(THREADS))
#define EACH_HEAD(h, count)                                                                        \
    for (int h = int(gl_SubgroupID); h < (count); h += int(THREADS / SUBGROUP))
/* One subgroup loops over the dimensions of head h. It uses the caller's `padded`. */
#define EACH_LANE(at, h)                                                                           \
    for (int at = h * padded + int(gl_SubgroupInvocationID); at < (h + 1) * padded;                \
         at += int(SUBGROUP))

/* A row is `width` floats. It has `ratio` heads of `size` floats for each KV head, and they are
 * numbered across the rows. */
void load_heads(uvec2 source, int width, int size, int ratio, int kv_head, int first, int count) {
    int padded = (size + 31) / 32 * 32;
    EACH_OF(i, count * padded) {
        int head = first + i / padded, d = i % padded;
        int at = head / ratio * width + (kv_head * ratio + head % ratio) * size;
        held[i] = d < size ? Floats(source).at[at + d] : 0;
    }
    barrier();
}

void norm_heads(uvec2 weights, int count) {
    const int padded = PADDED_KEY;
    EACH_HEAD(h, count) {
        float squares = 0;
        EACH_LANE(at, h) squares = fma(held[at], held[at], squares);
        float scale = inversesqrt(subgroupAdd(squares) / KEY_SIZE + epsilon);
        EACH_LANE(at, h)
            held[at] = held[at] * scale * Floats(weights).at[min(at - h * padded, KEY_SIZE - 1)];
    }
    barrier();
}

void rotate_heads(int ratio, int first, int count) {
    EACH_OF(i, count * PAIRS) {
        int h = i / max(PAIRS, 1), pair = i - h * PAIRS, at = h * PADDED_KEY + pair;
        int angles = Tables(tables).rows[(first + h) / ratio].rotation + rotation_at + pair;
        float cosine = Floats(tables).at[angles], sine = Floats(tables).at[angles + PAIRS];
        float x = held[at], y = held[at + PAIRS];
        held[at] = x * cosine - y * sine;
        held[at + PAIRS] = y * cosine + x * sine;
    }
    barrier();
}

/* Loads queries or keys, and applies any norm, RoPE and Hadamard transform. */
void prepare_heads(uvec2 source, int width, uvec2 norm, int ratio, int kv_head, int first,
                   int count) {
    load_heads(source, width, KEY_SIZE, ratio, kv_head, first, count);
    if (!is_null(norm)) norm_heads(norm, count);
    if ((flags & ROTATED) != 0) rotate_heads(ratio, first, count);
    if (KEY_TYPE != KV_F16) hadamard(PADDED_KEY, count);
}

/* ---- Storing ---- */

/* An 8-bit magnitude falls in one of 8 equal steps, and the last has no upper bound. */
int step_of(float code, int width) {
    return min(int(abs(code)) * ((65535 + width) / width) >> 16, 7);
}

/* Turns a head's 8-bit codes into 4-bit ones, with the step width that fits best. Returns the scale
 * at which the quantised head's projection onto the original is the original. */
float to_nibbles(int padded, int h) {
    int best = 0, squares = 0;
    float best_fit = -1, best_along = 1;
    EACH_LANE(at, h) squares += int(held[at] * held[at]);
    for (int width = 12; width <= 18; width++) {
        ivec2 sums = ivec2(0);
        EACH_LANE(at, h) {
            int level = 2 * step_of(held[at], width) + 1;
            sums += level * ivec2(abs(held[at]), level);
        }
        vec2 total = vec2(subgroupAdd(sums.x), subgroupAdd(sums.y));
        float fit = total.x * total.x / total.y;
        if (fit > best_fit) {
            best_fit = fit;
            best = width;
            best_along = max(total.x, 1);
        }
    }
    EACH_LANE(at, h) held[at] = float(step_of(held[at], best) ^ (held[at] < 0 ? 15 : 0));
    return 2 * float(subgroupAdd(squares)) / best_along;
}

/* Leaves codes in `held` and stores the scales. Whatever is stored is finite, since a masked
 * position is multiplied by zero and must then vanish. */
void quantise_heads(int type, int padded, int scales_at, int kv_head, int first, int count) {
    EACH_HEAD(h, count) {
        uint top = 0; /* magnitudes are compared by their bits, so a NaN is the largest */
        EACH_LANE(at, h) top = max(top, floatBitsToUint(held[at]) & 0x7FFFFFFF);
        float largest = uintBitsToFloat(min(subgroupMax(top), floatBitsToUint(1e30)));
        float inverse = largest > 1e-30 ? 127 / largest : 0, scale = largest / 127;
        EACH_LANE(at, h) held[at] = float(clamp(int(roundEven(held[at] * inverse)), -127, 127));
        if (type == KV_Q4) scale *= to_nibbles(padded, h);
        Row row = row_at(first + min(h, count - 1));
        Chunk chunk = Chunk(chunk_of(row, row.slot, kv_head));
        /* The division normalises the Hadamard transform, which is applied again to the query or to
         * the output. */
        if (subgroupElect())
            chunk.at[scales_at + place_of(row.slot)] =
                floatBitsToUint(scale / hadamard_block(padded));
    }
    barrier();
}

/* Rounds to the nearest finite F16, because packHalf2x16's rounding depends on the device. */
float nearest_half(float x) {
    uint bits = floatBitsToUint(x), rest = min(bits & 0x7FFFFFFF, floatBitsToUint(65504.0));
    return uintBitsToFloat(bits & 0x80000000 | (rest + 0xFFF + (rest >> 13 & 1)) & ~0x1FFFu);
}

uint pack_word(int type, int word) {
    int count = 2 << type, bits = 16 >> type;
    if (type == KV_F16)
        return packHalf2x16(vec2(nearest_half(held[2 * word]), nearest_half(held[2 * word + 1])));
    uint codes = 0;
    for (int i = 0; i < count; i++)
        codes = bitfieldInsert(codes, uint(int(held[word * count + i])), i * bits, bits);
    return codes;
}

void store_side(bool is_key, int kv_head, int first, int count) {
    int type = is_key ? KEY_TYPE : VALUE_TYPE, words = is_key ? KEY_WORDS : VALUE_WORDS;
    int padded = is_key ? PADDED_KEY : PADDED_VALUE;
    if (type != KV_F16)
        quantise_heads(type, padded, is_key ? 0 : VALUE_SCALES_AT, kv_head, first, count);
    EACH_OF(i, count * words) {
        Row row = row_at(first + i / words);
        int at = is_key ? key_word(row.slot, i % words) : value_word(row.slot, i % words);
        Chunk(chunk_of(row, row.slot, kv_head)).at[at] = pack_word(type, i);
    }
    barrier();
}

/* Stores one KV head of rows [first, first + count). */
void store_rows(int kv_head, int first, int count) {
    prepare_heads(keys, KEY_WIDTH, key_norm, 1, kv_head, first, count);
    store_side(true, kv_head, first, count);
    load_heads(values, VALUE_WIDTH, VALUE_SIZE, 1, kv_head, first, count);
    if (VALUE_TYPE != KV_F16) hadamard(PADDED_VALUE, count);
    store_side(false, kv_head, first, count);
}

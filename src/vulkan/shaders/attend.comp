#version 460
/* A workgroup takes a tile of KV head y's queries through one span, reading each key and value once
 * for them all. Keys that only another query sees get a weight of zero, which changes no sum. */
#include "attention.glsl"

/* It does store.comp's work too, for sequences of at most TILE rows. Every workgroup that needs the
 * new keys stores them, and all store the same words. */
layout(constant_id = 8) const bool STORES = false;

const int KEYS_EACH = SPAN / 128; /* there are 128 invocations */

/* First the queries, then [query][position] scores, then weights. */
shared float held[TILE * (PADDED > SPAN ? PADDED : SPAN)];
shared float value_scales[SPAN];

#include "heads.glsl"

#define EACH(i, count) [[unroll]] for (int i = 0; i < (count); i++)

int first, count, kv_head, start; /* `start` is the span's first position */
Row row;                          /* the first query's; where paths differ, all have this one */
ivec2 seen;                       /* by any query, in the span */

ivec2 seen_by(int query) {
    return clamp(keys_of(row_at((first + query) / GROUP)), start, start + SPAN);
}

Floats result_of(int query) {
    return partial_of(head_index(first + query, kv_head), start / SPAN - round_start(row));
}

uvec2 chunk_at(int slot) { return chunk_of(row, slot, first_chunk + kv_head); }

float scale_at(int type, uvec2 chunk, int at) {
    return type == KV_F16 ? 1 : uintBitsToFloat(Chunk(chunk).at[at]);
}

void load_queries() {
    if (STORES) {
        prepare_heads(queries, query_norm, GROUP, kv_head, first, count);
        return;
    }
    EACH_OF(i, count * PADDED)
        held[i] = Floats(turned).at[head_index(first + i / PADDED, kv_head) * PADDED + i % PADDED];
    barrier();
}

/* An invocation scores KEYS_EACH positions against every query. */
void score() {
    float sums[KEYS_EACH * TILE], scales[KEYS_EACH];
    uvec2 chunks[KEYS_EACH];
    int slots[KEYS_EACH];
    EACH(k, KEYS_EACH) {
        int place = k * int(THREADS) + int(THREAD);
        slots[k] = slot_of(row, clamp(start + place, seen.x, seen.y - 1));
        chunks[k] = chunk_at(slots[k]);
        scales[k] = score_scale * scale_at(KEY_TYPE, chunks[k], place_of(slots[k]));
        value_scales[place] = scale_at(VALUE_TYPE, chunks[k], VALUE_SCALES_AT + place_of(slots[k]));
        EACH(q, TILE) sums[k * TILE + q] = 0;
    }
    int words = start + int(gl_SubgroupID * SUBGROUP) < seen.y ? KEY_WORDS : 0;
    for (int word = 0; word < words; word += 4) {
        uvec4 quads[KEYS_EACH];
        EACH(k, KEYS_EACH) quads[k] = ChunkQuads(chunks[k]).at[key_word(slots[k], word) >> 2];
        for (int w = 0; w < 4; w++)
            EACH(i, KEYS_IN_WORD) {
                float dimensions[KEYS_EACH];
                EACH(k, KEYS_EACH) dimensions[k] = unpack(KEY_TYPE, quads[k][w], i);
                EACH(q, TILE) {
                    float x = held[q * PADDED + (word + w) * KEYS_IN_WORD + i];
                    EACH(k, KEYS_EACH) sums[k * TILE + q] = fma(x, dimensions[k], sums[k * TILE + q]);
                }
            }
    }
    barrier();
    EACH(k, KEYS_EACH)
        EACH(q, TILE) held[q * SPAN + k * THREADS + THREAD] = sums[k * TILE + q] * scales[k];
    barrier();
}

/* A subgroup turns a query's scores into weights, each with its value's scale. */
void softmax() {
    int lane = int(gl_SubgroupInvocationID), end = (seen.y - start + 15) & ~15;
    EACH_HEAD(q, count) {
        ivec2 own = seen_by(q) - start;
        float top = -3e38, sum = 0;
        for (int at = lane; at < own.y; at += int(SUBGROUP))
            if (at >= own.x) top = max(top, held[q * SPAN + at]);
        top = subgroupMax(top);
        for (int at = lane; at < end; at += int(SUBGROUP)) {
            float weight = at >= own.x && at < own.y ? weight_of(held[q * SPAN + at] - top) : 0;
            sum += weight;
            held[q * SPAN + at] = weight * value_scales[at];
        }
        sum = subgroupAdd(sum);
        if (lane == 0) {
            Floats result = result_of(q);
            result.at[PADDED] = top;
            result.at[PADDED + 1] = sum;
        }
    }
    barrier();
}

/* One word of the values at four positions. */
uvec4 value_quad(int position, int word) {
    if (row.path == 0 || position + 4 <= row.committed)
        return ChunkQuads(chunk_at(position)).at[value_word(position, word) >> 2];
    uvec4 quad;
    EACH(p, 4) {
        int slot = slot_of(row, position + p);
        quad[p] = Chunk(chunk_at(slot)).at[value_word(slot, word)];
    }
    return quad;
}

/* Four invocations share a word's dimensions, each taking every fourth run of four positions. */
void mix_word(int word, int lane) {
    float sums[TILE * VALUES_IN_WORD];
    EACH(i, TILE * VALUES_IN_WORD) sums[i] = 0;
    for (int block = seen.x & ~15; block < seen.y; block += 16) {
        uvec4 quad = value_quad(block + 4 * lane, word);
        EACH(p, 4) {
            float dimensions[VALUES_IN_WORD];
            EACH(i, VALUES_IN_WORD) dimensions[i] = unpack(VALUE_TYPE, quad[p], i);
            EACH(q, TILE) {
                float weight = held[q * SPAN + block - start + 4 * lane + p];
                EACH(i, VALUES_IN_WORD)
                    sums[q * VALUES_IN_WORD + i] =
                        fma(weight, dimensions[i], sums[q * VALUES_IN_WORD + i]);
            }
        }
    }
    /* Each lane ends with the totals of one query in four. */
    EACH(quarter, (TILE + 3) / 4) {
        int q = 4 * quarter + lane;
        Floats result = result_of(min(q, count - 1));
        EACH(i, VALUES_IN_WORD) {
            vec4 four;
            EACH(j, 4) four[j] = sums[min(4 * quarter + j, TILE - 1) * VALUES_IN_WORD + i];
            vec2 two = (lane & 1) == 0 ? four.xz : four.yw;
            two += subgroupShuffleXor((lane & 1) == 0 ? four.yw : four.xz, 1);
            float total = (lane < 2 ? two.x : two.y) + subgroupShuffleXor(lane < 2 ? two.y : two.x, 2);
            if (q < count) result.at[word * VALUES_IN_WORD + i] = total;
        }
    }
}

void main() {
    int item = table_word(round_at + 3) + 2 * int(gl_WorkGroupID.x);
    first = table_word(item) >> 8;
    count = table_word(item) & 255;
    start = table_word(item + 1) * SPAN;
    kv_head = int(gl_WorkGroupID.y);
    row = row_at(first / GROUP);
    if (STORES && start + SPAN > row.committed) {
        store_rows(kv_head, row.first, row.end - row.first);
        groupMemoryBarrier();
        barrier();
    }
    seen = ivec2(start + SPAN, start);
    for (int q = 0; q < count; q += GROUP - (first + q) % GROUP) {
        ivec2 own = seen_by(q);
        if (own.x < own.y) seen = ivec2(min(seen.x, own.x), max(seen.y, own.y));
    }
    if (seen.x >= seen.y) return;
    load_queries();
    score();
    softmax();
    for (int word = int(THREAD / 4); word < VALUE_WORDS; word += int(THREADS / 4))
        mix_word(word, int(THREAD & 3));
}

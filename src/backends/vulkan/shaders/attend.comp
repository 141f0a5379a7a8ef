#version 460
/* Flash attention for one span. A workgroup takes a tile of KV head y's queries through the span,
 * reading each key and value once for them all. Keys that only another query attends to get a
 * weight of zero, which changes no sum. */
#include "attention.glsl"

/* If set, this kernel does store.comp's work too, for sequences of at most TILE rows. Every
 * workgroup that needs the new keys stores them, and all store the same words. */
layout(constant_id = 9) const bool STORES = false;

const int KEYS_EACH = SPAN / 128; /* there are 128 invocations */
const int AHEAD = 4;              /* loads that are in flight together */

/* First the queries, then [query][position] scores, then weights. */
shared float held[TILE * (LONGER_HEAD > SPAN ? LONGER_HEAD : SPAN)];
shared float value_scales[SPAN];

#include "heads.glsl"

#define EACH(i, count) [[unroll]] for (int i = 0; i < (count); i++)

int first, count, kv_head, start; /* `start` is the span's first position */
Row row; /* the first query's row; where draft paths differ, that of every query */
ivec2 seen; /* the span's positions that any query attends to */

ivec2 seen_by(int query) {
    return clamp(keys_of(row_at((first + query) / RATIO)), start, start + SPAN);
}

Floats result_of(int query) {
    return partial_of(head_index(first + query, kv_head), start / SPAN - round_start(row));
}

uvec2 chunk_at(int slot) { return chunk_of(row, slot, kv_head); }

float scale_at(int type, uvec2 chunk, int at) {
    return type == KV_F16 ? 1 : uintBitsToFloat(Chunk(chunk).at[at]);
}

void load_queries() {
    if (STORES) {
        prepare_heads(queries, QUERY_WIDTH, query_norm, RATIO, kv_head, first, count);
        return;
    }
    EACH_OF(i, count * PADDED_KEY) {
        int head = head_index(first + i / PADDED_KEY, kv_head);
        held[i] = Floats(turned).at[head * PADDED_KEY + i % PADDED_KEY];
    }
    barrier();
}

float scores[KEYS_EACH * TILE];

void score_word(int word, uint codes[KEYS_EACH]) {
    EACH(i, KEYS_IN_WORD) {
        float dimensions[KEYS_EACH];
        EACH(k, KEYS_EACH) dimensions[k] = unpack(KEY_TYPE, codes[k], i);
        EACH(q, TILE) {
            float x = held[q * PADDED_KEY + word * KEYS_IN_WORD + i];
            EACH(k, KEYS_EACH) scores[k * TILE + q] = fma(x, dimensions[k], scores[k * TILE + q]);
        }
    }
}

/* An invocation scores KEYS_EACH positions against every query. Loads move up a queue, which keeps
 * them in registers without unrolling the loop. */
void score() {
    float scales[KEYS_EACH];
    uvec2 chunks[KEYS_EACH];
    int slots[KEYS_EACH];
    EACH(k, KEYS_EACH) {
        int place = k * int(THREADS) + int(THREAD);
        slots[k] = slot_of(row, clamp(start + place, seen.x, seen.y - 1));
        chunks[k] = chunk_at(slots[k]);
        scales[k] = score_scale * scale_at(KEY_TYPE, chunks[k], place_of(slots[k]));
        value_scales[place] = scale_at(VALUE_TYPE, chunks[k], VALUE_SCALES_AT + place_of(slots[k]));
        EACH(q, TILE) scores[k * TILE + q] = 0;
    }
    int words = start + int(gl_SubgroupID * SUBGROUP) < seen.y ? KEY_WORDS : 0;
    for (int from = 0; from < words; from += 4 * AHEAD) {
        uvec4 queue[AHEAD * KEYS_EACH];
        EACH(a, AHEAD)
            EACH(k, KEYS_EACH) {
                int at = key_word(slots[k], min(from + 4 * a, KEY_WORDS - 4));
                queue[a * KEYS_EACH + k] = ChunkQuads(chunks[k]).at[at >> 2];
            }
        for (int word = from; word < min(from + 4 * AHEAD, words); word += 4) {
            for (int w = 0; w < 4; w++) {
                uint codes[KEYS_EACH];
                EACH(k, KEYS_EACH) codes[k] = queue[k][w];
                score_word(word + w, codes);
            }
            EACH(i, (AHEAD - 1) * KEYS_EACH) queue[i] = queue[i + KEYS_EACH];
        }
    }
    barrier();
    EACH(k, KEYS_EACH)
        EACH(q, TILE) held[q * SPAN + k * THREADS + THREAD] = scores[k * TILE + q] * scales[k];
    barrier();
}

/* A subgroup turns a query's scores into softmax weights, each multiplied by its value's scale. */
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
            result.at[PADDED_VALUE] = top;
            result.at[PADDED_VALUE + 1] = sum;
        }
    }
    barrier();
}

/* One word of the values at four positions of a draft path, whose slots may differ from its
 * positions. */
uvec4 gather_values(int position, int word) {
    uvec4 quad = uvec4(0);
    for (int p = 0; p < 4; p++) {
        int slot = slot_of(row, position + p);
        quad = uvec4(quad.yzw, Chunk(chunk_at(slot)).at[value_word(slot, word)]);
    }
    return quad;
}

float sums[TILE * VALUES_IN_WORD];

void mix_quad(int position, uvec4 quad) {
    EACH(p, 4) {
        float dimensions[VALUES_IN_WORD];
        EACH(i, VALUES_IN_WORD) dimensions[i] = unpack(VALUE_TYPE, quad[p], i);
        EACH(q, TILE) {
            float weight = held[q * SPAN + position - start + p];
            EACH(i, VALUES_IN_WORD)
                sums[q * VALUES_IN_WORD + i] =
                    fma(weight, dimensions[i], sums[q * VALUES_IN_WORD + i]);
        }
    }
}

/* Four invocations share a word's dimensions, each taking every fourth run of four positions. */
void mix_word(int word, int lane) {
    EACH(i, TILE * VALUES_IN_WORD) sums[i] = 0;
    for (int page = seen.x & -PAGE_TOKENS; page < seen.y; page += PAGE_TOKENS) {
        ChunkQuads chunk = ChunkQuads(chunk_at(min(page, seen.y - 1)));
        uvec4 queue[PAGE_TOKENS / 16];
        EACH(a, PAGE_TOKENS / 16) queue[a] = chunk.at[value_word(16 * a + 4 * lane, word) >> 2];
        for (int block = page; block < min(page + PAGE_TOKENS, seen.y); block += 16) {
            int position = block + 4 * lane;
            bool strays = row.path != 0 && position + 4 > row.committed;
            mix_quad(position, strays ? gather_values(position, word) : queue[0]);
            EACH(a, PAGE_TOKENS / 16 - 1) queue[a] = queue[a + 1];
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
            float total = lane < 2 ? two.x : two.y;
            total += subgroupShuffleXor(lane < 2 ? two.y : two.x, 2);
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
    row = row_at(first / RATIO);
    if (STORES && start + SPAN > row.committed) {
        store_rows(kv_head, row.first, row.end - row.first);
        groupMemoryBarrier();
        barrier();
    }
    seen = ivec2(start + SPAN, start);
    for (int q = 0; q < count; q += RATIO - (first + q) % RATIO) {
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

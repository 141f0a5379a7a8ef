#version 460
/* In a commit, moves the accepted draft path's keys and values to their positions, for head x of
 * one group's layer y. */
#include "common.glsl"

layout(push_constant) uniform Push {
    uvec2 tables;
    uint layer_at, ring_pages;
};

#include "kv.glsl"

/* Where a position's word is in its chunk. Its words are numbered across its keys, its values and
 * their scales. */
int word_at(int slot, int word) {
    if (word < KEY_WORDS) return key_word(slot, word);
    if (word < KEY_WORDS + VALUE_WORDS) return value_word(slot, word - KEY_WORDS);
    bool of_keys = KEY_TYPE != KV_F16 && word == KEY_WORDS + VALUE_WORDS;
    return (of_keys ? 0 : VALUE_SCALES_AT) + place_of(slot);
}

void main() {
    Row row = row_at(Tables(tables).runs[0]);
    uint chunk = gl_WorkGroupID.y * max(ring_pages, 1) * KV_HEADS + gl_WorkGroupID.x;
    /* Root first: each row moves down, into a slot that no later row of the path occupies. */
    for (int to = row.committed; to <= row.position; to++) {
        int from = slot_of(row, to);
        if (from == to) continue;
        Chunk target = Chunk(chunk_of(row, to, chunk)), source = Chunk(chunk_of(row, from, chunk));
        for (int word = int(THREAD); word < CHUNK_WORDS / PAGE_TOKENS; word += int(THREADS))
            target.at[word_at(to, word)] = source.at[word_at(from, word)];
    }
}

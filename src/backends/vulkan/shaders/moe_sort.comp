#version 460
/* Sorts the MoE picks by expert, into tiles of slots that share one reading of the expert's
 * weights. One workgroup. The order of slots is not deterministic, but no row's result depends on
 * it. */
#include "common.glsl"

layout(buffer_reference, buffer_reference_align = 4) coherent buffer Counters { uint at[]; };

layout(push_constant) uniform Push {
    uvec2 picks;
    /* `tile_count` times: the expert, the offset of its first slot in words, its number of slots,
     * and 0. Unused tiles have no slots. The slots follow, each holding the number of a pick. */
    uvec2 tiles;
    uvec2 counters; /* one for each expert */
    uint experts, pick_count, tile_count, height;
};

shared uint tiles_taken, slots_taken;

void meet() {
    memoryBarrierBuffer();
    barrier();
}

void main() {
    Counters next = Counters(counters);
    if (THREAD == 0) {
        tiles_taken = 0;
        slots_taken = 4 * tile_count;
    }
    for (uint expert = THREAD; expert < experts; expert += THREADS) next.at[expert] = 0;
    meet();
    for (uint pick = THREAD; pick < pick_count; pick += THREADS)
        atomicAdd(next.at[Words(picks).at[2 * pick]], 1);
    meet();
    for (uint expert = THREAD; expert < experts; expert += THREADS) {
        uint slots = next.at[expert], first = atomicAdd(slots_taken, slots);
        uint tile = atomicAdd(tiles_taken, (slots + height - 1) / height);
        next.at[expert] = first;
        for (uint at = 0; at < slots; at += height)
            WordQuads(tiles).at[tile++] = uvec4(expert, first + at, min(height, slots - at), 0);
    }
    meet();
    for (uint pick = THREAD; pick < pick_count; pick += THREADS)
        Words(tiles).at[atomicAdd(next.at[Words(picks).at[2 * pick]], 1)] = pick;
    for (uint tile = tiles_taken + THREAD; tile < tile_count; tile += THREADS)
        WordQuads(tiles).at[tile] = uvec4(0);
}

#version 460
/* Sorts the picks by expert, into tiles of seats that share one reading of its weights. One
 * workgroup. The order of seats is left to chance, since no row's result depends on it. */
#include "common.glsl"

layout(buffer_reference, buffer_reference_align = 4) coherent buffer Counters { uint at[]; };

layout(push_constant) uniform Push {
    uvec2 picks;
    /* `tile_count` times: expert, the word of its first seat, seats, 0. Unused tiles have no seats.
     * The seats follow, each the number of a pick. */
    uvec2 tiles;
    uvec2 counters; /* one for each expert */
    uint experts, pick_count, tile_count, height;
};

shared uint tiles_taken, seats_taken;

void meet() {
    memoryBarrierBuffer();
    barrier();
}

void main() {
    Counters next = Counters(counters);
    if (THREAD == 0) {
        tiles_taken = 0;
        seats_taken = 4 * tile_count;
    }
    for (uint expert = THREAD; expert < experts; expert += THREADS) next.at[expert] = 0;
    meet();
    for (uint pick = THREAD; pick < pick_count; pick += THREADS)
        atomicAdd(next.at[Words(picks).at[2 * pick]], 1);
    meet();
    for (uint expert = THREAD; expert < experts; expert += THREADS) {
        uint seats = next.at[expert], first = atomicAdd(seats_taken, seats);
        uint tile = atomicAdd(tiles_taken, (seats + height - 1) / height);
        next.at[expert] = first;
        for (uint at = 0; at < seats; at += height)
            WordQuads(tiles).at[tile++] = uvec4(expert, first + at, min(height, seats - at), 0);
    }
    meet();
    for (uint pick = THREAD; pick < pick_count; pick += THREADS)
        Words(tiles).at[atomicAdd(next.at[Words(picks).at[2 * pick]], 1)] = pick;
    for (uint tile = tiles_taken + THREAD; tile < tile_count; tile += THREADS)
        WordQuads(tiles).at[tile] = uvec4(0);
}

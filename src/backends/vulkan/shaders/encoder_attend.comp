#version 460
/* STEP_ENCODER_ATTEND, as flash attention. 128 threads take 64 queries of one head through each
 * segment that they lie in, 32 keys at a time, counted from the segment's start. Eight threads
 * share four queries: each scores four keys, and then sums every eighth quad of the values.
 * Workgroups: [head][tile of queries]. */
#include "encoder.glsl"

const uint LANES = 8, BANDS = 16, BLOCK = 4 * LANES, TILE = 4 * BANDS;
const uint OWN_QUADS = (QUADS + LANES - 1) / LANES;
const float LOWEST = -3e38;

/* A vec4 here has a number for each of a band's four queries. The spare column avoids bank
 * conflicts. */
shared vec4 tops[LANES][BANDS + 1], weights[BLOCK][BANDS + 1];

uint lane, band;
uvec4 own_rows;
vec4 top, total, mixed[4][OWN_QUADS];

/* Keys from `end` on score LOWEST. */
vec4[4] score_keys(uint first, uint end) {
    FloatQuads queries = kept_head(QUERIES, gl_WorkGroupID.y);
    FloatQuads keys = kept_head(KEYS, gl_WorkGroupID.y);
    uvec4 own_keys = first + lane + LANES * uvec4(0, 1, 2, 3);
    vec4 scores[4] = vec4[4](vec4(0), vec4(0), vec4(0), vec4(0));
    [[dont_unroll]] for (uint quad = 0; quad < QUADS; quad++) {
        vec4 q[4], k[4];
        [[unroll]] for (uint i = 0; i < 4; i++) {
            q[i] = queries.at[quad * job_rows + min(own_rows[i], job_rows - 1)];
            k[i] = keys.at[quad * job_rows + min(own_keys[i], end - 1)];
        }
        [[unroll]] for (uint i = 0; i < 16; i++) {
            uint c = i / 4;
            scores[i % 4] =
                fma(vec4(q[0][c], q[1][c], q[2][c], q[3][c]), vec4(k[i % 4][c]), scores[i % 4]);
        }
    }
    [[unroll]] for (uint i = 0; i < 4; i++)
        if (own_keys[i] >= end) scores[i] = vec4(LOWEST);
    return scores;
}

/* e^x for x <= 0. Flushing to 0 below e^-60 keeps later products from being subnormal. */
vec4 weight_of(vec4 x) { return mix(exp(x), vec4(0), lessThan(x, vec4(-60))); }

void add_block(uint first, uint end) {
    vec4 scores[4] = score_keys(first, end), before = top;
    tops[lane][band] = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
    barrier();
    for (uint i = 0; i < LANES; i++) top = max(top, tops[i][band]);
    [[unroll]] for (uint i = 0; i < 4; i++)
        weights[lane + LANES * i][band] = weight_of(scores[i] - top);
    barrier();

    vec4 fading = weight_of(before - top);
    total *= fading;
    [[unroll]] for (uint i = 0; i < 4 * OWN_QUADS; i++) mixed[i % 4][i / 4] *= fading[i % 4];
    FloatQuads values = kept_head(VALUES, gl_WorkGroupID.y);
    for (uint key = first; key < min(first + BLOCK, end); key++) {
        vec4 weight = weights[key - first][band];
        total += weight;
        [[unroll]] for (uint j = 0; j < OWN_QUADS; j++) {
            vec4 value = values.at[key * QUADS + min(lane + LANES * j, QUADS - 1)];
            [[unroll]] for (uint i = 0; i < 4; i++)
                mixed[i][j] = fma(vec4(weight[i]), value, mixed[i][j]);
        }
    }
}

void write_rows(uint first, uint end) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (own_rows[i] < first || own_rows[i] >= end) continue;
        uint head = (own_rows[i] - first_row) * heads + gl_WorkGroupID.y;
        Floats target = Floats(plus(buffers[0], head, 4 * HEAD_SIZE));
        [[unroll]] for (uint j = 0; j < OWN_QUADS; j++) {
            uint d = 4 * (lane + LANES * j);
            for (uint c = 0; c < 4 && d + c < HEAD_SIZE; c++)
                target.at[d + c] = mixed[i][j][c] / total[i];
        }
    }
}

void main() {
    uint row = first_row + gl_WorkGroupID.x * TILE, tile_end = min(row + TILE, first_row + rows);
    lane = THREAD % LANES;
    band = THREAD / LANES;
    own_rows = row + band + BANDS * uvec4(0, 1, 2, 3);
    do {
        uvec2 segment = Addresses(table).at[min(row, tile_end - 1)];
        top = vec4(LOWEST);
        total = vec4(0);
        [[unroll]] for (uint i = 0; i < 4 * OWN_QUADS; i++) mixed[i % 4][i / 4] = vec4(0);
        for (uint first = segment.x; first < segment.y; first += BLOCK) add_block(first, segment.y);
        write_rows(row, min(segment.y, tile_end));
        row = segment.y;
    } while (row < tile_end);
}

/* What STEP_KEEP and STEP_ENCODER_ATTEND share. A head is padded with zeros to whole quads of
 * floats. */
#include "common.glsl"

layout(constant_id = 1) const uint HEAD_SIZE = 64;
const uint QUADS = (HEAD_SIZE + 3) / 4;
const uint QUERIES = 0, KEYS = 1, VALUES = 2;

/* As `encoder_push` in encode.c. */
layout(push_constant) uniform Push {
    /* Queries and keys are [head][quad][job's row], and values [head][job's row][quad], so that
     * neighbouring threads of STEP_ENCODER_ATTEND read neighbouring quads. */
    uvec2 kept[3];
    uvec2 buffers[3]; /* STEP_KEEP's sources; for attention, the first is the target */
    uvec2 table;      /* STEP_KEEP's rotations, which may be null, or attention's view */
    uint heads, job_rows, first_row, rows;
    float scale;
};

FloatQuads kept_head(uint part, uint head) {
    return FloatQuads(plus(kept[part], head, job_rows * QUADS * 16));
}

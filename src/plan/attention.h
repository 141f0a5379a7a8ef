/* Building a plan's KV groups and RoPEs, and the questions that are asked of them all together. */
#pragma once

#include "plan/step.h"

/* Adds a layer to the group like `shape`, which is added if the plan has none, and names that group
 * and layer in the step. Attention's buffers are widened to fit. `rope` may be NULL; the `layers`
 * and `rope` of `shape` are not read. */
bool plan_add_attention(plan *steps, kv_group shape, const rope_config *rope, attend_step *attend,
                        bough_error *error);

bool plan_has_attention(const plan *steps);
/* The widest window that is kept in a ring, or 0 if there is no ring. */
int plan_ring_window(const plan *steps);

/* A row's rotations are the cosines and then the sines of each of the plan's RoPEs in turn. These
 * count floats. */
int plan_rotations_width(const plan *steps);
int plan_rotation_offset(const plan *steps, rope_id rope);
/* `shift` is as in a batch_row. */
void plan_write_rotations(const plan *steps, int position, const int *shift, float *out);

/* The pairs of a head's dimensions that the group's RoPE rotates; 0 if it has none. */
static inline int plan_rotated_pairs(const plan *steps, const kv_group *group) {
    return group->rope ? steps->ropes[group->rope - 1].dimensions / 2 : 0;
}

#include "plan/attention.h"

#include "base/error.h"

#include <math.h>

/* ---- Building ---- */

static bool same_rope(const rope_config *one, const rope_config *other) {
    bool same = one->dimensions == other->dimensions && one->scale == other->scale;
    for (int j = 0; same && j < one->dimensions / 2; j++)
        same = one->frequency[j] == other->frequency[j] && one->axis[j] == other->axis[j];
    return same;
}

static bool same_group(const kv_group *one, const kv_group *other) {
    return one->heads == other->heads && one->kv_heads == other->kv_heads &&
           one->key_size == other->key_size && one->value_size == other->value_size &&
           one->window == other->window && one->in_ring == other->in_ring &&
           one->rope == other->rope && one->scale == other->scale;
}

/* Returns the next unused id if the plan has no such RoPE. */
static rope_id find_rope(const plan *steps, const rope_config *rope) {
    int index = 0;
    while (index < steps->rope_count && !same_rope(&steps->ropes[index], rope)) index++;
    return index + 1;
}

static void widen_buffers(plan *steps, const kv_group *group) {
    int *widths = steps->widths;
    widths[BUFFER_QUERY] = MAX(widths[BUFFER_QUERY], group->heads * group->key_size);
    widths[BUFFER_KEY] = MAX(widths[BUFFER_KEY], group->kv_heads * group->key_size);
    widths[BUFFER_VALUE] = MAX(widths[BUFFER_VALUE], group->kv_heads * group->value_size);
    widths[BUFFER_ATTENDED] = MAX(widths[BUFFER_ATTENDED], group->heads * group->value_size);
    widths[BUFFER_ATTEND_GATE] = widths[BUFFER_ATTENDED];
}

bool plan_add_attention(plan *steps, kv_group shape, const rope_config *rope, attend_step *attend,
                        bough_error *error) {
    INVARIANT(shape.kv_heads > 0 && shape.heads % shape.kv_heads == 0);
    INVARIANT(MAX(shape.key_size, shape.value_size) <= MAX_HEAD_SIZE);
    INVARIANT((shape.window || !shape.in_ring) && (!rope || rope->dimensions <= shape.key_size));
    shape.layers = 0;
    shape.rope = rope ? find_rope(steps, rope) : 0;
    int index = 0;
    while (index < steps->group_count && !same_group(&steps->groups[index], &shape)) index++;
    if (index == MAX_KV_GROUPS)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "a model can have at most %d kinds of attention layer", MAX_KV_GROUPS);
    if (index == steps->group_count) steps->groups[steps->group_count++] = shape;
    if (rope && shape.rope > steps->rope_count) steps->ropes[steps->rope_count++] = *rope;
    widen_buffers(steps, &shape);
    attend->group = index;
    attend->kv_layer = steps->groups[index].layers++;
    return true;
}

/* ---- Questions ---- */

bool plan_has_attention(const plan *steps) {
    for (int i = 0; i < steps->group_count; i++)
        if (steps->groups[i].layers) return true;
    return false;
}

int plan_ring_window(const plan *steps) {
    int widest = 0;
    for (const kv_group *group = steps->groups; group < steps->groups + steps->group_count; group++)
        if (group->layers && group->in_ring) widest = MAX(widest, group->window);
    return widest;
}

/* ---- RoPE ---- */

int plan_rotation_offset(const plan *steps, rope_id rope) {
    int floats = 0;
    for (int i = 0; i < rope - 1; i++) floats += steps->ropes[i].dimensions;
    return floats;
}

int plan_rotations_width(const plan *steps) {
    return plan_rotation_offset(steps, steps->rope_count + 1);
}

void plan_write_rotations(const plan *steps, int position, const int *shift, float *out) {
    for (const rope_config *rope = steps->ropes; rope < steps->ropes + steps->rope_count; rope++) {
        int pairs = rope->dimensions / 2;
        for (int j = 0; j < pairs; j++) {
            /* The angle is rounded to F32, as it was when the model was trained. */
            float angle = (float)(position + shift[rope->axis[j]]) * rope->frequency[j];
            out[j] = cosf(angle) * rope->scale;
            out[pairs + j] = sinf(angle) * rope->scale;
        }
        out += rope->dimensions;
    }
}

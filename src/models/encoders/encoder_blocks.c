#include "models/encoders/encoder_blocks.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    char text[64];
} joined_name;

static joined_name join(const char *first, const char *second) {
    joined_name name;
    snprintf(name.text, sizeof name.text, "%s%s", first, second);
    return name;
}

void declare_encoder(builder *build, encoder_shape shape) {
    static const buffer_id as_wide_as_x[] = {BUFFER_RESIDUAL, BUFFER_PREPARED, BUFFER_QUERY,
                                             BUFFER_KEY,      BUFFER_VALUE,    BUFFER_ATTENDED};
    plan *out = build->out;
    for (size_t i = 0; i < COUNT_OF(as_wide_as_x); i++) out->widths[as_wide_as_x[i]] = shape.hidden;
    out->widths[BUFFER_INNER] = shape.feed_forward;
    out->encoder.heads = shape.heads;
    out->encoder.head_size = shape.hidden / shape.heads;
    out->encoder.attention_scale = 1 / sqrtf((float)out->encoder.head_size);
    out->encoder.most_rows = shape.most_rows;
    out->encoder.output = shape.output;
}

void emit_layer_norm(builder *build, const char *name, buffer_id in, buffer_id out, float epsilon) {
    int width = build->out->widths[in];
    weight_id weights = bind_vector(build, join(name, ".weight").text, width);
    weight_id bias = bind_vector(build, join(name, ".bias").text, width);
    emit(build, (step){STEP_LAYER_NORM, .layer_norm = {in, out, weights, bias, epsilon}});
}

void emit_activated(builder *build, const char *name, buffer_id in, buffer_id out,
                    activation activate) {
    project_step projection = {in};
    add_product(build, &projection, name, out);
    projection.products[0].activate = activate;
    emit(build, (step){STEP_PROJECT, .project = projection});
}

void emit_self_attention(builder *build, const char *prefix, const char *norm, const char *output,
                         float epsilon, encoder_attend_step attention) {
    size_t first = build->out->step_count;
    if (norm) emit_layer_norm(build, norm, BUFFER_RESIDUAL, BUFFER_PREPARED, epsilon);
    project_step inputs = {norm ? BUFFER_PREPARED : BUFFER_RESIDUAL};
    add_product(build, &inputs, join(prefix, "attn_q").text, BUFFER_QUERY);
    add_product(build, &inputs, join(prefix, "attn_k").text, BUFFER_KEY);
    add_product(build, &inputs, join(prefix, "attn_v").text, BUFFER_VALUE);
    emit(build, (step){STEP_PROJECT, .project = inputs});
    /* Start a new stage, so that no row overwrites its kept keys and values while another row still
     * needs them for the previous layer's attention. */
    if (!build->failed) build->out->steps[first].waits = true;
    emit(build, (step){STEP_KEEP, .attention = attention});
    emit(build, (step){STEP_ENCODER_ATTEND, .attention = attention, .waits = true});
    emit_output(build, join(prefix, output).text, BUFFER_ATTENDED, BUFFER_RESIDUAL);
}

void emit_merge(builder *build, int rows, bool interleaved) {
    build->out->widths[BUFFER_MERGED] = rows * build->out->widths[BUFFER_RESIDUAL];
    emit(build, (step){STEP_MERGE, .merge = {rows, interleaved}, .waits = true});
}

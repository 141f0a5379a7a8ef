/* The parts that encoders share. */
#pragma once

#include "models/blocks.h"

typedef struct {
    int hidden, feed_forward, heads; /* heads divides hidden */
    int most_rows;
    /* The caller sets the width of this buffer, of FEATURES, and of the buffers after a merge. */
    buffer_id output;
} encoder_shape;

void declare_encoder(builder *build, encoder_shape shape);

/* out = layer_norm(in), with NAME.weight and NAME.bias */
void emit_layer_norm(builder *build, const char *name, buffer_id in, buffer_id out, float epsilon);

/* out = activate(name(in)). For out += name(in), there is emit_output. */
void emit_activated(builder *build, const char *name, buffer_id in, buffer_id out,
                    activation activate);

/* x += output(attend(attn_q(n), attn_k(n), attn_v(n))), each name after `prefix`.
 * n = layer_norm(x) by `norm`, or x itself if that is NULL. */
void emit_self_attention(builder *build, const char *prefix, const char *norm, const char *output,
                         float epsilon, encoder_attend_step attention);

void emit_merge(builder *build, int rows, bool interleaved);

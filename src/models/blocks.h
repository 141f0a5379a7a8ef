/* The parts that decoder families share. Each binds its tensors by GGUF's names and emits steps. */
#pragma once

#include "checkpoint/config/layers.h"
#include "models/builder.h"

#define OUTPUT_NORM "output_norm.weight"

void declare_decoder(const model_config *config, plan *out);
/* Declares the plan's shapes, and emits x = table[token]. */
void emit_embedding(builder *build, bool normed);

/* Moves on to the first layer, or the next, and returns false after the last. Between layers, it
 * emits the steps that copy out hidden states for a drafter. */
bool next_layer(builder *build);

/* Starts a projection whose input is norm(x). add_product then adds its matmuls. */
project_step of_normed_residual(builder *build, const char *norm);
void add_product(builder *build, project_step *projection, const char *name, buffer_id out);

typedef struct {
    bool head_norms, rotated, gated, two_way;
    int first_key;
} attention_options;

/* ATTENDED = attend(q(n), k(n), v(n)), with n = norm(x), or the input that is given */
attend_step emit_attention(builder *build, attention_options options);
attend_step emit_attention_of(builder *build, project_step inputs, attention_options options);

/* In the last layer, drops the rows that want no logits. Once that layer's KV or state is stored,
 * nothing else needs them. */
void emit_selection(builder *build, buffer_id mixed);

/* INNER = silu(gate(n)) * up(n), which is SwiGLU, with n as for attention */
void emit_gated(builder *build, const char *norm, const char *gate, const char *up);
void emit_gated_of(builder *build, project_step inputs, const char *gate, const char *up);

/* x += down(silu(gate(n)) * up(n)), with n = norm(x) */
void emit_feed_forward(builder *build, const char *norm);

/* x += the config's experts, of n = norm(x). `routed` brings the gating, the routing rule and the
 * kind of shared expert. */
void emit_moe(builder *build, const char *norm, moe_step routed);

/* x += residual_scale * name(in), or branch = name(in) if `out` is BUFFER_BRANCH */
void emit_output(builder *build, const char *name, buffer_id in, buffer_id out);

/* out[offset...] = norm(in), for inputs as wide as x; `norm` may be NULL */
void emit_copy(builder *build, buffer_id in, const char *norm, buffer_id out, int offset);

/* logits = head(norm(x)) */
void emit_head(builder *build);

/* The Llama decoder. Qwen2 is the same with biases on Q, K and V; Qwen3 norms each Q and K head. */
#include "model/families.h"

#include <math.h>

static void declare_shapes(builder *build) {
    const model_config *config = build->config;
    plan *out = build->out;
    out->widths[BUFFER_RESIDUAL] = config->hidden;
    out->widths[BUFFER_QUERY] = out->widths[BUFFER_ATTENDED] = config->heads * config->head_size;
    out->widths[BUFFER_KEY] = out->widths[BUFFER_VALUE] = config->kv_heads * config->head_size;
    out->widths[BUFFER_INNER] = config->feed_forward;
    out->widths[BUFFER_LOGITS] = config->vocabulary;
    out->kv_layers = config->layers;
    out->heads = config->heads;
    out->kv_heads = config->kv_heads;
    out->head_size = config->head_size;
    out->norm_epsilon = config->norm_epsilon;
    out->attention_scale = 1 / sqrtf((float)config->head_size);
    out->rope = config->rope;
}

static project_step normed_residual(builder *build, const char *norm) {
    return (project_step){BUFFER_RESIDUAL, bind_vector(build, norm, build->config->hidden)};
}

static void add_product(builder *build, project_step *projection, const char *name, buffer_id out) {
    projection->products[projection->count++] = bind_product(build, name, projection->in, out);
}

static void add_to_residual(builder *build, const char *name, buffer_id in) {
    project_step projection = {in};
    add_product(build, &projection, name, BUFFER_RESIDUAL);
    projection.products[0].accumulate = true;
    emit(build, (step){STEP_PROJECT, .project = projection});
}

/* x += output(attend(q(n), k(n), v(n))), with n = norm(x) */
static void attention(builder *build, bool head_norms) {
    project_step qkv = normed_residual(build, "attn_norm.weight");
    add_product(build, &qkv, "attn_q", BUFFER_QUERY);
    add_product(build, &qkv, "attn_k", BUFFER_KEY);
    add_product(build, &qkv, "attn_v", BUFFER_VALUE);
    emit(build, (step){STEP_PROJECT, .project = qkv});

    attend_step attend = {build->layer};
    if (head_norms) {
        attend.query_norm = bind_vector(build, "attn_q_norm.weight", build->config->head_size);
        attend.key_norm = bind_vector(build, "attn_k_norm.weight", build->config->head_size);
    }
    emit(build, (step){STEP_ATTEND, .attend = attend});
    /* Once the last keys are stored, a row matters only for its own logits. */
    if (build->layer == build->config->layers - 1) emit(build, (step){STEP_SELECT});
    add_to_residual(build, "attn_output", BUFFER_ATTENDED);
}

/* x += down(silu(gate(n)) * up(n)), with n = norm(x) */
static void feed_forward(builder *build) {
    project_step gated = normed_residual(build, "ffn_norm.weight");
    add_product(build, &gated, "ffn_gate", BUFFER_INNER);
    add_product(build, &gated, "ffn_up", BUFFER_INNER);
    emit(build, (step){STEP_GATED, .project = gated});
    add_to_residual(build, "ffn_down", BUFFER_INNER);
}

static void decoder(builder *build, bool head_norms) {
    const model_config *config = build->config;
    declare_shapes(build);
    weight_id table = bind_matrix(build, "token_embd.weight", config->vocabulary, config->hidden);
    emit(build, (step){STEP_EMBED, .embed = {table}});

    for (build->layer = 0; build->layer < config->layers; build->layer++) {
        attention(build, head_norms);
        feed_forward(build);
    }

    build->layer = NO_LAYER;
    project_step head = normed_residual(build, "output_norm.weight");
    add_product(build, &head, builder_has(build, "output.weight") ? "output" : "token_embd",
                BUFFER_LOGITS);
    emit(build, (step){STEP_PROJECT, .project = head});
}

void build_llama(builder *build) { decoder(build, false); }
void build_qwen3(builder *build) { decoder(build, true); }

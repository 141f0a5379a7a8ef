#include "models/blocks.h"

#include "plan/attention.h"

#include <math.h>

void declare_decoder(const model_config *config, plan *out) {
    int *widths = out->widths;
    widths[BUFFER_RESIDUAL] = widths[BUFFER_BRANCH] = config->hidden;
    widths[BUFFER_INNER] =
        config->experts.count ? config->experts.shared_width : config->feed_forward;
    widths[BUFFER_LOGITS] = config->vocabulary;
    out->norm_epsilon = config->norm_epsilon;
}

void emit_embedding(builder *build, bool normed) {
    const model_config *config = build->config;
    declare_decoder(config, build->out);
    weight_id table =
        bind_matrices(build, "token_embd.weight", 1, config->vocabulary, config->hidden);
    emit(build, (step){STEP_EMBED, .embed = {table, normed, config->embedding_scale}});
}

bool next_layer(builder *build) {
    int passed = build->layer + 1, hidden = build->config->hidden;
    const draft_config *drafter = build->drafter;
    build->layer = NO_LAYER;
    for (int i = 0; drafter && i < drafter->target_layer_count; i++)
        if (drafter->hidden_state_layers[i] == passed)
            emit_copy(build, BUFFER_RESIDUAL, drafter->kind == NETWORK_MTP ? OUTPUT_NORM : NULL,
                      BUFFER_HIDDEN_STATES, i * hidden);
    if (passed < build->config->layers)
        build->layer = passed;
    else if (build->selects_last)
        emit(build, (step){STEP_SELECT, .selected = BUFFER_RESIDUAL});
    return build->layer != NO_LAYER;
}

project_step of_normed_residual(builder *build, const char *norm) {
    return (project_step){BUFFER_RESIDUAL, bind_vector(build, norm, build->config->hidden)};
}

void add_product(builder *build, project_step *projection, const char *name, buffer_id out) {
    projection->products[projection->count++] = bind_product(build, name, projection->in, out);
}

attend_step emit_attention(builder *build, attention_options options) {
    return emit_attention_of(build, of_normed_residual(build, "attn_norm.weight"), options);
}

/* Gives the step a place in the KV group that suits the current layer. */
static void join_group(builder *build, bool rotated, attend_step *attend) {
    const model_config *config = build->config;
    bool sliding = config->layer_kinds[build->layer] == LAYER_SLIDING;
    float usual_scale = 1 / sqrtf((float)config->head_size);
    /* A drafter keeps even its sliding-window KV in pages, so that it can resume from any cached
     * page that the model can. */
    const kv_group shape = {.heads = config->heads,
                            .kv_heads = config->kv_heads,
                            .key_size = config->head_size,
                            .value_size = config->head_size,
                            .window = sliding ? config->window : 0,
                            .in_ring = sliding && !build->target,
                            .scale = config->attention_scale > 0 ? config->attention_scale
                                                                 : usual_scale};
    const rope_config *rope = rotated ? &config->rope : NULL;
    build->failed =
        build->failed || !plan_add_attention(build->out, shape, rope, attend, build->error);
}

attend_step emit_attention_of(builder *build, project_step inputs, attention_options options) {
    attend_step attend = {
        .first_key = options.first_key, .gated = options.gated, .two_way = options.two_way};
    join_group(build, options.rotated, &attend);
    add_product(build, &inputs, "attn_q", BUFFER_QUERY);
    add_product(build, &inputs, "attn_k", BUFFER_KEY);
    add_product(build, &inputs, "attn_v", BUFFER_VALUE);
    if (options.gated) add_product(build, &inputs, "attn_gate", BUFFER_ATTEND_GATE);
    emit(build, (step){STEP_PROJECT, .project = inputs});

    if (options.head_norms) {
        attend.query_norm = bind_vector(build, "attn_q_norm.weight", build->config->head_size);
        attend.key_norm = bind_vector(build, "attn_k_norm.weight", build->config->head_size);
    }
    emit(build, (step){STEP_ATTEND, .attend = attend});
    emit_selection(build, BUFFER_ATTENDED);
    return attend;
}

void emit_selection(builder *build, buffer_id mixed) {
    if (build->layer == build->config->layers - 1 && !build->selects_last)
        emit(build, (step){STEP_SELECT, .selected = mixed});
}

void emit_gated(builder *build, const char *norm, const char *gate, const char *up) {
    emit_gated_of(build, of_normed_residual(build, norm), gate, up);
}

void emit_gated_of(builder *build, project_step inputs, const char *gate, const char *up) {
    add_product(build, &inputs, gate, BUFFER_INNER);
    add_product(build, &inputs, up, BUFFER_INNER);
    emit(build, (step){STEP_GATED, .project = inputs});
}

void emit_feed_forward(builder *build, const char *norm) {
    emit_gated(build, norm, "ffn_gate", "ffn_up");
    emit_output(build, "ffn_down", BUFFER_INNER, BUFFER_RESIDUAL);
}

void emit_moe(builder *build, const char *norm, moe_step routed) {
    const model_config *config = build->config;
    int count = config->experts.count, width = config->experts.width, hidden = config->hidden;
    build->out->experts = config->experts;
    build->out->widths[BUFFER_ROUTES] = count;
    project_step router = of_normed_residual(build, norm);
    add_product(build, &router, "ffn_gate_inp", BUFFER_ROUTES);
    if (routed.shared == SHARED_GATED) {
        build->out->widths[BUFFER_SHARED_GATE] = 1;
        add_product(build, &router, "ffn_gate_inp_shexp", BUFFER_SHARED_GATE);
    }
    emit(build, (step){STEP_PROJECT, .project = router});

    if (routed.shared != SHARED_NONE) {
        emit_gated(build, norm, "ffn_gate_shexp", "ffn_up_shexp");
        emit_output(build, "ffn_down_shexp", BUFFER_INNER, BUFFER_BRANCH);
    }
    routed.norm = router.norm;
    routed.gate = bind_matrices(build, "ffn_gate_exps.weight", count, width, hidden);
    routed.up = bind_matrices(build, "ffn_up_exps.weight", count, width, hidden);
    routed.down = bind_matrices(build, "ffn_down_exps.weight", count, hidden, width);
    routed.scale = config->residual_scale;
    emit(build, (step){STEP_MOE, .moe = routed});
}

void emit_output(builder *build, const char *name, buffer_id in, buffer_id out) {
    project_step projection = {in};
    add_product(build, &projection, name, out);
    projection.products[0].accumulate = out == BUFFER_RESIDUAL;
    if (out == BUFFER_RESIDUAL) projection.products[0].scale = build->config->residual_scale;
    emit(build, (step){STEP_PROJECT, .project = projection});
}

void emit_copy(builder *build, buffer_id in, const char *norm, buffer_id out, int offset) {
    weight_id weights = norm ? bind_vector(build, norm, build->config->hidden) : 0;
    emit(build, (step){STEP_COPY, .copy = {in, out, offset, weights}});
}

void emit_head(builder *build) {
    project_step head = of_normed_residual(build, OUTPUT_NORM);
    add_product(build, &head, builder_has(build, "output.weight") ? "output" : "token_embd",
                BUFFER_LOGITS);
    head.products[0].scale = build->config->logit_scale;
    head.products[0].cap = build->config->logit_cap;
    emit(build, (step){STEP_PROJECT, .project = head});
}

/* The block drafters, which draft several tokens in one pass. Qwen3 layers run on a block of the
 * anchor token and mask tokens, and attend to keys and values that are projected straight from the
 * target's hidden states. DFlash 2 adds a convolution around each half of a layer, and a selector;
 * DSpark adds a Markov head and a confidence head. */
#include "models/drafters/dflash_config.h"
#include "models/drafters/draft_blocks.h"

static const name_row MODEL_TENSORS[] = {
    /* An embedding table in a drafter's files is a frozen copy of its target's. */
    {"token_embd", "embed_tokens", PART_UNUSED},
    {"d2t", "d2t", PART_UNUSED, .whole = true},
    {"fc", "fc", PART_FINE, INPUT_HIDDEN_STATES},
    {"fc", "encoder.fc", PART_FINE, INPUT_HIDDEN_STATES},
    {"enc.output_norm", "hidden_norm"},
    {"enc.output_norm", "encoder.output_norm_enc"},
    {"selector_hidden", "candidate_selector.hidden_projection", PART_FINE},
    {"selector_predecessor", "candidate_selector.predecessor_codebook", PART_FINE, INPUT_RANK},
    {"selector_successor", "candidate_selector.successor_codebook", PART_FINE, INPUT_RANK},
    {"selector_predecessor.weight", "candidate_selector.predecessor_codebook", PART_FINE,
     .whole = true},
    {"selector_successor.weight", "candidate_selector.successor_codebook", PART_FINE,
     .whole = true},
    {"markov_w1", "markov_head.markov_w1", PART_FINE, INPUT_RANK},
    {"markov_w2", "markov_head.markov_w2", PART_FINE, INPUT_RANK},
    {"conf_proj", "confidence_head.proj"},
    {0},
};

static const name_row LAYER_TENSORS[] = {
    {"attn_conv_base", "attention_conv.base_kernel", PART_BASE_KERNEL, .whole = true},
    {"ffn_conv_base", "mlp_conv.base_kernel", PART_BASE_KERNEL, .whole = true},
    {"attn_conv_proj", "attention_conv.kernel_projection"},
    {"ffn_conv_proj", "mlp_conv.kernel_projection"},
    {0},
};

/* The tensor names in one half of a layer: its attention or its feed-forward block. */
typedef struct {
    const char *norm, *kernels, *base, *output;
    buffer_id mixed;
} half;

static const half ATTENTION = {"attn_norm.weight", "attn_conv_proj", "attn_conv_base",
                               "attn_output", BUFFER_ATTENDED};
static const half FEED_FORWARD = {"ffn_norm.weight", "ffn_conv_proj", "ffn_conv_base", "ffn_down",
                                  BUFFER_INNER};

static void convolve(builder *build, const half *names, int side, buffer_id out) {
    const draft_config *draft = &build->config->draft;
    weight_id base = bind_table(build, names->base, 2 * draft->conv_taps, build->config->hidden);
    emit(build,
         (step){STEP_CONVOLVE, .convolve = {base, side, draft->conv_taps, draft->conv_group, out}});
}

/* The half's input: norm(x), or its convolution. */
static project_step enter(builder *build, const half *names) {
    if (!build->config->draft.conv_taps) return of_normed_residual(build, names->norm);
    emit_copy(build, BUFFER_RESIDUAL, names->norm, BUFFER_BRANCH, 0);
    emit_output(build, names->kernels, BUFFER_BRANCH, BUFFER_KERNELS);
    convolve(build, names, 0, BUFFER_PREPARED);
    return (project_step){BUFFER_PREPARED};
}

/* x += the half's output, or its convolution */
static void leave(builder *build, const half *names) {
    bool convolved = build->config->draft.conv_taps;
    emit_output(build, names->output, names->mixed, convolved ? BUFFER_BRANCH : BUFFER_RESIDUAL);
    if (convolved) convolve(build, names, 1, BUFFER_RESIDUAL);
}

static void selector(builder *build) {
    int rank = build->config->draft.selector_rank, logits = build->out->widths[BUFFER_LOGITS];
    build->out->widths[BUFFER_HIDDEN_STATES] = rank;
    project_step gates = of_normed_residual(build, OUTPUT_NORM);
    add_product(build, &gates, "selector_hidden", BUFFER_HIDDEN_STATES);
    emit(build, (step){STEP_PROJECT, .project = gates});
    build->heads->before =
        bind_on_host(build, "selector_predecessor.weight", build->config->vocabulary, rank);
    build->heads->after = bind_on_host(build, "selector_successor.weight", logits, rank);
}

static void markov_head(builder *build) {
    int rank = build->config->draft.markov_rank, logits = build->out->widths[BUFFER_LOGITS];
    build->heads->before = bind_on_host(build, "markov_w1.weight", build->config->vocabulary, rank);
    build->heads->after = bind_on_host(build, "markov_w2.weight", logits, rank);
}

static void confidence_head(builder *build) {
    int hidden = build->config->hidden;
    bool alone = builder_find(build, "conf_proj.weight")->columns == hidden;
    build->out->widths[BUFFER_HIDDEN_STATES] = hidden;
    emit_copy(build, BUFFER_RESIDUAL, OUTPUT_NORM, BUFFER_HIDDEN_STATES, 0);
    build->heads->confidence = bind_on_host(
        build, "conf_proj.weight", 1, hidden + (alone ? 0 : build->config->draft.markov_rank));
    if (builder_has(build, "conf_proj.bias"))
        build->heads->confidence_bias = bind_on_host(build, "conf_proj.bias", 1, 1);
}

static void build_dflash(builder *build) {
    const model_config *config = build->config;
    const draft_config *draft = &config->draft;
    int *widths = build->out->widths;
    widths[BUFFER_FEATURES] = draft->target_layer_count * config->hidden;
    if (draft->conv_taps) {
        widths[BUFFER_PREPARED] = config->hidden;
        widths[BUFFER_KERNELS] = 2 * draft->conv_taps * (config->hidden / draft->conv_group);
    }
    build->selects_last = true;

    build->skipped = UNLESS_STORING;
    emit_borrowed_embedding(build);
    build->skipped = ONLY_STORING;
    emit_fusion(build, "fc", BUFFER_FEATURES);
    project_step context = of_normed_residual(build, "enc.output_norm.weight");
    build->skipped = UNLESS_STORING;
    while (next_layer(build)) {
        attention_options options = {.head_norms = true,
                                     .rotated = true,
                                     .two_way = !draft->causal[config->layer_kinds[build->layer]]};
        emit_store(build, context, emit_attention_of(build, enter(build, &ATTENTION), options));
        leave(build, &ATTENTION);
        emit_gated_of(build, enter(build, &FEED_FORWARD), "ffn_gate", "ffn_up");
        leave(build, &FEED_FORWARD);
    }
    emit_draft_head(build);
    if (draft->markov_rank) markov_head(build);
    if (draft->selector_rank)
        selector(build);
    else if (builder_has(build, "conf_proj.weight"))
        confidence_head(build);
}

const model_family DFLASH = {
    .gguf_name = "dflash",
    .role = FAMILY_DRAFTER,
    .defaults = {.context = 32768, .head_size = 128, .norm_epsilon = 1e-6F},
    /* A drafter's config may inherit partial_rotary_factor from its target's. */
    .rope = {.ignores_share = true},
    .tensors = {MODEL_TENSORS, LAYER_TENSORS},
    .recognise = dflash_recognise,
    .check_class = dflash_check_class,
    .read_config = dflash_read_config,
    .build = build_dflash,
};

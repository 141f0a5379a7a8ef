#include "models/drafters/draft_blocks.h"

/* The shortlist keeps the first and last tokens of the vocabulary, because BPE ids run from common
 * tokens to rare ones, and control tokens come last. */
enum { COMMON_TOKENS = 98304, LAST_TOKENS = 2048, LEAST_GAP = 16384 };
_Static_assert(COMMON_TOKENS % GAP_UNIT == 0, "a gap starts at a whole unit");

void emit_borrowed_embedding(builder *build) {
    declare_decoder(build->config, build->out);
    embed_step embed = {borrow(build, build->target->steps[0].embed.table, 0, 0),
                        .scale = build->config->embedding_scale};
    emit(build, (step){STEP_EMBED, .embed = embed});
}

void emit_fusion(builder *build, const char *name, buffer_id in) {
    project_step fusion = {in};
    add_product(build, &fusion, name, BUFFER_RESIDUAL);
    emit(build, (step){STEP_PROJECT, .project = fusion});
}

void emit_store(builder *build, project_step inputs, attend_step attend) {
    unsigned skipped = build->skipped;
    build->skipped = ONLY_STORING;
    add_product(build, &inputs, "attn_k", BUFFER_KEY);
    add_product(build, &inputs, "attn_v", BUFFER_VALUE);
    emit(build, (step){STEP_PROJECT, .project = inputs});
    emit(build, (step){STEP_STORE, .attend = attend});
    build->skipped = skipped;
}

static void emit_scores(builder *build, weight_id matrix, unsigned skipped) {
    project_step head = of_normed_residual(build, OUTPUT_NORM);
    head.products[head.count++] =
        (product){matrix, .out = BUFFER_LOGITS, .scale = build->config->logit_scale,
                  .cap = build->config->logit_cap};
    build->skipped = UNLESS_STORING | skipped;
    emit(build, (step){STEP_PROJECT, .project = head});
    build->skipped = UNLESS_STORING;
}

void emit_draft_head(builder *build) {
    const model_config *config = build->config;
    int scored = config->draft.scored;
    if (scored) {
        build->out->widths[BUFFER_LOGITS] = scored;
        emit_scores(build, bind_matrices(build, "output.weight", 1, scored, config->hidden), 0);
        return;
    }
    const plan *target = build->target;
    weight_id head = target->steps[target->step_count - 1].project.products[0].matrix;
    emit_scores(build, borrow(build, head, 0, 0), 1 << PASS_SHORTLIST);
    int gap = (config->vocabulary - COMMON_TOKENS - LAST_TOKENS) / GAP_UNIT * GAP_UNIT;
    if (gap < LEAST_GAP) return;
    build->heads->gap_start = COMMON_TOKENS;
    build->heads->gap_rows = gap;
    emit_scores(build, borrow(build, head, COMMON_TOKENS, gap), 1 << PASS_WHOLE);
}

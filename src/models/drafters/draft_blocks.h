/* The parts that drafters share. */
#pragma once

#include "models/blocks.h"
#include "plan/batch.h"

/* Values for builder.skipped: the kinds of pass that leave a step out. */
enum { UNLESS_STORING = 1 << PASS_STORE, ONLY_STORING = 1 << PASS_WHOLE | 1 << PASS_SHORTLIST };

/* Declares the plan's shapes, and emits x = table[token], with the target's table. */
void emit_borrowed_embedding(builder *build);

/* x = name(in) */
void emit_fusion(builder *build, const char *name, buffer_id in);

/* For PASS_STORE: stores k(input) and v(input) where `attend` will look for them. */
void emit_store(builder *build, project_step inputs, attend_step attend);

/* logits = head(norm(x)), with the drafter's own head or the target's */
void emit_draft_head(builder *build);

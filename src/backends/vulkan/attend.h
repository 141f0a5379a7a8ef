/* STEP_ATTEND and STEP_STORE, and the sizes of the KV cache's pages and sliding-window rings. */
#pragma once

#include "backends/vulkan/executor.h"

/* Fails if the shaders cannot run one of the plan's KV groups. */
bool attend_check(const plan *model, bough_error *error);

uint64_t attend_page_bytes(const plan *model);
uint64_t attend_ring_bytes(const plan *model); /* the first part of a state */
uint64_t attend_scratch_bytes(const plan *model);

/* Divides a pass's attention among workgroups. Call it before adding any other list to the tables.
 * For each KV group in the pass, it sets in the shape: `spans`; `tile`, the number of queries that
 * read a key together; and `stores_at_once`, if the sequences have so few rows that storing their
 * KV needs no dispatch of its own. */
void attend_share_out(gpu_executor *self, pass_shape *shape);

void attend_record(const gpu_executor *self, const frame *pass, const pass_shape *shape,
                   const step *current);
void attend_record_commit(const gpu_executor *self, gpu_commands *list);

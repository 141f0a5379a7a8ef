/* STEP_ATTEND and STEP_STORE, and how keys and values take up pages and states. */
#pragma once

#include "backends/vulkan/executor.h"

enum { MAX_GROUP = 256 }; /* heads for one KV head */

uint64_t attend_page_bytes(const plan *model);
uint64_t attend_ring_bytes(const plan *model); /* the first part of a state */
uint64_t attend_scratch_bytes(const plan *model);

/* Shares a pass's attention out among workgroups. Its lists must be the tables' first. It sets the
 * shape's `spans`; `tile`, the queries that read a key together; and `stores_at_once`, if the
 * sequences have so few rows that storing them needs no dispatch of its own. */
void attend_share_out(gpu_executor *self, pass_shape *shape);

void attend_record(const gpu_executor *self, const frame *pass, const pass_shape *shape,
                   const step *current);
void attend_record_commit(const gpu_executor *self, gpu_commands *list);

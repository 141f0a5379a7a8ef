/* STEP_DELTANET: Gated DeltaNet (linear attention), with one recurrence for prefill, decoding and
 * draft trees. */
#pragma once

#include "backends/cpu/executor.h"

deltanet_state *deltanet_open(const executor *cpu, bough_error *error);
void deltanet_close(deltanet_state *state);
/* Adds the recurrent state and the tape. */
void deltanet_add_needs(const plan *model, memory_needs *needs);
bool deltanet_reserve(deltanet_state *state, int sequences, bough_error *error);
void deltanet_transfer(const deltanet_state *state, int sequence, transfer *move);

void deltanet_run(executor *cpu, const deltanet_step *deltanet);
/* Advances an unsettled sequence's state by the accepted rows, path[0..count), of the last pass. */
void deltanet_commit(executor *cpu, const int *path, int count);

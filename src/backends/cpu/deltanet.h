/* STEP_RECUR: Gated DeltaNet, with one recurrence for prefill, decoding and trees. */
#pragma once

#include "backends/cpu/executor.h"

recur_state *recur_open(const executor *cpu, bough_error *error);
void recur_close(recur_state *state);
/* What one sequence holds, for all layers. */
size_t recur_state_bytes(const recur_state *state);
bool recur_reserve(recur_state *state, int sequences, bough_error *error);
void recur_carry(const recur_state *state, int sequence, transfer *move);

void recur_run(executor *cpu, const recur_step *recur);
/* Folds the last pass's rows path[0..count) of an unsettled sequence into its state. */
void recur_commit(executor *cpu, const int *path, int count);

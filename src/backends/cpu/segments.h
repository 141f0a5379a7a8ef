/* An encoder's attention: STEP_KEEP and STEP_ENCODER_ATTEND, for the rows of a piece. */
#pragma once

#include "backends/cpu/executor.h"

/* `kept` has room for the job's queries, keys and values, each as [head][row][head_size]. */
void segments_keep(const executor *cpu, const encoder_piece *piece, encoder_attend_step attention,
                   float *kept);
void segments_attend(const executor *cpu, const encoder_piece *piece, encoder_attend_step attention,
                     float *kept);

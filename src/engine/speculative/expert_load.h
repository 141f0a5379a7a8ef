/* What rows cost in a mixture of experts. A pass reads an expert once for all the rows that pick
 * it, so a row pays in full only for the experts that it adds. */
#pragma once

#include "plan/step.h"

/* All zero for a dense model. */
typedef struct {
    int count, used;
    double share; /* of the weights that a pass of one row reads, the part that is in experts */
} expert_load;

expert_load expert_load_of(const plan *steps);
/* The weights that a pass of this many rows is expected to read, with one row's as 1. */
double expert_load_reads(const expert_load *load, int rows);

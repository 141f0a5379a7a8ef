/* Keeps what a speculator has learnt for the next start: the cost of rows, and the acceptance model
 * and drafter policy of the scope that has no name. Nothing of other scopes is kept. What is
 * restored goes on learning, so a wrong calibration is soon corrected. */
#pragma once

#include "base/tuning.h"
#include "engine/load/model.h"
#include "engine/speculative/speculator.h"

enum {
    CALIBRATION_NUMBERS =
        COST_NUMBERS + ACCEPTANCE_TABLES * ACCEPTANCE_NUMBERS + CROWD_SIZES * POLICY_NUMBERS
};

/* The record for this model with its drafter, devices and threads. It borrows `folder`. */
tuning_record calibration_record(const bough_model *model, const char *folder);
/* Call before the first pass. Without a sound record it does nothing. */
void calibration_load(speculator *drafting, const tuning_record *record);
/* A failure costs only the time to learn again, so it is not reported. */
void calibration_save(speculator *drafting, const tuning_record *record);

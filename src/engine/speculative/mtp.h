/* A model's own head for multi-token prediction, as a drafter. */
#pragma once

#include "engine/speculative/feature_drafter.h"

drafter *mtp_open(const feature_drafter_parts *parts, bough_error *error);

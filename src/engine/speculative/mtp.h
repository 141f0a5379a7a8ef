/* A model's own head for multi-token prediction, as a drafter. */
#pragma once

#include "engine/speculative/feature_drafter.h"

drafter *mtp_open(const tapped_parts *parts, bough_error *error);

/* The families that Bough can run. Opening a checkpoint takes this list. */
#pragma once

#include "checkpoint/checkpoint.h"

extern const family_registry FAMILIES;

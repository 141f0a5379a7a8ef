#!/usr/bin/env python3
"""Prints src/format/codebooks.c from the tables in the gguf package."""

import numpy as np
from gguf import quants

HEAD = """\
/* Written by tests/tools/make_codebooks.py. The codebooks are part of the GGUF format; they were
 * designed for llama.cpp and are read from its gguf package (MIT licence, the ggml authors). */
#include "format/codebooks.h"

// clang-format off"""
PER_LINE = 8


def entries(name: str) -> list[int]:
    """The codebook in the form that src/format/codebooks.h describes."""
    kind = getattr(quants, name)
    kind.init_grid()
    levels = np.searchsorted(kind.grid_map, kind.grid.reshape(kind.grid_shape))
    return [
        sum(int(level) << (i % 4 * 8 + i // 4 * 4) for i, level in enumerate(row)) for row in levels
    ]


def main() -> None:
    print(HEAD)
    for name in ["IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S"]:
        words = [f"0x{entry:08X}," for entry in entries(name)]
        print(f"const uint32_t CODEBOOK_{name}[{len(words)}] = {{")
        for first in range(0, len(words), PER_LINE):
            print("   ", *words[first : first + PER_LINE])
        print("};")


if __name__ == "__main__":
    main()

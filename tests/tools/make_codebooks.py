#!/usr/bin/env python3
"""Prints src/quant/codebooks.c from the tables in the gguf package."""

import numpy as np
from gguf import quants

HEAD = """\
/* Written by tests/tools/make_codebooks.py. The codebooks are part of the GGUF format; they were
 * designed for llama.cpp and are read from its gguf package (MIT licence, the ggml authors). */
#include "quant/codebooks.h"

// clang-format off"""
PER_LINE = {32: 8, 16: 12}


def entries(name: str) -> list[int]:
    """The codebook in the form that src/quant/codebooks.h describes."""
    kind = getattr(quants, name)
    kind.init_grid()
    grid = kind.grid.reshape(kind.grid_shape)
    levels = np.asarray(np.searchsorted(kind.grid_map, grid)).tolist()
    return [sum(level << (i % 4 * 8 + i // 4 * 4) for i, level in enumerate(row)) for row in levels]


def print_table(name: str, values: list[int], bits: int) -> None:
    words = [f"0x{value:0{bits // 4}X}," for value in values]
    print(f"_Alignas(64) const uint{bits}_t {name}[{len(words)}] = {{")
    for first in range(0, len(words), PER_LINE[bits]):
        print("   ", *words[first : first + PER_LINE[bits]])
    print("};")


def main() -> None:
    print(HEAD)
    for name in ["IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S"]:
        book = entries(name)
        print_table(f"CODEBOOK_{name}", book, 32)
        if name != "IQ1_S":
            fold = 4 if name.startswith("IQ3") else 2
            print_table(f"FOLDED_{name}", [e & 0xFFFF | e >> 16 << fold for e in book], 16)


if __name__ == "__main__":
    main()

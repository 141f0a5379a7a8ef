#!/usr/bin/env python3
"""Writes a GGUF of a real model's shape with random weights, for timing and for tests.

Speed depends on shapes and types, not on values. Such a file says nothing about quality.
"""

import argparse
import itertools
import json
import math
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from shapes import SHAPES, Role, Shape, Tensor, config_keys, tensors

# The types of most matrices and of the sensitive ones. The head is Q6_K.
PRESETS = {
    "Q4_K_M": (Type.Q4_K, Type.Q6_K),
    "Q3_K_M": (Type.Q3_K, Type.Q4_K),
    "IQ3_XS": (Type.IQ3_XXS, Type.IQ3_S),
}

TYPES = [
    Type[name]
    for names in (
        "Q4_K Q6_K Q8_0 Q5_K Q4_0 F16 Q5_0 BF16 Q4_1 F32 Q5_1",
        "IQ4_XS Q3_K IQ3_S IQ3_XXS IQ4_NL Q2_K IQ2_S IQ2_XS IQ2_XXS IQ1_S IQ1_M",
    )
    for name in names.split()
]

# For each block type: where its F16 scale stands, the spread of scale * code for a scale of 1,
# and the offset field (a multiple of the scale) that centres the weights.
BLOCKS = {
    Type.Q8_0: (0, 74.0, None),
    Type.Q4_0: (0, 4.6, None),
    Type.Q4_1: (0, 4.6, -7.5),
    Type.Q5_0: (0, 9.2, None),
    Type.Q5_1: (0, 9.2, -15.5),
    Type.Q4_K: (0, 260.0, 7.5),
    Type.Q5_K: (0, 530.0, 15.5),
    Type.Q6_K: (208, 1370.0, None),
    Type.Q2_K: (80, 14.0, 1.5),
    Type.Q3_K: (108, 43.0, None),
    Type.IQ4_NL: (0, 67.0, None),
    Type.IQ4_XS: (0, 1200.0, None),
    Type.IQ3_S: (0, 140.0, None),
    Type.IQ3_XXS: (0, 140.0, None),
    Type.IQ2_S: (0, 56.0, None),
    Type.IQ2_XS: (0, 56.0, None),
    Type.IQ2_XXS: (0, 53.0, None),
    Type.IQ1_S: (0, 7.2, None),
    # IQ1_M scatters its scale. This sets the top 4 bits, which fix it within a factor of 16.
    Type.IQ1_M: (54, 15.0, None),
}


def random_matrix(
    rng: np.random.Generator, kind: Type, rows: int, columns: int, spread: float
) -> NDArray[np.uint8]:
    """The raw bytes of weights whose standard deviation is near `spread`."""
    if kind not in BLOCKS:
        values = rng.standard_normal((rows, columns), dtype=np.float32) * np.float32(spread)
        return np.asarray(gguf.quantize(values, kind)).view(np.uint8)
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(256, size=(rows * columns // block_values, block_bytes), dtype=np.uint8)
    at, unit, offset = BLOCKS[kind]
    scale = spread / unit
    fields = np.array([scale] if offset is None else [scale, scale * offset], np.float16)
    blocks[:, at : at + fields.nbytes] = fields.view(np.uint8)
    return blocks.reshape(rows, -1)


def random_tensor(rng: np.random.Generator, kind: Type, tensor: Tensor) -> NDArray[np.uint8]:
    *stack, columns = tensor.dimensions
    if tensor.role in (Role.NORM, Role.DECAY):
        low, high = (0.8, 1.6) if tensor.role == Role.NORM else (-0.5, -0.01)
        return rng.uniform(low, high, columns).astype(np.float32).view(np.uint8)
    # Each matmul keeps the scale of its input. A large embedding keeps tokens distinct through all
    # layers, so that the router spreads them over the experts.
    spread = 8.0 if tensor.role == Role.EMBEDDING else columns**-0.5
    return random_matrix(rng, kind, math.prod(stack), columns, spread)


def choose_types(table: list[Tensor], preset: str) -> list[Type]:
    in_turn = itertools.cycle(TYPES)

    def choose(tensor: Tensor) -> Type:
        if tensor.role in (Role.FLOAT, Role.NORM, Role.DECAY):
            return Type.F32
        if preset in PRESETS:
            kind = (
                Type.Q6_K
                if tensor.role == Role.HEAD
                else PRESETS[preset][tensor.role == Role.SENSITIVE]
            )
        else:
            kind = next(in_turn) if preset == "ALL" else Type[preset]
        return Type.Q5_0 if tensor.dimensions[-1] % gguf.GGML_QUANT_SIZES[kind][0] else kind

    return [choose(tensor) for tensor in table]


def add_config(writer: gguf.GGUFWriter, shape: Shape) -> None:
    adders = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}
    for key, value in config_keys(shape).items():
        adders[type(value)](f"{shape.architecture}.{key}", value)


def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    """SentencePiece with byte fallback, filled up with made-up words."""
    kinds = gguf.TokenType
    tokens = [("<unk>", kinds.UNKNOWN), ("<s>", kinds.CONTROL), ("</s>", kinds.CONTROL)]
    tokens += [(f"<0x{byte:02X}>", kinds.BYTE) for byte in range(256)]
    tokens += [(f"\u2581w{i}", kinds.NORMAL) for i in range(size - len(tokens))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_scores([0.0] * size)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def add_smollm_tokenizer(writer: gguf.GGUFWriter, size: int, folder: Path) -> None:
    """With its chat template. The rows that it has no token for are unused."""
    tokens = [text for text, _, _ in gguf.BpeVocab(folder).all_tokens()]
    kinds = [gguf.TokenType.NORMAL] * len(tokens) + [gguf.TokenType.UNUSED] * (size - len(tokens))
    for added in json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([*tokens, *(f"[PAD{i}]" for i in range(len(tokens), size))])
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def write_model(path: Path, shape: Shape, preset: str, smollm: Path | None = None) -> None:
    rng = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, shape.architecture)
    add_config(writer, shape)
    if smollm:
        add_smollm_tokenizer(writer, shape.vocabulary, smollm)
    else:
        add_tokenizer(writer, shape.vocabulary)
    table = list(tensors(shape))
    kinds = choose_types(table, preset)
    for tensor, kind in zip(table, kinds, strict=True):
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        size = math.prod(tensor.dimensions) // block_values * block_bytes
        writer.add_tensor_info(tensor.name, tensor.dimensions, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor, kind in zip(table, kinds, strict=True):
        writer.write_tensor_data(random_tensor(rng, kind, tensor))
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    presets = [*PRESETS, "ALL", *(kind.name for kind in TYPES)]
    parser.add_argument("preset", choices=presets, help="ALL gives the matrices every type in turn")
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--chat",
        type=Path,
        metavar="FOLDER",
        help="take SmolLM2's tokenizer and chat template from its folder",
    )
    arguments = parser.parse_args()
    write_model(arguments.output, SHAPES[arguments.shape], arguments.preset, arguments.chat)


if __name__ == "__main__":
    main()

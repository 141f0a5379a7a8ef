#!/usr/bin/env python3
"""Writes a GGUF of a real model's shape with random weights, for timing and for tests.

Speed depends on shapes and types, not on values. Such a file says nothing about quality.
"""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int


SHAPES = {
    "llama-3.2-1b": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256),
    # For tests: 7 heads for each KV head, a head size and a vocabulary that end mid-strip.
    "test-llama": Shape("llama", 2, 256, 256, 14, 2, 48, 333),
    "test-qwen3": Shape("qwen3", 2, 256, 256, 4, 1, 64, 333),
}

TYPES = [
    Type[name]
    for name in "Q4_K Q6_K Q8_0 Q5_K Q4_0 F16 Q5_0 BF16 Q4_1 F32 Q5_1".split()  # noqa: SIM905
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
}


def random_matrix(
    rng: np.random.Generator, kind: Type, rows: int, columns: int
) -> NDArray[np.uint8]:
    """Raw bytes of weights with a spread near 1 / sqrt(columns), so activations stay sane."""
    spread = columns**-0.5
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


def matrices(shape: Shape) -> Iterator[tuple[str, int, int, bool]]:
    """Each matrix's name, rows and columns, and whether Q4_K_M gives it 6 bits."""
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    yield "token_embd", shape.vocabulary, shape.hidden, True
    eighth = shape.layers // 8
    for i in range(shape.layers):
        more_bits = i < eighth or i >= 7 * shape.layers // 8 or (i - eighth) % 3 == 2
        yield f"blk.{i}.attn_q", queries, shape.hidden, False
        yield f"blk.{i}.attn_k", keys, shape.hidden, False
        yield f"blk.{i}.attn_v", keys, shape.hidden, more_bits
        yield f"blk.{i}.attn_output", shape.hidden, queries, False
        yield f"blk.{i}.ffn_gate", shape.feed_forward, shape.hidden, False
        yield f"blk.{i}.ffn_up", shape.feed_forward, shape.hidden, False
        yield f"blk.{i}.ffn_down", shape.hidden, shape.feed_forward, more_bits


def norms(shape: Shape) -> Iterator[tuple[str, int]]:
    yield "output_norm", shape.hidden
    for i in range(shape.layers):
        yield f"blk.{i}.attn_norm", shape.hidden
        yield f"blk.{i}.ffn_norm", shape.hidden
        if shape.architecture == "qwen3":
            yield f"blk.{i}.attn_q_norm", shape.head_size
            yield f"blk.{i}.attn_k_norm", shape.head_size


def add_config(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_block_count(shape.layers)
    writer.add_context_length(131072)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    writer.add_rope_dimension_count(shape.head_size)
    writer.add_rope_freq_base(500000.0)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(shape.vocabulary)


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


def write_model(path: Path, shape: Shape, mix: str) -> None:
    rng = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, shape.architecture)
    add_config(writer, shape)
    add_tokenizer(writer, shape.vocabulary)
    in_turn = itertools.cycle(TYPES)
    for name, rows, columns, more_bits in matrices(shape):
        if mix == "Q4_K_M":
            kind = Type.Q6_K if more_bits else Type.Q4_K
        else:
            kind = next(in_turn) if mix == "ALL" else Type[mix]
        if columns % gguf.GGML_QUANT_SIZES[kind][0]:
            kind = Type.Q5_0
        writer.add_tensor(f"{name}.weight", random_matrix(rng, kind, rows, columns), raw_dtype=kind)
    for name, length in norms(shape):
        writer.add_tensor(f"{name}.weight", rng.uniform(0.8, 1.6, length).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    mixes = ["Q4_K_M", "ALL", *(kind.name for kind in TYPES)]
    parser.add_argument("mix", choices=mixes, help="ALL gives the matrices every type in turn")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    write_model(arguments.output, SHAPES[arguments.shape], arguments.mix)


if __name__ == "__main__":
    main()

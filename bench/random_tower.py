#!/usr/bin/env python3
"""Writes an mmproj GGUF with the shape of Qwen3.8-27B's vision tower and random weights."""

import argparse
import functools
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from random_model import random_matrix

LAYERS, HIDDEN, FEED_FORWARD, HEADS, PATCH, TABLE_SIDE = 27, 1152, 4304, 16, 16, 48


def add_config(writer: gguf.GGUFWriter, output: int) -> None:
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("qwen3vl_merger")
    writer.add_vision_use_gelu(True)
    writer.add_vision_projection_dim(output)
    writer.add_vision_image_size(TABLE_SIDE * PATCH)
    writer.add_vision_patch_size(PATCH)
    writer.add_vision_embedding_length(HIDDEN)
    writer.add_vision_feed_forward_length(FEED_FORWARD)
    writer.add_vision_block_count(LAYERS)
    writer.add_vision_head_count(HEADS)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_spatial_merge_size(2)
    writer.add_vision_attention_layernorm_eps(1e-6)


def write_tower(path: Path, kind: Type, output: int) -> None:
    """Types are those that llama.cpp's converter would choose. All layers get the same matrices."""
    rng = np.random.default_rng(0)
    matrix = functools.cache(functools.partial(random_matrix, rng))
    writer = gguf.GGUFWriter(path, "clip")
    add_config(writer, output)

    def add_floats(name: str, *shape: int, mean: float = 0, half: bool = False) -> None:
        writer.add_tensor(name, rng.normal(mean, 0.02, shape).astype("f2" if half else "f4"))

    def add_norm(name: str) -> None:
        add_floats(f"{name}.weight", HIDDEN, mean=1)
        add_floats(f"{name}.bias", HIDDEN)

    def add_product(name: str, rows: int, columns: int) -> None:
        fitting = Type.F16 if columns % gguf.GGML_QUANT_SIZES[kind][0] else kind
        weights = matrix(fitting, rows, columns, columns**-0.5)
        writer.add_tensor(f"{name}.weight", weights, raw_dtype=fitting)
        add_floats(f"{name}.bias", rows)

    for frame in ("weight", "weight.1"):
        add_floats(f"v.patch_embd.{frame}", HIDDEN, 3, PATCH, PATCH, half=kind == Type.F16)
    add_floats("v.patch_embd.bias", HIDDEN)
    add_floats("v.position_embd.weight", TABLE_SIDE**2, HIDDEN)
    for layer in (f"v.blk.{i}" for i in range(LAYERS)):
        add_norm(f"{layer}.ln1")
        add_product(f"{layer}.attn_qkv", 3 * HIDDEN, HIDDEN)
        add_product(f"{layer}.attn_out", HIDDEN, HIDDEN)
        add_norm(f"{layer}.ln2")
        add_product(f"{layer}.ffn_up", FEED_FORWARD, HIDDEN)
        add_product(f"{layer}.ffn_down", HIDDEN, FEED_FORWARD)
    add_norm("v.post_ln")
    add_product("mm.0", 4 * HIDDEN, 4 * HIDDEN)
    add_product("mm.2", output, 4 * HIDDEN)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("type", choices=["F16", "BF16", "Q8_0"])
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--hidden",
        type=int,
        default=64,
        help="the text model's hidden size; default 64, as in tests/data/vision/qwen35.gguf",
    )
    arguments = parser.parse_args()
    write_tower(arguments.output, Type[arguments.type], arguments.hidden)


if __name__ == "__main__":
    main()

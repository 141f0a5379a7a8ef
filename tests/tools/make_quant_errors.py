"""Writes tests/data/quant_errors.json: how much llama.cpp's quantisers lose on a real matrix.

python tests/tools/make_quant_errors.py LLAMA_CPP/build/bin/libggml-base.so
"""

import argparse
import ctypes
import json
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

OUT = Path(__file__).resolve().parents[1] / "data" / "quant_errors.json"
TENSOR = "model.layers.5.mlp.down_proj.weight"
TYPES = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes tests/data/quant_errors.json.")
    parser.add_argument("library", help="llama.cpp's libggml-base")
    quantize = ctypes.CDLL(parser.parse_args().library).ggml_quantize_chunk
    pointer, size = ctypes.c_void_p, ctypes.c_int64
    quantize.argtypes = [ctypes.c_int, pointer, pointer, size, size, size, pointer]
    path = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    values = load_file(path)[TENSOR].float().numpy()
    errors = {}
    for name in TYPES:
        kind = gguf.GGMLQuantizationType[name]
        blocks = np.zeros(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
        quantize(kind, values.ctypes.data, blocks.ctypes.data, 0, *values.shape, None)
        loss = np.linalg.norm(gguf.dequantize(blocks, kind) - values) / np.linalg.norm(values)
        errors[name] = round(float(loss), 6)
    OUT.write_text(json.dumps({"tensor": TENSOR, "relative_error": errors}, indent=2) + "\n")


if __name__ == "__main__":
    main()

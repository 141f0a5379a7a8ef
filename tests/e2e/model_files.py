"""Reading, writing and altering model files, for the tests of src/checkpoint."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import gguf
import numpy as np

TINY = Path(__file__).resolve().parents[1] / "data" / "tiny"
FAMILIES = ["llama", "qwen2", "qwen3"]
SCALINGS = ["linear", "llama3", "yarn"]
TYPES = gguf.GGMLQuantizationType
REFUSED = 3  # the drivers' exit status for bad input


class Reader:
    """Runs the checkpoint driver."""

    def __init__(self, drivers, scratch):
        self.program = drivers / "checkpoint"
        self.dump = scratch / "dump.bin"

    def run(self, path, quant="-", dump=False):
        command = [self.program, path, quant] + [self.dump] * dump
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode in (0, REFUSED), done.stderr
        return done

    def describe(self, path, quant="-", dump=False):
        done = self.run(path, quant, dump)
        assert done.returncode == 0, done.stdout
        return json.loads(done.stdout)

    def refusal(self, path, quant="-"):
        done = self.run(path, quant, dump=True)
        assert done.returncode == REFUSED
        return done.stdout

    def tensors(self, path, quant="-"):
        """Every tensor by name, decoded to float32 by the gguf package."""
        listed = self.describe(path, quant, dump=True)["tensors"]
        out = {}
        with self.dump.open("rb") as dump:
            for name, (kind, rows, columns) in listed.items():
                shape = gguf.quant_shape_to_byte_shape((rows, columns), TYPES[kind])
                raw = np.frombuffer(dump.read(shape[0] * shape[1]), np.uint8).reshape(shape)
                out[name] = gguf.dequantize(raw, TYPES[kind])
        return out


def with_kv_types(keys, values):
    """The environment in which a driver uses these KV types."""
    return os.environ | {"KEY_TYPE": keys, "VALUE_TYPE": values}


def kv_types_in_turn(index):
    """Neighbouring indexes give environments with different pairs of types."""
    pairs = ["q8_0 q8_0", "q4_0 q4_0", "f16 f16", "q8_0 q4_0", "f16 q8_0", "q4_0 f16", "q8_0 q8_0"]
    return with_kv_types(*pairs[index % len(pairs)].split())


def logit_errors(drivers, golden_path, model, quant, length, env=None):
    """How far the logits of the first `length` tokens are from those in the .npz file."""
    golden = np.load(golden_path.with_suffix(".npz"))
    tokens, kept = golden["tokens"][:length], golden["positions"] < length
    command = [drivers / "logits", model, quant, *map(str, golden["positions"][kept])]
    done = subprocess.run(
        command, input=tokens.tobytes(), capture_output=True, timeout=600, env=env
    )
    assert done.returncode == 0, done.stderr
    logits = np.frombuffer(done.stdout, np.float32).reshape(kept.sum(), -1)
    return abs(logits[:, golden["columns"]] - golden["logits"][kept])


def copy_folder(family, scratch, **config):
    folder = Path(shutil.copytree(TINY / family, scratch / "model", dirs_exist_ok=True))
    edit_json(folder / "config.json", **config)
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def tiny_model(name, form, scratch):
    """The folder or the GGUF file of a tiny family, or of the tiny Llama under a RoPE scaling."""
    if name in FAMILIES:
        return TINY / (name if form == "folder" else f"{name}.gguf")
    if form == "folder":
        folder = copy_folder("llama", scratch)
        shutil.copy(TINY / "scaled" / f"{name}.json", folder / "config.json")
        return folder
    plain, path = TINY / "llama.gguf", scratch / f"{name}.gguf"
    data = plain.read_bytes()[gguf.GGUFReader(plain).data_offset :]
    path.write_bytes((TINY / "scaled" / f"{name}.head").read_bytes() + data)
    return path


def split_safetensors(path):
    """The header as a dictionary, and the bytes after it."""
    whole = path.read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    return json.loads(whole[8:end]), whole[end:]


def join_safetensors(path, header, data):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def grow_vocabulary(model, rows):
    """Makes a tiny folder as large as is needed, by repeating its table of tokens."""
    header, data = split_safetensors(model / "model.safetensors")
    header.pop("__metadata__", None)
    parts = []
    for name, entry in header.items():
        part = data[slice(*entry["data_offsets"])]
        if name in ("model.embed_tokens.weight", "lm_head.weight"):
            part = np.resize(np.frombuffer(part, np.uint8), len(part) // entry["shape"][0] * rows)
            entry["shape"][0] = rows
        start = sum(map(len, parts))
        parts.append(bytes(part))
        entry["data_offsets"] = [start, start + len(part)]
    join_safetensors(model / "model.safetensors", header, b"".join(parts))
    edit_json(model / "config.json", vocab_size=rows)


def add_safetensor(path, name, values):
    header, data = split_safetensors(path)
    span = [len(data), len(data) + 4 * values.size]
    header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": span}
    join_safetensors(path, header, data + values.astype("<f4").tobytes())


def read_safetensors(path):
    header, data = split_safetensors(path)
    header.pop("__metadata__", None)
    out = {}
    for name, entry in header.items():
        raw = np.frombuffer(data, np.uint8)[slice(*entry["data_offsets"])]
        out[name] = raw, TYPES[entry["dtype"]], entry["shape"]
    return out


def widen(raw, kind, shape):
    return gguf.dequantize(raw, kind).reshape(-1, shape[-1])


def write_gguf(path, keys=(), tensors=(), architecture="llama"):
    """A one-layer model's metadata, changed by `keys`. A tensor is an array, or (bytes, type)."""
    writer = gguf.GGUFWriter(path, architecture)
    sizes = {
        "block_count": 1,
        "context_length": 2048,
        "embedding_length": 64,
        "feed_forward_length": 96,
        "vocab_size": 400,
        "attention.head_count": 4,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    for key, value in ({f"{architecture}.{k}": v for k, v in sizes.items()} | dict(keys)).items():
        if key == "general.alignment" and value % 8 == 0:
            writer.data_alignment = value
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, value in dict(tensors).items():
        array, kind = value if isinstance(value, tuple) else (value, None)
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path

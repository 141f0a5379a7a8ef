"""The tiny models in tests/data/families, and altered copies of them."""

import json
import shutil
from pathlib import Path

import gguf
from model_files import TINY, edit_json, join_safetensors, split_safetensors

MODELS = TINY.parent / "families"
PACKS = TINY.parent / "mlx"
DESIGNS = [
    "qwen35",
    "qwen35-text",
    "qwen35moe",
    "minicpm",
    "muse",
    "nanbeige",
    "smollm3",
    "granitemoe",
    "granite",
]


def copy_model(source, scratch, **config):
    folder = Path(shutil.copytree(source, scratch / "model"))
    edit_json(folder / "config.json", **config)
    return folder


def edit_text_config(folder, **changes):
    text = json.loads((folder / "config.json").read_text())["text_config"]
    edit_json(folder / "config.json", text_config=text | changes)


def edit_safetensors(folder, change):
    """`change` alters a dictionary of {"dtype", "shape", "bytes"} by name."""
    path = folder / "model.safetensors"
    header, data = split_safetensors(path)
    header.pop("__metadata__", None)
    for entry in header.values():
        entry["bytes"] = data[slice(*entry["data_offsets"])]
    change(header)
    data = b""
    for name, entry in header.items():
        span = [len(data), len(data) + len(entry["bytes"])]
        header[name] = {"dtype": entry["dtype"], "shape": entry["shape"], "data_offsets": span}
        data += entry["bytes"]
    join_safetensors(path, header, data)


def rewrite_gguf(source, path, keys, change, **options):
    reader = gguf.GGUFReader(source)
    values = {k: f.contents() for k, f in reader.fields.items() if not k.startswith("GGUF.")}
    architecture = values.pop("general.architecture")
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in (values | {f"{architecture}.{k}": v for k, v in dict(keys).items()}).items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    tensors = {tensor.name: (tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    if change:
        change(tensors)
    for tensor_name, (data, kind) in tensors.items():
        writer.add_tensor(tensor_name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def edit_gguf(name, scratch, keys=(), change=None):
    """`keys` lack the architecture's prefix; `change` alters a dictionary of (data, type)."""
    rewrite_gguf(MODELS / f"{name}.gguf", scratch / "edited.gguf", keys, change)
    return scratch / "edited.gguf"


def split_gguf(name, scratch, small_first=False):
    options = {"split_max_tensors": 15, "small_first_shard": small_first}
    rewrite_gguf(MODELS / f"{name}.gguf", scratch / "split.gguf", (), None, **options)
    return sorted(scratch.glob("split-*.gguf"))

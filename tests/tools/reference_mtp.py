"""A random MTP head for a tiny Qwen3.5 model, run by mlx-vlm. Part of make_drafters.py."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
import torch
from make_family_models import link_tokenizer
from make_tiny_models import write_json
from mlx_vlm.speculative.drafters.qwen3_5_mtp.config import Qwen3_5MTPConfig
from mlx_vlm.speculative.drafters.qwen3_5_mtp.qwen3_5_mtp import Qwen3_5MTPDraftModel
from mlx_vlm.utils import load_model
from safetensors.torch import load_file, save_file

DEPTH = 3
TRUNK, HEAD = (f"model-0000{part}-of-00002.safetensors" for part in (1, 2))


def head_shapes(trunk: dict[str, Any], text: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    """The layer is shaped like the trunk's last."""
    width, last = text["hidden_size"], f".layers.{text['num_hidden_layers'] - 1}."
    shapes: dict[str, tuple[int, ...]] = {"fc.weight": (width, 2 * width)}
    for norm in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        shapes[f"{norm}.weight"] = (width,)
    for name, weights in trunk.items():
        if last in name and ".experts." not in name:
            shapes["layers.0." + name.split(last)[1]] = tuple(weights.shape)
    for expert in range(text.get("num_experts", 0)):
        prefix, inner = f"layers.0.mlp.experts.{expert}", text["moe_intermediate_size"]
        shapes[f"{prefix}.gate_proj.weight"] = shapes[f"{prefix}.up_proj.weight"] = (inner, width)
        shapes[f"{prefix}.down_proj.weight"] = (width, inner)
    return {f"mtp.{name}": shape for name, shape in shapes.items()}


def random_weights(shape: tuple[int, ...]) -> Any:
    """Norms are stored less one."""
    weights = torch.rand(shape) - 0.5 if len(shape) == 1 else torch.randn(shape) / shape[1] ** 0.5
    return weights.to(torch.bfloat16)


def write_folder(folder: Path, target: Path) -> dict[str, Any]:
    """The first shard is a link to the target's weights. Returns the text model's config."""
    config = json.loads((target / "config.json").read_text())
    text: dict[str, Any] = config.get("text_config", config)
    text["mtp_num_hidden_layers"] = 1
    trunk = load_file(target / "model.safetensors")
    head = {name: random_weights(shape) for name, shape in head_shapes(trunk, text).items()}
    folder.mkdir()
    write_json(folder / "config.json", config)
    link_tokenizer(folder)
    (folder / TRUNK).symlink_to(os.path.relpath(target / "model.safetensors", folder))
    save_file(head, folder / HEAD, {"format": "pt"})
    shards = dict.fromkeys(trunk, TRUNK) | dict.fromkeys(head, HEAD)
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": shards})
    return text


def load_trunk(target: Path) -> Any:
    """MLX adds the one to a norm in the type that it was read in, so it is given float32."""
    weights = load_file(target / "model.safetensors")
    with tempfile.TemporaryDirectory() as scratch:
        wide = {name: w.float() for name, w in weights.items() if ".visual." not in name}
        save_file(wide, Path(scratch) / "model.safetensors", {"format": "pt"})
        shutil.copy(target / "config.json", scratch)
        model = load_model(Path(scratch), strict=False)
    golden = np.load(f"{target}.npz")
    logits = np.array(model.language_model(mx.array(golden["tokens"][None])).logits[0])
    picked = logits[np.ix_(golden["positions"], golden["columns"])]
    np.testing.assert_allclose(picked, golden["logits"], atol=1e-3)
    return model


def write(folder: Path, target: Path) -> Callable[[Any, int], dict[str, Any]]:
    mx.disable_compile()
    text, model = write_folder(folder, target), load_trunk(target)
    head = Qwen3_5MTPDraftModel(Qwen3_5MTPConfig.from_dict({"text_config": text}))
    weights = {name: w.astype(mx.float32) for name, w in mx.load(str(folder / HEAD)).items()}
    head.load_weights(list(head.sanitize(weights).items()))
    head.eval()

    def propose(tokens: Any, anchor: int) -> dict[str, Any]:
        ids, scores = mx.array(tokens.numpy().astype(np.int32)), []

        def force(logits: Any) -> Any:
            scores.append(np.array(logits[0, -1]))
            return ids[:, anchor + len(scores), None]

        read, newest = ids[:, :anchor], int(ids[0, anchor])
        positions = mx.broadcast_to(mx.arange(anchor), (3, 1, anchor))
        trunk = model.language_model(read, position_ids=positions, return_hidden=True)
        hidden = trunk.hidden_states[-1]
        head.reset(model)
        head.prefill_from_target_hidden(read, hidden, newest, force)
        head.draft_block(newest, hidden[:, -1:], None, DEPTH + 1, force)
        return {"scores": np.stack(scores)}

    return propose

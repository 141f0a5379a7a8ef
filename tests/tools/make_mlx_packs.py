"""Writes tests/data/mlx: the tiny models as packed by mlx-lm and mlx-vlm, with MLX's own logits.

    pip install 'mlx[cpu]' mlx-lm mlx-vlm
    python tests/tools/make_mlx_packs.py

NAME/  a pack    NAME.npz  tokens, positions and the logits of the saved pack, run in float32
"""

import importlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import mlx.core as mx
import mlx_lm
import mlx_vlm
import numpy as np
from make_family_models import OUT as FAMILIES
from make_family_models import link_tokenizer
from make_tiny_models import OUT as TINY
from make_tiny_models import write_json
from mlx_lm.quant import awq
from transformers import AutoTokenizer

OUT = TINY.parent / "mlx"
POSITIONS = [0, 1, 4, 24, 25, 64, 99]
KEPT = {"config.json", "model.safetensors"}

Recipe = Callable[[str, Any], dict[str, int]]


def every_packing(skip: int) -> Recipe:
    """Each matrix gets the next number of bits, and the largest group that suits it."""
    bits = itertools.islice(itertools.cycle([2, 3, 4, 5, 6, 8]), skip, None)

    def choose(_: str, module: Any) -> dict[str, int]:
        group = next(size for size in (128, 64, 32) if module.weight.shape[-1] % size == 0)
        return {"bits": next(bits), "group_size": group}

    return choose


def fine_first_layer(path: str, _: Any) -> dict[str, int]:
    return {"bits": 8 if ".layers.0." in path else 4, "group_size": 32}


def by_mlx_lm(source: Path, pack: Path, **options: Any) -> Any:
    """For most families, mlx-lm knows only transformers 4's place for RoPE's base."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(source, Path(scratch) / "source"))
        config = json.loads((copy / "config.json").read_text())
        if config["model_type"] in ("llama", "smollm3", "granite", "granitemoe"):
            config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]
            write_json(copy / "config.json", config)
        mlx_lm.convert(str(copy), str(pack), quantize=True, **options)
    return mlx_lm.utils.load_model(pack)[0]


def by_mlx_lm_awq(source: Path, pack: Path, tokens: Any) -> Any:
    """As mlx_lm.awq does it, with a calibration text that needs no download."""
    model, tokenizer, config = mlx_lm.load(str(source), return_config=True)
    recipe = awq.AWQ_MODEL_CONFIGS[config["model_type"]]
    awq.awq_quantize(model, tokens, recipe, bits=3, group_size=32, n_grid=4)
    awq.save(pack, str(source), model, tokenizer, awq.update_config(model, config))
    return mlx_lm.utils.load_model(pack)[0]


def by_mlx_vlm(source: Path, pack: Path, **options: Any) -> Any:
    """The tiny models have no image processor, so the tokenizer stands in."""
    tokenizer = AutoTokenizer.from_pretrained(TINY / "qwen2")
    with mock.patch("mlx_vlm.utils.load_processor", return_value=tokenizer):
        converter = importlib.import_module("mlx_vlm.convert")
        converter.convert(str(source), str(pack), quantize=True, **options)
    return mlx_vlm.utils.load_model(pack).language_model


def finish(name: str, model: Any, tokens: Any) -> None:
    model.set_dtype(mx.float32)
    result = model(tokens)
    logits = np.array(getattr(result, "logits", result)[0])
    np.savez(
        OUT / f"{name}.npz",
        tokens=np.array(tokens[0], np.int32),
        positions=np.array(POSITIONS, np.int32),
        columns=np.arange(0, logits.shape[1], 2, dtype=np.int32),
        logits=logits[POSITIONS, ::2],
    )
    for path in (OUT / name).iterdir():
        if path.name not in KEPT:
            path.unlink()
    link_tokenizer(OUT / name)


def main() -> None:
    mx.disable_compile()
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    tokens = mx.array(np.load(FAMILIES / "muse.npz")["tokens"][None, : POSITIONS[-1] + 1])
    small = {"q_group_size": 32}
    packs: list[tuple[Path, Callable[..., Any], dict[str, Any]]] = [
        (TINY / "llama", by_mlx_lm_awq, {"tokens": tokens}),
        (TINY / "qwen2", by_mlx_lm, small | {"quant_predicate": every_packing(2)}),
        (TINY / "qwen3", by_mlx_lm, small | {"quant_predicate": every_packing(3)}),
        (FAMILIES / "qwen35", by_mlx_lm, {}),
        (FAMILIES / "qwen35moe", by_mlx_lm, small),
        (FAMILIES / "nanbeige", by_mlx_lm, small | {"quant_predicate": fine_first_layer}),
        (FAMILIES / "qwen35-text", by_mlx_vlm, {}),
        (FAMILIES / "minicpm", by_mlx_vlm, small),
        (FAMILIES / "muse", by_mlx_vlm, small | {"quant_method": "awq"}),
        (FAMILIES / "smollm3", by_mlx_lm, small),
        (FAMILIES / "granitemoe", by_mlx_lm, small | {"quant_predicate": fine_first_layer}),
        (FAMILIES / "granite", by_mlx_lm, small),
    ]
    for source, write, options in packs:
        finish(source.name, write(source, OUT / source.name, **options), tokens)


if __name__ == "__main__":
    main()

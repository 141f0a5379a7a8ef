#!/usr/bin/env python3
"""Prints what a JSON Schema adds to each decoded token, with a vocabulary of 248,320.

The model is tests/data/tiny/qwen3 with a wide head of random weights, so that a pass is short
enough for the difference to show. Its vocabulary is SmolLM2's, filled up with pairs of its words.
Random logits are a bad case: they are flat, and the likeliest token is often refused.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[1]
SIZE = 248320
SAMPLERS: dict[str, dict[str, Any]] = {
    "Greedy": {"temperature": 0},
    "top_k 20, top_p 0.95": {"temperature": 0.7, "top_k": 20, "top_p": 0.95},
    "top_p 0.95": {"temperature": 0.7, "top_p": 0.95},
}
RECORD = {
    "name": {"type": "string", "maxLength": 40},
    "kind": {"enum": ["person", "place", "thing"]},
    "age": {"type": "integer", "minimum": 0, "maximum": 130},
    "born": {"type": "string", "format": "date"},
}
SCHEMAS = {
    "A long string": {"type": "string", "minLength": 9999},
    "Records": {"items": {"properties": RECORD, "required": list(RECORD)}, "minItems": 99},
    "A pattern that fits most words": {"type": "string", "pattern": "^[a-zA-Z ]{3000}$"},
}


def write_tokenizer(folder: Path) -> None:
    source = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    tokenizer = json.loads(Path(source).read_text("utf-8"))
    known = tokenizer["model"]["vocab"]
    words, rng = list(known)[300:], random.Random(0)
    endings = [word for word in words if word.isalpha() and word.isascii() and len(word) < 5]
    while len(known) < SIZE:
        known.setdefault(rng.choice(words) + rng.choice(endings), len(known))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def write_model(folder: Path) -> None:
    shutil.copytree(ROOT / "tests/data/tiny/qwen3", folder)
    write_tokenizer(folder)
    config = json.loads((folder / "config.json").read_text()) | {"vocab_size": SIZE}
    (folder / "config.json").write_text(json.dumps(config))
    rng, tensors = np.random.default_rng(0), dict[str, Any]()
    weights = (folder / "model.safetensors").read_bytes()
    header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
    header.pop("__metadata__", None)
    for name, tensor in header.items():
        is_wide = "embed_tokens" in name or "lm_head" in name
        shape = (SIZE, config["hidden_size"]) if is_wide else tuple(tensor["shape"])
        values = np.ones(shape) if len(shape) == 1 else rng.normal(0, 0.4, shape)
        tensors[name] = values.astype(np.float16)
    save_file(tensors, folder / "model.safetensors")


def ms_per_token(url: str, fields: dict[str, Any]) -> float:
    body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 150, "seed": 1}
    data = json.dumps(body | {"ignore_eos": True} | fields).encode()
    headers = {"Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as response:
        return float(json.load(response)["timings"]["predicted_per_token_ms"])


def report(url: str, rounds: int) -> None:
    print("| Added ms a token | " + " | ".join(SAMPLERS) + " |\n|---|" + "---|" * len(SAMPLERS))
    for name, schema in SCHEMAS.items():
        wanted = {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}
        costs = [
            median(ms_per_token(url, s | wanted) - ms_per_token(url, s) for _ in range(rounds))
            for s in SAMPLERS.values()
        ]
        print(f"| {name} | " + " | ".join(f"{cost:.2f}" for cost in costs) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", default=ROOT / "build/bough")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model, log = Path(scratch) / "model", Path(scratch) / "log"
        write_model(model)
        command = [options.bough, "serve", "-m", model, "--port", "0", "--draft", "off"]
        with log.open("w") as out, subprocess.Popen(command, stderr=out) as server:
            try:
                while not (ready := re.search(r"ready at (http://[\d.:]+)", log.read_text())):
                    if server.poll() is not None:
                        raise SystemExit(log.read_text())
                    time.sleep(0.1)
                report(f"{ready[1]}/v1/chat/completions", options.rounds)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()

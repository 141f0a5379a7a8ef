"""The tiny vision models, and the driver that takes images through them."""

import json
import runpy
import subprocess

import numpy as np
from family_files import copy_model, rewrite_gguf
from model_files import REFUSED, edit_json
from repository import ROOT

VISION = ROOT / "tests" / "data" / "vision"
TOWERS = ["qwen35", "minicpm", "muse", "smolvlm"]
PICTURES = runpy.run_path(str(ROOT / "tests" / "tools" / "pictures.py"))


def edit_processor(folder, **changes):
    newer = folder / "processor_config.json"
    if newer.exists():
        edit_json(newer, image_processor=json.loads(newer.read_text())["image_processor"] | changes)
    else:
        edit_json(folder / "preprocessor_config.json", **changes)


def with_processor(name, scratch, **changes):
    folder = copy_model(VISION / name, scratch)
    edit_processor(folder, **changes)
    return folder


def edit_mmproj(name, scratch, keys=(), change=None):
    rewrite_gguf(VISION / f"mmproj-{name}.gguf", scratch / "mmproj.gguf", keys, change)
    return scratch / "mmproj.gguf"


class VisionDriver:
    """Runs the vision driver. A prompt is a mapping with tokens and sizes."""

    def __init__(self, drivers):
        self.program = drivers / "vision"

    def run(self, model, mmproj, what, prompts):
        parts = []
        for prompt in prompts:
            tokens, sizes = prompt["tokens"], prompt["sizes"]
            parts.append(np.array([len(tokens), len(sizes), *tokens, *np.ravel(sizes)], np.int32))
            parts += [PICTURES["draw"](*size) for size in sizes if what != "layout"]
        data = b"".join(part.tobytes() for part in parts)
        command = [self.program, model, mmproj or "-", what]
        return subprocess.run(command, input=data, capture_output=True, timeout=600)

    def output(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return np.frombuffer(done.stdout, np.int32)

    def refusal(self, model, mmproj=None, prompts=()):
        done = self.run(model, mmproj, "layout", prompts)
        assert done.returncode == REFUSED, done.stderr
        return done.stderr.decode()

    def errors(self, golden_name, model, mmproj=None):
        """How far the embeddings and the last logits are from transformers'."""
        golden = np.load(VISION / f"{golden_name}.npz")
        values = self.output(model, mmproj, "logits", [golden]).view(np.float32)
        embeddings, logits = np.split(values, [len(values) - golden["logits"].size])
        return (
            abs(embeddings[::2] - golden["embeddings"].ravel()),
            abs(logits - golden["logits"].ravel()),
        )

#!/usr/bin/env python3
"""Models the parallel efficiency of whole passes, from `bough bench --loops`.

Each shape is cut down to one period of its layers, with random weights. The times of those layers'
loops are then multiplied by the number of periods, and those of the embedding and head are not.
"""

import argparse
import dataclasses
import json
import subprocess
from pathlib import Path
from typing import Any

from random_model import write_model
from shapes import SHAPES

PERIOD = 4
MODELS = ["qwen3.8-27b", "qwen3.6-35b-a3b"]


Loops = list[dict[str, Any]]


def measure(arguments: argparse.Namespace, model: Path, depth: int) -> list[Loops]:
    command = [arguments.bough, "bench", "--loops", "--json", "-m", model, f"--depth={depth}"]
    command += [
        f"--{name}={getattr(arguments, name)}" for name in ("threads", "prefill", "repeats")
    ]
    report = subprocess.check_output(command)
    model.with_name(f"{model.stem}-{depth}.json").write_bytes(report)
    return [each["loops"] for each in json.loads(report)["passes"]]


def efficiency(loops: Loops, periods: float, threads: int) -> str:
    work = modelled = barriers = 0.0
    for loop in loops:
        # A commit's one loop covers all layers.
        times = periods if loop["layer"] >= 0 or loop["step"] == "commit" else 1
        work += times * (loop["task_us"] + loop["serial_us"])
        modelled += times * loop["modelled_us"]
        barriers += times * (loop["tasks"] > 0)
    return f"{work / threads / modelled:.0%} ({work / threads / (modelled + barriers):.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bough", type=Path)
    parser.add_argument("folder", type=Path, help="keeps the models, 5 GB, and the reports")
    parser.add_argument("--shapes", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--depths", nargs="+", type=int, default=[0, 131072 - 512])
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("In brackets: with barriers that are a microsecond longer.\n")
    print(f"| Shape | Depth | 1 row | 8 rows | {arguments.prefill} rows |\n|---|---|---|---|---|")
    for name in arguments.shapes:
        model = arguments.folder / f"{name}.gguf"
        if not model.exists():
            write_model(model, dataclasses.replace(SHAPES[name], layers=PERIOD), "Q4_K_M")
        for depth in arguments.depths:
            cells = [
                efficiency(loops, SHAPES[name].layers / PERIOD, arguments.threads)
                for loops in measure(arguments, model, depth)
            ]
            print(f"| {name} | {depth} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

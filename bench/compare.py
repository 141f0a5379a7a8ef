#!/usr/bin/env python3
"""Times Bough and llama-bench programs in turn on one GGUF file, and prints a Markdown table.

Each --peer is a name and a llama-bench command with its flags. Give a name several times, with
other flags, and each row uses its best. Shared machines drift, so the ratio is taken within each
round and reported as a median with its range. Peak memory is that of the whole run.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from statistics import median

Figures = dict[str, float]  # tokens a second by test, and "peak_mb"


def run(command: list[str]) -> tuple[str, Figures]:
    """A command's output and its peak memory."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=output, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        log.seek(0)
        if process.returncode:
            sys.exit(f"{shlex.join(command)} failed:\n{log.read()[-2000:]}")
        unit = 1 if sys.platform == "darwin" else 1024
        return output.read(), {"peak_mb": usage.ru_maxrss * unit / 1e6}


def test_sizes(options: argparse.Namespace) -> dict[str, tuple[int, int]]:
    """Each compared test's prompt tokens and generated tokens."""
    prefill, decode = options.prefill, options.decode
    return {f"prefill {prefill}": (prefill, 0), "decode": (0, decode), "rows 8": (8, 0)}


def time_bough(options: argparse.Namespace) -> Figures:
    names = ["model", "threads", "prefill", "decode", "repeats"]
    flags = [f"--{name}={getattr(options, name)}" for name in names]
    text, figures = run([*shlex.split(options.bough), "--json", *flags])
    report = json.loads(text)
    for name, test in report["tests"].items():
        figures[name] = 1e3 * test["rows"] / test["median_ms"]
    return figures | {limit: report[limit] for limit in ("read_gb_s", "int8_gmac_s")}


def time_peer(command: str, options: argparse.Namespace) -> Figures:
    flags = f"-t {options.threads} -p {options.prefill},8 -n {options.decode} -r {options.repeats}"
    text, figures = run([*shlex.split(command), "-m", options.model, "-o", "json", *flags.split()])
    # Some builds print notices among the results, each of which is one flat object.
    tests = [json.loads("{" + part.split("}")[0] + "}") for part in text.split("{")[1:]]
    by_size = {(test["n_prompt"], test["n_gen"]): median(test["samples_ts"]) for test in tests}
    return figures | {name: by_size[size] for name, size in test_sizes(options).items()}


def with_range(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def print_report(
    tests: list[str], ours: list[Figures], peers: dict[tuple[str, str], list[Figures]]
) -> None:
    names = list(dict.fromkeys(name for name, _ in peers))
    print("| | Bough | " + " | ".join(names) + " | Against the better peer |")
    print("|---" * (len(names) + 3) + "|")
    notes = []
    for test in [*tests, "peak_mb"]:
        values = {key: [figures[test] for figures in rounds] for key, rounds in peers.items()}
        medians = {key: median(rounds) for key, rounds in values.items()}
        ranked = sorted(medians, key=medians.__getitem__, reverse=test != "peak_mb")
        best = [next(key for key in ranked if key[0] == name) for name in names]
        own = [figures[test] for figures in ours]
        ratios = [a / b for a, b in zip(own, values[ranked[0]], strict=True)]
        cells = [f"{value:.2f}" for value in [median(own), *(medians[key] for key in best)]]
        print(f"| {test} | " + " | ".join(cells) + f" | {with_range(ratios)} |")
        notes += [f"- {test}, {name}: `{command}`" for name, command in best]
    print("\nBough's passes, in steps of one row:")
    for rows in (2, 4, 8, 16):
        steps = [rows * figures["rows 1"] / figures[f"rows {rows}"] for figures in ours]
        print(f"- {rows} rows: {with_range(steps)}")
    print("\nThe machine's limits:")
    for limit in ("read_gb_s", "int8_gmac_s"):
        print(f"- {limit}: {with_range([figures[limit] for figures in ours])}")
    print("\nBest flags:", *notes, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--peer", nargs=2, action="append", required=True, metavar=("NAME", "CMD"))
    parser.add_argument("--bough", default="build/bough bench", metavar="CMD")
    for name, default in (("prefill", 512), ("decode", 64), ("repeats", 3), ("rounds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    options = parser.parse_args()

    ours: list[Figures] = []
    peers: dict[tuple[str, str], list[Figures]] = defaultdict(list)
    for number in range(1, options.rounds + 1):
        ours.append(time_bough(options))
        print(f"round {number}: Bough {ours[-1]}", file=sys.stderr)
        for name, command in options.peer:
            peers[name, command].append(time_peer(command, options))
            print(f"round {number}: {command} {peers[name, command][-1]}", file=sys.stderr)
    print_report(list(test_sizes(options)), ours, peers)


if __name__ == "__main__":
    main()

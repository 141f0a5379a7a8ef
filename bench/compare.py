#!/usr/bin/env python3
"""Times Bough and llama-bench programs in turn on one GGUF file, and prints a Markdown table.

Each --peer is a name and a llama-bench command with its flags. Give a name several times, with
other flags, and each row uses its best. Shared machines drift, so the ratio is taken within each
round and reported as a median with its range.
"""

import argparse
import json
import shlex
import subprocess
import sys
from collections import defaultdict
from statistics import median

TESTS = {"prefill 512": (512, 0), "decode": (0, 64), "rows 8": (8, 0)}
REPEATS = 3

Rates = dict[str, float]  # tokens a second, by test


def output_of(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def time_bough(command: str, shared: list[str]) -> Rates:
    flags = ["--json", "--repeats", str(REPEATS)]
    report = json.loads(output_of([*shlex.split(command), *shared, *flags]))
    rates = {name: 1e3 * test["rows"] / test["median_ms"] for name, test in report["tests"].items()}
    return rates | {"read_gb_s": report["read_gb_s"], "int8_gmac_s": report["int8_gmac_s"]}


def time_peer(command: str, shared: list[str]) -> Rates:
    flags = ["-p", "512,8", "-n", "64", "-r", str(REPEATS), "-o", "json"]
    text = output_of([*shlex.split(command), *shared, *flags])
    # Some builds print notices among the results, each of which is one flat object.
    runs = [json.loads("{" + part.split("}")[0] + "}") for part in text.split("{")[1:]]
    by_size = {(run["n_prompt"], run["n_gen"]): median(run["samples_ts"]) for run in runs}
    return {name: by_size[size] for name, size in TESTS.items()}


def with_range(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def print_report(ours: list[Rates], peers: dict[tuple[str, str], list[Rates]]) -> None:
    names = list(dict.fromkeys(name for name, _ in peers))
    print("| Tokens/s | Bough | " + " | ".join(names) + " | Against the faster |")
    print("|---" * (len(names) + 3) + "|")
    notes = []
    for test in TESTS:
        rates = {key: [run[test] for run in runs] for key, runs in peers.items()}
        ranked = sorted(rates, key=lambda key: median(rates[key]), reverse=True)  # noqa: B023
        best = [next(key for key in ranked if key[0] == name) for name in names]
        own = [run[test] for run in ours]
        ratios = [a / b for a, b in zip(own, rates[ranked[0]], strict=True)]
        cells = [f"{median(values):.1f}" for values in [own, *(rates[key] for key in best)]]
        print(f"| {test} | " + " | ".join(cells) + f" | {with_range(ratios)} |")
        notes += [f"- {test}, {name}: `{command}`" for name, command in best]
    print("\nBough's passes, in steps of one row:")
    for rows in (2, 4, 8, 16):
        steps = [rows * run["rows 1"] / run[f"rows {rows}"] for run in ours]
        print(f"- {rows} rows: {with_range(steps)}")
    for limit in ("read_gb_s", "int8_gmac_s"):
        print(f"\n{limit}: {with_range([run[limit] for run in ours])}")
    print("\nBest flags:", *notes, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--peer", nargs=2, action="append", required=True, metavar=("NAME", "CMD"))
    parser.add_argument("--bough", default="build/bough bench", metavar="CMD")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    shared = ["-m", arguments.model, "-t", str(arguments.threads)]
    ours: list[Rates] = []
    peers: dict[tuple[str, str], list[Rates]] = defaultdict(list)
    for number in range(1, arguments.rounds + 1):
        ours.append(time_bough(arguments.bough, shared))
        print(f"round {number}: Bough {ours[-1]}", file=sys.stderr)
        for name, command in arguments.peer:
            peers[name, command].append(time_peer(command, shared))
            print(f"round {number}: {command} {peers[name, command][-1]}", file=sys.stderr)
    print_report(ours, peers)


if __name__ == "__main__":
    main()

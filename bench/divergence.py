#!/usr/bin/env python3
"""Prints a model's KL divergence from the log-probabilities in a llama-perplexity base file.

`bough perplexity --reference` runs the reference each time. This reads it from a file of one chunk,
so that many quantisations, and llama-perplexity, are held to the same figures.
"""

import argparse
import os
import struct
import subprocess
import sys

import numpy as np

NEGLIGIBLE = -16  # llama-perplexity leaves tokens out of the sum from this log-probability down


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file or a safetensors folder")
    parser.add_argument("base", help="from --kl-divergence-base, or make_real_goldens.py --base")
    parser.add_argument("--quant", default="-")
    parser.add_argument("--kv-type", default="f16")
    parser.add_argument("--driver", default="build-release/tests/logits")
    options = parser.parse_args()
    with open(options.base, "rb") as base:
        magic, length, vocabulary, chunks = struct.unpack("<8s3i", base.read(20))
        if (magic, chunks) != (b"_logits_", 1):
            parser.error("the base file must be llama-perplexity's, with one chunk")
        positions = range(length // 2, length - 1)
        done = subprocess.run(
            [options.driver, options.model, options.quant, *map(str, positions)],
            input=base.read(4 * length),
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(["KEY_TYPE", "VALUE_TYPE"], options.kv_type),
        )
        if done.returncode:
            sys.exit(1)  # the driver has said why
        divergences, same = [], []
        for row in np.frombuffer(done.stdout, np.float32).reshape(len(positions), vocabulary):
            step, least = struct.unpack("<2f", base.read(8))
            codes = np.frombuffer(base.read(2 * (vocabulary + vocabulary % 2)), "<u2")
            expected = codes[:vocabulary] * step + least
            actual = row - row.max()
            actual -= np.log(np.exp(actual).sum())
            kept = expected > NEGLIGIBLE
            divergences.append(np.exp(expected[kept]) @ (expected[kept] - actual[kept]))
            same.append(expected.argmax() == actual.argmax())
    error = np.std(divergences, ddof=1) / np.sqrt(len(divergences))
    print(f"KL divergence:  {np.mean(divergences):.5f} +/- {error:.5f}")
    print(f"same top token: {np.mean(same):.1%} of {len(same)}")


if __name__ == "__main__":
    main()

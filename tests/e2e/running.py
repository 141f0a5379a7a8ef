"""Runs `bough run` for the tests."""

import subprocess


def greedy(command, model, *options):
    flags = ["-m", model, "--temperature", "0", "--max-tokens", "12", *options, "Hello"]
    return subprocess.run([*command, "run", *flags], input=b"", capture_output=True, timeout=300)

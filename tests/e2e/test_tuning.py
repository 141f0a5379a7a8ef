"""The matmul tuner, as users meet it. tests/unit/test_tuner.c has its search."""

import json
import os
import subprocess
import sys

import pytest
from repository import ROOT


@pytest.mark.slow
def test_bench_shows_the_choices_and_the_next_start_has_them(release, tmp_path):
    model, home = tmp_path / "model.gguf", tmp_path / "home"
    tool = ROOT / "bench" / "random_model.py"
    subprocess.run([sys.executable, tool, "test-llama", "Q8_0", model], check=True)

    def bench(prefill, *options):
        command = [release, "bench", "-m", model, "--repeats", "1", "--prefill", str(prefill)]
        env = os.environ | {"BOUGH_HOME": str(home)}
        return subprocess.check_output([*command, *options], env=env, text=True, timeout=120)

    def prefill_choice(*options):
        """With a prefill of 1, only a kept record can have one."""
        choices = json.loads(bench(*options, "--json"))["tuning"]
        return [choice for choice in choices if choice["most_rows"] == 512]

    first = prefill_choice(64, "-t", "1")
    assert [(choice["type"], choice["threads"]) for choice in first] == [("Q8_0", 1)]
    assert prefill_choice(1, "-t", "1") == first
    assert "33-512" in bench(1, "-t", "1")

    (record,) = (home / "tuning").iterdir()
    assert prefill_choice(1, "-t", "2") == []
    record.write_bytes(record.read_bytes()[:-9])
    assert prefill_choice(1, "-t", "1") == []

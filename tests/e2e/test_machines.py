"""The program as users build it: its memory, and its choice of kernels."""

import json
import platform
import shutil
import subprocess
import sys

import pytest
from running import greedy

MB = 1_000_000
SMOLLM_WEIGHTS = 134_515_008
SMOLLM_KV_PER_TOKEN = 30 * 3 * 64 * 2 * 2  # layers, heads, size, K and V, bytes

# Linux carries a process's peak memory across exec, so the parent must be small.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.parametrize(("options", "bits"), [([], 16), (["--quant", "q8_0"], 8.5)])
def test_peak_memory_is_the_weights_and_the_kv_in_use(release, smollm, options, bits):
    tokens = 1000
    command = [sys.executable, "-c", PEAK, release, "run", "-m", smollm, "--max-tokens", "8"]
    done = subprocess.run([*command, *options], input=b" word" * tokens, capture_output=True)
    assert done.returncode == 0, done.stderr
    peak = json.loads(done.stdout) * (1 if sys.platform == "darwin" else 1024)
    needed = SMOLLM_WEIGHTS * bits / 8 + SMOLLM_KV_PER_TOKEN * tokens
    assert needed < peak < 1.1 * needed + 100 * MB


def test_a_forced_kernel_set_gives_the_same_reply(release, data):
    model = data / "tiny" / "llama"
    chosen = greedy([release], model, "--quant", "q4_0")
    forced = greedy([release], model, "--quant", "q4_0", "--device", "cpu:scalar")
    assert (chosen.returncode, forced.returncode) == (0, 0)
    assert forced.stdout == chosen.stdout != b"\n"


def test_the_same_binary_runs_without_vector_instructions(release, data):
    oldest = {"x86_64": ("qemu64", "avx2"), "aarch64": ("cortex-a53", "neon")}
    qemu = shutil.which(f"qemu-{platform.machine()}")
    if sys.platform != "linux":
        pytest.skip("qemu runs single programs on Linux only")
    processor, missing = oldest[platform.machine()]
    command, model = [qemu, "-cpu", processor, release], data / "tiny" / "llama"
    done = greedy(command, model)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
    refused = greedy(command, model, "--device", f"cpu:{missing}")
    assert refused.returncode == 1
    assert f"cannot run cpu:{missing}; it has cpu:scalar" in refused.stderr.decode()


def test_bench_reports_every_test_and_both_limits(release, data):
    command = [release, "bench", "-m", data / "tiny" / "qwen3", "--repeats", "2", "--depth", "70"]
    report = json.loads(subprocess.run([*command, "--json"], capture_output=True).stdout)
    rows = {name: test["rows"] for name, test in report["tests"].items()}
    assert rows == {"prefill 512": 512, "decode": 1} | {f"rows {n}": n for n in (1, 2, 4, 8, 16)}
    assert all(0 < t["min_ms"] <= t["median_ms"] <= t["max_ms"] for t in report["tests"].values())
    assert (
        (report["read_gb_s"] > 0)
        == (report["int8_gmac_s"] > 0)
        == ("scalar" not in report["device"])
    )
    table = subprocess.run(command, capture_output=True, text=True).stdout
    assert all(f"\n{name} " in table for name in rows)

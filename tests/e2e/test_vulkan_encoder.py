"""An encoder's steps on Vulkan, against the scalar executor."""

import os
import subprocess

import pytest


@pytest.mark.parametrize(
    ("subgroup", "heads", "head_size", "interleaved", "card"),
    [(4, 2, 72, 0, 0), (8, 3, 10, 1, 0), (16, 2, 24, 1, 0), (8, 1, 128, 0, 1)],
)
def test_every_step_matches_the_cpu_in_any_pieces(
    drivers, lavapipe, subgroup, heads, head_size, interleaved, card
):
    done = subprocess.run(
        [drivers / "vulkan_encoder", str(heads), str(head_size), str(interleaved)],
        env=os.environ | lavapipe(subgroup, **({"card": 1} if card else {})),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    assert float(done.stdout) < 5e-5

"""The include-direction check catches what it should."""

import subprocess
import sys
from itertools import pairwise

import pytest
from repository import ROOT


@pytest.mark.parametrize(
    ("chain", "allowed"),
    [
        (["engine/a.c", "plan/backend.h"], True),
        (["engine/a.c", "backends/device.h", "plan/backend.h"], True),
        (["engine/load/model.c", "models/model.h"], True),
        (["base/a.c", "quant/blocks.h"], False),
        (["base/a.c", "../cli/cli.h"], False),
        (["server/a.c", "plan/backend.h"], False),
        (["engine/a.c", "models/model.h"], False),
        (["engine/a.c", "backends/cpu/cpu.h"], False),
        (["engine/a.c", "backends/device.h", "backends/vulkan/vulkan.h"], False),
    ],
)
def test_direction(tmp_path, chain, allowed):
    for source, header in pairwise(chain):
        (tmp_path / source).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / source).write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts" / "check_includes.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0, chain[-1] in result.stderr) == (allowed, not allowed)

"""The include-direction check catches what it should."""

import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("engine/a.c", "plan/backend.h", True),
        ("base/a.c", "quant/blocks.h", False),
        ("engine/a.c", "backends/cpu/cpu.h", False),
        ("base/a.c", "../cli/cli.h", False),
    ],
)
def test_direction(tmp_path, source, header, allowed):
    (tmp_path / source).parent.mkdir()
    (tmp_path / source).write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts" / "check_includes.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0, header in result.stderr) == (allowed, not allowed)

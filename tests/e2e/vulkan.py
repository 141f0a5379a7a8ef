"""Runs programs on lavapipe, Mesa's software Vulkan driver, under the validation layer."""

import json
import platform
from pathlib import Path

import pytest
from repository import ROOT

SETTINGS = ROOT / "tests" / "vulkan"
LAYER = Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
# scripts/setup.sh puts a newer Mesa in .venv where it can.
PREFIXES = [ROOT / ".venv" / "lavapipe", Path("/usr")]
SUBGROUP_SIZES = [4, 8, 16]


def lavapipe_variables(drivers, subgroup=8, **faults):
    """Variables that make vulkan:0 lavapipe, and the test drivers' device.

    `faults` are those of tests/vulkan/shim.c, as in `lose=3` or `card=1`.
    """
    if platform.system() != "Linux":
        pytest.skip("lavapipe is set up only on Linux")
    # With 16 lanes, Mesa 26 overflows its stack while compiling any address that differs by lane.
    prefixes = PREFIXES[1:] if subgroup == 16 else PREFIXES
    found = [path for prefix in prefixes for path in prefix.glob("share/vulkan/icd.d/lvp_*.json")]
    assert found and LAYER.exists(), "scripts/test --all installs lavapipe and the validation layer"
    if subgroup == 16 and platform.machine() != "x86_64":
        pytest.skip("lavapipe has vectors of 512 bits only on x86-64")
    return {
        "DEVICE": "vulkan:0",
        "VK_ICD_FILENAMES": str(found[0]),
        "VK_DRIVER_FILES": str(found[0]),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_SETTINGS_PATH": str(SETTINGS),
        "LP_NATIVE_VECTOR_WIDTH": str(32 * subgroup),
        "LD_LIBRARY_PATH": str(drivers / "vulkan"),
        "LSAN_OPTIONS": f"suppressions={SETTINGS / 'leaks.txt'}:print_suppressions=0",
        "MESA_SHADER_CACHE_DIR": str(drivers / "vulkan" / f"shaders-{subgroup}"),
        "SHIM_DRIVER": json.loads(found[0].read_text())["ICD"]["library_path"],
        **{f"SHIM_{name.upper()}": str(value) for name, value in faults.items()},
    }

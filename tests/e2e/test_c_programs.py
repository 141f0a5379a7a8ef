"""Runs the tests that are written in C: those of tests/unit and tests/kernels."""

import platform
import re
import shutil
import subprocess

import pytest
from repository import ROOT


def check(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr


def unit_test(source):
    """-k also finds the program by the name of any case in it."""
    cases = re.findall(r"cmocka_unit_test\w*\(\s*(\w+)", source.read_text(encoding="utf-8"))
    return pytest.param(source.stem, marks=pytest.mark.keywords(*cases))


@pytest.mark.parametrize("name", [unit_test(c) for c in sorted(ROOT.glob("tests/unit/test_*.c"))])
def test_unit(drivers, name):
    check(drivers / name)


def test_kernels(drivers):
    check(drivers / "kernels" / "test_kernels")


def test_kernels_as_users_build_them(release):
    """The sanitizers change the kernels' code."""
    check(release.parent / "tests" / "kernels" / "test_kernels")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs Debian's qemu-user")
def test_kernels_of_the_other_architecture():
    other = ["x86_64", "avx2"] if platform.machine() == "aarch64" else ["aarch64", "neon", "i8mm"]
    processor, *kernels = other
    check(f"qemu-{processor}", "-cpu", "max", ROOT / "build-cross" / "test_kernels", *kernels)

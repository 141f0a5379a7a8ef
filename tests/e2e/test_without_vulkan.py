"""Building where there is no glslc or no Vulkan header, as on Ubuntu 22.04."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from installing import linux_only, output

pytestmark = linux_only

ROOT = Path(__file__).resolve().parents[2]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def configure(folder, hidden, *options):
    """Returns CMake's warnings. It is shown a system without glslc, the headers, or both."""
    ignored, path = [], os.environ["PATH"]
    if "glslc" in hidden:
        ignored, path = [*path.split(":"), "/usr/bin", "/bin"], folder / "bin"
        path.mkdir()
        for tool in [
            "cmake",
            "ninja",
            "pkg-config",
            "cc",
            "as",
            "ld",
            "ar",
            "ranlib",
            "objcopy",
            "uname",
        ]:
            (path / tool).symlink_to(shutil.which(tool))
    if "headers" in hidden:
        ignored += ["/usr/include", "/usr/local/include"]
    options += (f"-DCMAKE_IGNORE_PATH={';'.join(ignored)}", "-DBOUGH_WERROR=ON", "-GNinja")
    done = run("cmake", "-S", ROOT, "-B", folder / "build", *options, env={"PATH": str(path)})
    assert done.returncode == 0, done.stderr
    return " ".join(done.stderr.split())


@pytest.mark.parametrize(("hidden", "found"), [("glslc", "headers"), ("headers", "glslc")])
def test_cmake_says_what_is_missing(tmp_path, hidden, found):
    said = configure(tmp_path, [hidden])
    assert "without Vulkan" in said and hidden in said and found not in said


# In place of compiling all again, this takes an object from the release build, unless that one was
# made from Vulkan's headers. The compiler itself would find those wherever CMake is told to look.
LAUNCHER = """#!/bin/sh
object=$(echo "$*" | sed 's/.* -o \\([^ ]*\\) .*/\\1/')
[ -e "{release}/$object" ] || exec "$@"
! grep -qxF "$object" "{barred}" && cp "{release}/$object" "$object"
"""


def write_launcher(folder, release):
    records = output("ninja", "-C", release, "-t", "deps").split("\n\n")
    barred = [record.partition(":")[0] for record in records if "vulkan_core.h" in record]
    assert barred
    (folder / "barred").write_text("\n".join(barred))
    launcher = folder / "launcher"
    launcher.write_text(LAUNCHER.format(release=release, barred=folder / "barred"))
    launcher.chmod(0o755)
    return launcher


def test_the_program_runs_on_the_cpu_and_says_why_not_on_a_gpu(tmp_path, release, data):
    launcher = f"-DCMAKE_C_COMPILER_LAUNCHER={write_launcher(tmp_path, release.parent)}"
    assert "without Vulkan" in configure(tmp_path, ["glslc", "headers"], launcher)
    output("cmake", "--build", tmp_path / "build", "--target", "bough")
    assert not (tmp_path / "build" / "shaders").exists()
    bough = tmp_path / "build" / "bough"
    ask = [bough, "run", "-m", data / "tiny" / "qwen3", "-t", "1", "--max-tokens", "2", "Hi"]
    assert run(*ask).returncode == 0
    refused = run(*ask, "--device", "vulkan:0")
    assert refused.returncode == 1 and "has no Vulkan; install glslc" in refused.stderr
    assert "has no Vulkan" in output(bough, "doctor")


# Shell functions stand in for apt, which refuses the whole command over one unknown package.
APT = """
dpkg-query() { :; }
apt-get() { [[ $OFFERED || $* != *glslc* ]] || return 100; }
. scripts/setup.sh
as_root() { apt-get "$@" && echo "ran $*"; }
install_build_packages
"""


@pytest.mark.parametrize("offered", ["", "yes"])
def test_the_packages_install_whether_or_not_glslc_is_among_them(tmp_path, offered):
    (tmp_path / "sort").symlink_to(shutil.which("sort"))
    env = {"PATH": str(tmp_path), "OFFERED": offered}
    done = run(shutil.which("bash"), "-euo", "pipefail", "-c", APT, cwd=ROOT, env=env)
    installed = " ".join(line for line in done.stdout.splitlines() if line.startswith("ran "))
    assert done.returncode == 0 and "libjson-c-dev" in installed
    assert ("glslc" in installed) == bool(offered) == ("without Vulkan" not in done.stderr)

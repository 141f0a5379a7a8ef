"""libbough as installed: what it exports and imports, and programs that are built with it."""

import json
import re
import subprocess

import pytest
from installing import linux_only, output
from repository import ROOT
from serving import HELLO, Server, copy_model

pytestmark = linux_only
STRICT = [
    "-std=c11",
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    "-Wpedantic",
    "-Werror",
]


@pytest.fixture(scope="module")
def lib(prefix):
    return next(prefix.rglob("libbough.a")).parent


@pytest.fixture(scope="module")
def greedy_model(data, tmp_path_factory):
    model = copy_model(data / "tiny" / "llama", tmp_path_factory.mktemp("library") / "model")
    settings = model / "generation_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"temperature": 0}))
    return model


@pytest.fixture(scope="module")
def served(bough, greedy_model):
    """The server's replies to HELLO, by their length."""
    with Server(bough, greedy_model) as server:
        ask = server.client.chat.completions.create
        return {
            length: ask(model="m", messages=HELLO, max_tokens=length).choices[0].message.content
            for length in (16, 200)
        }


def symbols(*arguments):
    lines = output("nm", "--format=just-symbols", *arguments).split()
    return {line.partition("@")[0] for line in lines if not line.endswith(":")}


def test_only_the_header_is_exported(lib):
    declared = set(
        re.findall(r"\b(bough_\w+)\(", output("cc", "-E", "-P", ROOT / "include/bough.h"))
    )
    assert symbols("--defined-only", "--dynamic", lib / "libbough.so") == declared
    assert symbols("--defined-only", "--extern-only", lib / "libbough.a") == declared
    assert "soname: [libbough.so.1]" in output("readelf", "--dynamic", lib / "libbough.so")
    assert (lib / "libbough.so").resolve().name.startswith("libbough.so.1.")


def test_only_a_broken_invariant_prints_or_ends_the_process(release):
    """Also, nothing changes what belongs to the whole process."""
    forbidden = re.compile(
        r"_*(v?[fd]?printf|f?puts|putchar|perror|std(out|err|in)|v?(err|warn)x?|error|syslog"
        r"|[eE]xit|quick_exit|abort|assert_fail|raise|kill|signal|sigaction|sysv_signal"
        r"|setlocale|setenv|chdir|umask|fork|system)(_chk)?"
    )
    listing = output("nm", "-A", "--undefined-only", release.parent / "libbough_core.a")
    imports = re.findall(r"([\w.]+): +U (\w+)", listing)
    found = {(file, name) for file, name in imports if forbidden.fullmatch(name)}
    assert {file for file, _ in found} == {"error.c.o"}, found
    assert {name.strip("_").removesuffix("_chk") for _, name in found} == {
        "fprintf",
        "stderr",
        "abort",
    }


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_the_example_with_pkg_config(prefix, lib, greedy_model, served, tmp_path, static):
    query = ["pkg-config", "--cflags", "--libs", "bough"] + ["--static"] * static
    flags = output(*query, PKG_CONFIG_LIBDIR=lib / "pkgconfig")
    flags = flags.replace("-lbough", "-l:libbough.a") if static else flags
    source, program = prefix / "share/doc/bough/examples/stream.c", tmp_path / "stream"
    output("cc", *STRICT, source, *flags.split(), "-o", program)
    reply = output(program, greedy_model, "Hello", LD_LIBRARY_PATH="" if static else lib)
    assert reply == served[200] + "\n"


def test_the_example_with_cmake(prefix, greedy_model, served, tmp_path):
    examples = prefix / "share/doc/bough/examples"
    output("cmake", "-GNinja", "-S", examples, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path)
    for name in "stream", "stream-static":
        assert output(tmp_path / name, greedy_model, "Hello") == served[200] + "\n"
        assert ("libbough" in output("readelf", "-d", tmp_path / name)) == (name == "stream")
    failed = subprocess.run(
        [tmp_path / "stream", "none.gguf", "Hi"], capture_output=True, text=True
    )
    assert (failed.returncode, failed.stdout) == (1, "")
    assert failed.stderr.count("\n") == 1 and "none.gguf" in failed.stderr

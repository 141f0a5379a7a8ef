"""Allocations that fail, a full disk and kill -9: the result is the usual one, or a clear error."""

import itertools
import os
import shutil
import signal
import subprocess

import pytest
from faults import SCALE, Faults
from hub_mock import REPO, hub_fixture, tiny_model, user_fixture  # noqa: F401
from image_files import picture
from serving import PATIENCE, Server
from templates import DATA
from traffic import answer, chat_model, requests

# Callers that tell one place of allocation from another. The first is mostly in base/memory.c.
DEPTH = 2 if SCALE == 1 else 3
LOADS = [
    ["-m", DATA / "drafters" / "mtp-experts", "--quant", "q8_0"],
    ["-m", DATA / "tiny" / "qwen3.gguf", "--draft", DATA / "tiny" / "qwen2.gguf"],
    ["-m", DATA / "families" / "qwen35", "--draft", DATA / "drafters" / "dflash2"],
    ["-m", DATA / "mlx" / "muse"],
    ["-m", DATA / "vision" / "qwen35", "--image", "picture.png"],
]


@pytest.fixture
def faults(drivers, tmp_path):
    return Faults(drivers, tmp_path)


def check_failure(returncode, said):
    assert returncode == 1, said
    assert "Sanitizer" not in said and "runtime error" not in said, said
    assert any(words in said for words in ("memory", "cannot start")), said


@pytest.mark.slow
def test_every_allocation_of_a_load_may_fail(faults, tmp_path):
    """A drafter, a quantised copy or a disk cache may be done without; the reply is the same."""
    home = tmp_path / "home"
    picture().save(tmp_path / "picture.png")

    def run(options):
        shutil.rmtree(home, ignore_errors=True)
        command = [
            faults.program,
            "run",
            *options,
            "-t",
            "2",
            "--seed",
            "1",
            "--max-tokens",
            "6",
            "Hello",
        ]
        env = os.environ | faults.env | {"BOUGH_HOME": str(home)}
        return subprocess.run(
            command,
            cwd=tmp_path,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE,
        )

    for options in LOADS[: 1 if SCALE == 1 else None]:
        usual = run(options)
        assert usual.returncode == 0 and usual.stdout.strip(), usual.stderr
        for _ in faults.each_allocation(DEPTH):
            done = run(options)
            if done.returncode:
                check_failure(done.returncode, done.stderr.decode(errors="replace"))
            else:
                assert done.stdout == usual.stdout, done.stderr
    assert faults.orders.failures > 100


@pytest.mark.slow
def test_every_allocation_of_a_request_may_fail(faults, tmp_path):
    model = chat_model(tmp_path, "tiny/qwen3")
    with Server(faults.program, model, env=os.environ | faults.env) as server:
        for path, body in itertools.chain(*map(requests, range(2))):
            usual = answer(server, path, body)
            assert usual
            for _ in faults.each_allocation(3 * DEPTH):
                assert answer(server, path, body) in (usual, None)
            assert answer(server, path, body) == usual
    assert faults.orders.failures > 200


# ---- Downloads ----


@pytest.fixture
def puller(faults, hub, user):
    hub.publish(tiny_model())
    user.bough = faults.program
    user.env |= faults.env
    return user


def check_pulled(folder):
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == tiny_model()


@pytest.mark.slow
def test_every_allocation_of_a_download_may_fail(faults, puller):
    for _ in faults.each_allocation(2 * DEPTH):
        shutil.rmtree(puller.home, ignore_errors=True)
        process = puller.start("pull", REPO)
        out, said = process.communicate(timeout=PATIENCE)
        if process.returncode:
            check_failure(process.returncode, said)
        else:
            check_pulled(puller.work / out.strip())
    assert faults.orders.failures > 10


@pytest.mark.parametrize("kill", [False, True], ids=["full disk", "kill -9"])
def test_a_download_that_is_cut_off_anywhere_resumes(faults, puller, kill):
    """The sizes fall in the cache's tag, the listing, each file, and the ref that comes last."""
    faults.fill_disk_after(10**9)
    puller.pull()
    total = 10**9 + 1 - faults.orders.disk_room
    sizes = [0, 300, 1000, 4000, total - 20, *range(7000, total, 150_000 // SCALE)]
    for size in sizes:
        shutil.rmtree(puller.home)
        faults.fill_disk_after(size, kill)
        process = puller.start("pull", REPO)
        said = process.communicate(timeout=PATIENCE)[1]
        assert process.returncode == (-signal.SIGKILL if kill else 1), said
        assert kill or "is full" in said or "No space left" in said
        faults.calm()
        check_pulled(puller.pull())
        assert not puller.partial_sizes()


@pytest.mark.parametrize("kill", [False, True], ids=["full disk", "kill -9"])
def test_a_quantised_copy_that_is_cut_off_changes_no_reply(faults, puller, kill):
    command = [
        "run",
        "-m",
        DATA / "tiny" / "qwen3",
        "--quant",
        "q8_0",
        "--seed",
        1,
        "--max-tokens",
        6,
        "Hi",
    ]
    usual = puller.run(*command)
    for size in range(100, 60_000, 20_000 // SCALE):
        shutil.rmtree(puller.home)
        faults.fill_disk_after(size, kill)
        process = puller.start(*command)
        out, said = process.communicate(timeout=PATIENCE)
        assert (process.returncode, out) == ((-signal.SIGKILL, "") if kill else (0, usual)), said
        faults.calm()
        assert puller.run(*command) == usual
        assert "saved a quantised copy" in puller.said

"""Quantised copies: a model is quantised once, and trouble with the copy never spoils a load."""

import fcntl
import hashlib
import os
import shutil
import signal

import numpy as np
import pytest
from hub_mock import (
    PATIENCE,
    REPO,
    TINY,
    hub_fixture,  # noqa: F401
    tiny_model,
    user_fixture,  # noqa: F401
    wait_until,
)
from model_files import (
    Reader,
    edit_json,
    grow_vocabulary,
    join_safetensors,
    split_safetensors,
    write_gguf,
)

HEADER_BYTES = 4144
KEPT, REPAIRED, WITHOUT = (
    "saved a quantised copy",
    "repaired the",
    "continuing without a quantised copy",
)


def score(model="model", quant="q4_k"):
    """A command whose output depends on all the weights."""
    command = ["perplexity", "text", "-c", "16", "-t", "2", "-m", model]
    return [*command, "--quant", quant] if quant else command


@pytest.fixture(autouse=True)
def model(user):
    (user.work / "text").write_text("The quick brown fox jumps over the lazy dog. " * 2)
    return shutil.copytree(TINY, user.work / "model").resolve()


@pytest.fixture
def quant_cache(user):
    user.env["BOUGH_HOME"] = str(user.home / "bough")
    return user.home / "bough" / "prepared"


def expected(user, *model):
    """The output of a start that can keep no copy."""
    out = user.run(*score(*model), BOUGH_HOME=user.work / "text")
    assert WITHOUT in user.said
    return out


def test_a_second_start_only_reads(user, quant_cache):
    right = expected(user)
    assert user.run(*score()) == right and KEPT in user.said
    (copy,) = quant_cache.iterdir()
    os.utime(copy, (0, 0))  # rows that were quantised again would be written
    (user.work / "link").symlink_to("model")
    assert user.run(*score("./link/", "Q4_K_M")) == right and user.said == ""
    assert list(quant_cache.iterdir()) == [copy] and copy.stat().st_mtime == 0


@pytest.mark.parametrize("name", ["qwen35moe", "qwen35moe.gguf", "muse", "nanbeige.gguf"])
def test_experts_and_reordered_rows_are_kept_too(user, data, name):
    path = data / "families" / name
    right = expected(user, path)
    assert user.run(*score(path)) == right and KEPT in user.said
    assert user.run(*score(path)) == right and user.said == ""


def test_the_copy_holds_what_the_quantisers_made(user, quant_cache, model, drivers, tmp_path):
    user.run(*score(quant="q8_0"))
    (copy,) = quant_cache.iterdir()
    reader = Reader(drivers, tmp_path)
    tensors = reader.describe(model, "q8_0", dump=True)["tensors"].values()
    made, kept = reader.dump.read_bytes(), copy.read_bytes()
    at = HEADER_BYTES
    for kind, rows, columns in tensors:
        if kind == "Q8_0":
            start, at = at + 8 * rows, at + rows * (8 + columns // 32 * 34)
            assert kept[start:at] in made
    assert at == len(kept) > HEADER_BYTES


def test_the_quantisers_version_is_current(drivers, tmp_path):
    """If the bytes change, raise QUANTISER_VERSION, and then renew this digest."""
    reader, digest = Reader(drivers, tmp_path), hashlib.sha256()
    values = (np.arange(2048) ** 2 % 1009 - 500).astype(np.float32) / 512
    tensors = {
        "blk.0.ffn_up.weight": values.reshape(8, 256),
        "blk.0.ffn_gate.weight": values.reshape(32, 64),
    }
    path = write_gguf(tmp_path / "m.gguf", tensors=tensors)
    for preset in ("q4_0", "q4_k", "q5_k", "q6_k"):
        reader.describe(path, preset, dump=True)
        digest.update(reader.dump.read_bytes())
    assert digest.hexdigest()[:16] == "237ead0650319670"


@pytest.mark.parametrize("quant", [None, "f32"])
def test_a_load_that_quantises_nothing_writes_nothing(user, quant):
    user.run(*score(quant=quant))
    assert not user.home.exists() and user.said == ""


@pytest.mark.parametrize("changed", ["model.safetensors", "config.json"])
def test_a_stale_copy_is_rebuilt(user, quant_cache, model, changed):
    old = user.run(*score())
    path = model / changed
    before = path.stat()
    if changed == "config.json":
        edit_json(path, rms_norm_eps=0.5)
    else:
        header, data = split_safetensors(path)
        start, end = header["model.layers.0.mlp.down_proj.weight"]["data_offsets"]
        with path.open("r+b") as out:
            out.seek(before.st_size - len(data) + start)
            out.write(bytes(end - start))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert old != expected(user) == user.run(*score())
    assert KEPT in user.said and len(list(quant_cache.iterdir())) == 1


def flip(at):
    return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (flip(8), KEPT),
        (flip(16), KEPT),
        (lambda data: data[:-1], KEPT),
        (lambda data: b"", KEPT),
        (flip(HEADER_BYTES), REPAIRED),
        (flip(-1), REPAIRED),
        (lambda data: data[:HEADER_BYTES].ljust(len(data), b"\0"), REPAIRED),
    ],
    ids=["version", "key", "cut", "empty", "sum", "row", "zeros"],
)
def test_a_damaged_copy_is_mended_by_a_correct_load(user, quant_cache, spoil, words):
    right = user.run(*score())
    (copy,) = quant_cache.iterdir()
    sound = copy.read_bytes()
    copy.write_bytes(spoil(sound))
    assert user.run(*score()) == right and words in user.said
    assert copy.read_bytes() == sound


def test_a_limit_on_files_means_going_without(user, quant_cache):
    user.programs["limited"] = ["bash", "-c", 'ulimit -f 8; exec "$0" "$@"', user.bough]
    assert expected(user) == user.run("limited", *score())
    assert WITHOUT in user.said and not list(quant_cache.glob("*"))


def test_a_failed_load_leaves_nothing(user, quant_cache, model):
    header, data = split_safetensors(model / "model.safetensors")
    at = header["model.layers.1.mlp.down_proj.weight"]["data_offsets"][0]
    join_safetensors(model / "model.safetensors", header, data[:at] + b"\xff" * 4 + data[at + 4 :])
    assert "NaN" in user.fails(*score())
    assert not list(quant_cache.iterdir())


def start_and_stop(user, quant_cache):
    """A first start, stopped while it writes."""
    process = user.start(*score())
    wait_until(
        lambda: any(path.stat().st_size > HEADER_BYTES for path in quant_cache.glob("*.partial"))
    )
    process.send_signal(signal.SIGSTOP)
    return process


def test_a_killed_start_leaves_a_partial_file_that_the_next_cleans(user, quant_cache, model):
    grow_vocabulary(model, 60_000)
    process = start_and_stop(user, quant_cache)
    assert "another process is writing" in user.fails("rm", "model")
    process.kill()
    process.communicate()
    assert user.listed()[str(model)].endswith("partly prepared q4_k")
    (quant_cache / "notes.partial").touch()
    user.run(*score(TINY))
    assert list(quant_cache.glob("*.partial")) == [quant_cache / "notes.partial"]
    assert list(user.listed()) == [str(TINY)]


def test_two_starts_at_once_quantise_once(user, quant_cache, model):
    grow_vocabulary(model, 60_000)
    first = start_and_stop(user, quant_cache)
    second = user.start(*score())
    first.send_signal(signal.SIGCONT)
    (out, said), again = (process.communicate(timeout=PATIENCE) for process in (first, second))
    assert (first.returncode, second.returncode, again) == (0, 0, (out, ""))
    assert KEPT in said and [path.suffix for path in quant_cache.iterdir()] == [".prepared"]


def test_a_writer_that_is_stuck_is_not_waited_for(user, quant_cache):
    right = user.run(*score())
    (copy,) = quant_cache.iterdir()
    partial = copy.rename(copy.with_suffix(".partial"))
    os.utime(partial, (0, 0))
    with partial.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert user.run(*score()) == right and WITHOUT in user.said
    assert user.run(*score()) == right and list(quant_cache.iterdir()) == [copy]


def test_rm_of_a_path_takes_only_the_copies(user, quant_cache, model):
    files = sorted(model.iterdir())
    gguf = shutil.copy(TINY.with_suffix(".gguf"), model.parent)
    for name, quant in [("model", "q4_k"), ("model", "q8_0"), ("qwen3.gguf", "q8_0")]:
        user.run(*score(name, quant))
    lines = [line.split() for line in user.run("list").splitlines()]
    assert [(line[0], line[-1]) for line in lines] == [
        (str(model), "q4_k"),
        (str(model), "q8_0"),
        (str(gguf), "q8_0"),
    ]
    assert user.run("rm", "model/").startswith("removed the quantised copies of model/, freeing")
    assert sorted(model.iterdir()) == files
    assert "no quantised copy" in user.fails("rm", "model")
    os.remove(gguf)
    user.run("rm", "qwen3.gguf")
    assert not list(quant_cache.iterdir())


def test_an_unreadable_copy_can_be_listed_and_removed(user, quant_cache):
    user.run(*score())
    (copy,) = quant_cache.iterdir()
    copy.write_bytes(b"\xff" * 9000)
    assert user.listed() == {str(copy): "9.0 kB  prepared (unreadable)"}
    user.run("rm", copy)
    assert not copy.exists()


@pytest.mark.parametrize("how", [REPO, f"{REPO}:q4_k", "path", "another program"])
def test_a_download_and_its_copy(hub, user, quant_cache, how):
    hub.publish(tiny_model())
    user.run(*score(f"{REPO}:q4_k", None))
    ((name, notes),) = user.listed().items()
    assert name == REPO and "prepared q4_k (" in notes
    if how == "another program":
        shutil.rmtree(user.folder)
    user.run("rm", user.pull() if how == "path" else how if REPO in how else REPO)
    assert not list(quant_cache.iterdir())
    assert list(user.listed()) == [REPO] * (how in ("path", f"{REPO}:q4_k"))


def test_the_default_place_is_the_platforms_cache(user):
    user.run(*score(), XDG_CACHE_HOME="~/x")
    place = "Library/Caches" if os.uname().sysname == "Darwin" else "x"
    assert len(list(user.home.glob(f"{place}/bough/prepared/*.prepared"))) == 1

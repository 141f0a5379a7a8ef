"""What cannot run is refused from the headers alone, before a large download."""

import re
import shutil
import struct

import gguf
import numpy as np
import pytest
from hub_mock import (
    REPO,
    TINY,
    hub_fixture,  # noqa: F401
    user_fixture,  # noqa: F401
)
from model_files import TYPES, add_safetensor, grow_vocabulary, tiny_model, write_gguf

LARGE = 34 << 20
NAME = "m-Q4_K_M.gguf"


def publish_large(hub, path):
    data = path.read_bytes().ljust(LARGE, b"\0")
    hub.publish({NAME: data})
    return data


def publish_folder(hub, folder):
    hub.publish({path.name: path.read_bytes() for path in folder.iterdir()})


def assert_only_headers_were_fetched(hub, user):
    spans = [re.fullmatch(r"bytes=(\d+)-(\d+)", span or "") for span in hub.ranges()]
    assert spans and all(spans)
    assert sum(int(span[2]) - int(span[1]) for span in spans) < LARGE / 4
    assert sum(user.blobs().values()) < 1 << 20


@pytest.fixture
def folder(tmp_path):
    folder = shutil.copytree(TINY, tmp_path / "large")
    grow_vocabulary(folder, 150_000)
    assert (folder / "model.safetensors").stat().st_size > LARGE
    return folder


def test_an_unknown_architecture(hub, user, tmp_path):
    publish_large(hub, write_gguf(tmp_path / NAME, architecture="mamba"))
    assert f'{REPO}: {NAME}: the architecture "mamba" is not supported' in user.fails("pull", REPO)
    assert_only_headers_were_fetched(hub, user)


def test_an_unknown_type_after_a_long_header(hub, user, tmp_path):
    tensors = {"token_embd.weight": (np.zeros((400, 66), np.uint8), TYPES.TQ2_0)}
    publish_large(hub, write_gguf(tmp_path / NAME, {"general.notes": "x" * 3_000_000}, tensors))
    hub.spoil(NAME, cut_at=1000, times=2, headers={"Retry-After": 0})
    assert "token_embd.weight has type TQ2_0" in user.fails("run", "Hi", "-m", REPO)
    assert_only_headers_were_fetched(hub, user)


def test_a_file_shorter_than_its_header_says(hub, user):
    hub.publish({NAME: (b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2 * LARGE)).ljust(LARGE, b"\0")})
    assert "cut off" in user.fails("pull", REPO)
    assert_only_headers_were_fetched(hub, user)


def test_a_sound_file_is_downloaded(hub, user, tmp_path):
    """This one's config needs a tensor too."""
    data = publish_large(hub, tiny_model("llama3", "gguf", tmp_path))
    assert user.pull().read_bytes() == data
    assert hub.ranges()[0].startswith("bytes=0-") and hub.ranges()[-1] is None


def publish_split(hub, scratch, odd_type):
    """The tiny model in three parts, with a tensor of the last in an unknown type if asked."""
    whole = gguf.GGUFReader(TINY.with_suffix(".gguf"))
    writer = gguf.GGUFWriter(scratch / NAME, "qwen3", split_max_tensors=9)
    for key, field in whole.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, field.contents(), *field.types)
    for each in whole.tensors:
        if odd_type and each is whole.tensors[-1]:
            writer.add_tensor(each.name, np.zeros((1, 66), np.uint8), raw_dtype=TYPES.TQ2_0)
        else:
            writer.add_tensor(each.name, each.data, raw_dtype=each.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    parts = sorted(scratch.glob("*-of-00003.gguf"))
    hub.publish({f"Q4/{part.name}": part.read_bytes().ljust(LARGE // 2, b"\0") for part in parts})


def test_every_part_of_a_split_file_is_checked(hub, user, tmp_path):
    publish_split(hub, tmp_path, odd_type=True)
    assert re.search("00003-of-00003.gguf: tensor .* has type TQ2_0", user.fails("pull", REPO))
    assert_only_headers_were_fetched(hub, user)
    publish_split(hub, tmp_path, odd_type=False)
    ask = ["run", "Hi", "--temperature", 0, "--max-tokens", 8, "-m"]
    assert user.run(*ask, REPO) == user.run(*ask, TINY.with_suffix(".gguf"))


def test_a_server_without_ranges_is_not_held_against_the_model(hub, user):
    data = publish_large(hub, TINY.with_suffix(".gguf"))
    hub.spoil(NAME, ignore_range=True, times=99)
    assert user.pull().read_bytes() == data


def test_an_unknown_tensor_in_safetensors(hub, user, folder):
    add_safetensor(folder / "model.safetensors", "model.odd.weight", np.zeros(4))
    publish_folder(hub, folder)
    assert "model.odd.weight" in user.fails("pull", REPO)
    assert_only_headers_were_fetched(hub, user)


def test_an_mlx_pack_downloads_as_safetensors(hub, user, data, tmp_path):
    pack = shutil.copytree(data / "mlx" / "qwen35moe", tmp_path / "pack")
    add_safetensor(pack / "model.safetensors", "vision_tower.filler.weight", np.zeros(LARGE // 4))
    publish_folder(hub, pack)
    assert "already quantised" in user.fails("pull", f"{REPO}:q4_k")
    assert_only_headers_were_fetched(hub, user)
    (user.work / "text").write_text("The quick brown fox jumps over the lazy dog. " * 2)
    score = ["perplexity", "text", "-c", 16, "-t", 1, "-m"]
    assert user.run(*score, REPO) == user.run(*score, pack)
    assert list(user.listed()) == [REPO]


def test_memory_is_counted_after_quantising(hub, user, folder):
    publish_folder(hub, folder)
    size = (folder / "model.safetensors").stat().st_size
    needed = re.search(r"needs ([\d.]+) MB", user.fails("resolve", REPO, size))[1]
    free = int(float(needed) * 1e6) - size // 4
    assert f"weights       {size / 1e6:.1f} MB" in user.fails("resolve", REPO, free)
    assert_only_headers_were_fetched(hub, user)
    assert user.resolve(f"{REPO}:q4_0", free)["quant"] == "q4_0"


def test_pull_fetches_what_serve_would_refuse(hub, user):
    publish_large(hub, TINY.with_suffix(".gguf"))
    assert "only 50.0 MB is free" in user.fails("resolve", REPO, 50_000_000)
    assert "outside this model's range" in user.fails("serve", "-m", REPO, "--port", 0, "-c", 2**24)
    assert_only_headers_were_fetched(hub, user)
    assert user.resolve(REPO, 50_000_000, "pull")["path"].endswith(NAME)

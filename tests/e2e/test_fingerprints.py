"""Models are told apart by what their files hold, even where all sizes and times are equal."""

import os
import re
import shutil
import subprocess

import pytest
from drafter_files import pair
from image_files import CHAT, ask, picture, saved, user_turn
from model_files import TINY, grow_vocabulary, split_safetensors
from serving import HELLO, PATIENCE, Server, error_of
from surroundings import Surroundings, linux_only
from tower_files import VISION

pytestmark = linux_only

DATA = TINY.parent
PROMPT = [7, 8, 9] * 100
LOOK = [user_turn(saved(picture(size=(280, 250))), "What is it that you see in this picture?")]
KEPT = "saved a quantised copy"


@pytest.fixture
def around(drivers, tmp_path):
    return Surroundings(drivers, tmp_path)


def fine_tune(folder, pattern, row=0):
    """Flips one bit, in place, in that row of the last tensor whose name matches."""
    path = folder / "model.safetensors"
    header, data = split_safetensors(path)
    entry = header[[name for name in header if re.search(pattern, name)][-1]]
    start, end = entry["data_offsets"]
    with path.open("r+b") as file:
        at = start + (end - start) // entry["shape"][0] * row + 1
        file.seek(at - len(data), os.SEEK_END)
        file.write(bytes([data[at] ^ 0x80]))
    return folder


def cached_tokens(release, env, model, *options):
    """What a new server finds on the disk. It then goes on, as a conversation does."""
    with Server(release, model, *options, env=env) as server:
        replies = [
            server.post("/v1/completions", prompt=prompt, max_tokens=1)
            for prompt in (PROMPT, PROMPT, PROMPT + PROMPT)
        ]
    return replies[0]["usage"]["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize(
    ("source", "pattern", "row", "options"),
    [
        ("tiny/qwen3", "embed_tokens", 8, []),
        ("tiny/qwen3", "embed_tokens", 8, ["--quant", "q8_0"]),
        ("families/qwen35moe", r"experts\.(3\.)?down_proj", 3, []),
    ],
    ids=["an embedding row", "quantised", "an expert"],
)
def test_a_fine_tune_finds_nothing_of_its_base_in_the_cache(
    release, around, tmp_path, source, pattern, row, options
):
    env = around.with_frozen_times(1)
    base, same, tuned = (shutil.copytree(DATA / source, tmp_path / name) for name in "abc")
    assert cached_tokens(release, env, base, *options) == 0
    assert cached_tokens(release, env, fine_tune(tuned, pattern, row), *options) == 0
    assert cached_tokens(release, env, base, *options) > 0
    assert cached_tokens(release, around.env, same, *options) > 0


def test_another_drafter_finds_nothing_in_the_pages_that_it_shares(release, around, tmp_path):
    env = around.with_frozen_times(1)
    model, drafter = pair("dflash")
    tuned = fine_tune(shutil.copytree(drafter, tmp_path / "tuned"), "k_proj")
    found = [cached_tokens(release, env, model, "--draft", d) for d in (drafter, tuned, drafter)]
    assert found[0] == found[1] == 0 < found[2]


def test_another_tower_finds_the_text_but_not_the_image(release, around, tmp_path):
    env = around.with_frozen_times(1)
    tuned = fine_tune(shutil.copytree(VISION / "muse", tmp_path / "tuned"), r"vision.*fc1\.weight")

    def images_encoded(model):
        with Server(release, model, env=env) as server:
            for _ in range(2):
                ask(server, LOOK)
            text = server.request("GET", "/metrics").data.decode()
        return int(re.search(r"^bough_images_encoded_total (\d+)", text, re.MULTILINE)[1])

    assert [images_encoded(model) for model in (VISION / "muse", tuned, tuned)] == [1, 1, 0]
    assert cached_tokens(release, env, VISION / "muse") == 0 < cached_tokens(release, env, tuned)


# ---- Quantised copies ----


def quantised(release, env, model, *command):
    """The output of a command with the model at 8 bits, and what the program said beside it."""
    command = [release, *command, "-t", "2", "-m", model, "--quant", "q8_0"]
    done = subprocess.run(command, env=env, input=b"", capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr.decode()


def score(release, env, model):
    """This output depends on the weights."""
    text = model.parent / "text"
    text.write_text("The quick brown fox jumps over the lazy dog. " * 2)
    return quantised(release, env, model, "perplexity", text, "-c", "16")


@pytest.mark.parametrize("how", ["moved into its place", "edited on a disk without times"])
def test_a_fine_tune_does_not_get_the_quantised_copy_of_its_base(release, around, tmp_path, how):
    model, tuned = (shutil.copytree(TINY / "qwen3", tmp_path / name) for name in "ab")
    env = around.with_frozen_times(int(how == "moved into its place"))
    right, _ = score(release, env, fine_tune(tuned, "down_proj"))
    assert score(release, env, model)[0] != right
    if how == "moved into its place":
        model.rename(tmp_path / "old")
        tuned.rename(model)
    else:
        fine_tune(model, "down_proj")
    out, said = score(release, env, model)
    assert out == right and KEPT in said
    assert score(release, env, model) == (right, "")


def test_a_first_start_shows_progress_and_a_touch_costs_one_check(release, around, tmp_path):
    model = shutil.copytree(TINY / "qwen3", tmp_path / "model")
    grow_vocabulary(model, 800_000)

    def start():
        return quantised(release, around.env, model, "run", "--max-tokens", "1", "a")[1]

    assert re.search(r"(?s)quantising: \d+% of [\d.]+ MB.*finished quantising", start())
    (model / "model.safetensors").touch()
    said = start()
    assert "checking the weights" in said and "quantising" not in said
    assert not re.search("checking|quantising", start())


# ---- A tower's file, while the server runs ----


def overwrite(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(bytes(64))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def replace(path):
    path.unlink()
    shutil.copy(VISION / "mmproj-muse.gguf", path)


@pytest.fixture
def mmproj(tmp_path):
    return shutil.copy(VISION / "mmproj-qwen35.gguf", tmp_path / "private-name.gguf")


@pytest.fixture(scope="module")
def true_reply(bough):
    with Server(bough, VISION / "qwen35.gguf") as server:
        return ask(server, LOOK, cache_prompt=False)[0]


@pytest.mark.parametrize("spoil", [overwrite, cut_short])
def test_a_tower_that_changes_before_it_is_read_is_refused(bough, mmproj, true_reply, spoil):
    sound = mmproj.read_bytes()
    with Server(bough, VISION / "qwen35.gguf", "--mmproj", mmproj) as server:
        spoil(mmproj)
        response = server.request(
            "POST", CHAT, {"messages": LOOK, "cache_prompt": False, "max_tokens": 1}
        )
        message = error_of(response, 500)["message"]
        assert "has changed" in message and "/" not in message and mmproj.name not in message
        assert ask(server, HELLO)[1]["completion_tokens"] == 8
        mmproj.write_bytes(sound)
        assert ask(server, LOOK, cache_prompt=False)[0] == true_reply


def test_a_tower_outlasts_its_file(bough, mmproj, true_reply):
    with (
        mmproj.open("r+b") as old,
        Server(bough, VISION / "qwen35.gguf", "--mmproj", mmproj) as server,
    ):
        replace(mmproj)
        assert ask(server, LOOK, cache_prompt=False)[0] == true_reply
        old.truncate(0)
        ask(server, [user_turn(saved(picture(1)))])
        assert ask(server, LOOK, cache_prompt=False)[0] == true_reply


def test_a_gpu_gets_the_tower_that_was_checked(bough, lavapipe):
    def first_token(device, env):
        with Server(
            bough, VISION / "qwen35", "--device", device, "--cache-disk", 0, env=env
        ) as server:
            reply = ask(server, [user_turn(saved(picture()))], max_tokens=1)[0]
        return reply["logprobs"]["content"][0]

    on_gpu = first_token("vulkan:0", os.environ | lavapipe())
    on_cpu = first_token("cpu", None)
    assert on_gpu["token"] == on_cpu["token"]
    assert on_gpu["logprob"] == pytest.approx(on_cpu["logprob"], abs=0.01)

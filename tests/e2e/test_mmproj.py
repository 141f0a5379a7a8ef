"""Which mmproj file is a GGUF model's: in a folder, and on the hub."""

import pytest
from hub_mock import REPO, ggufs, hub_fixture, tiny_model, user_fixture  # noqa: F401
from image_files import picture, saved
from serving import Server
from tower_files import VISION

MODEL = "Seer-3.5-9B-Q4_K_M.gguf"


@pytest.mark.parametrize(
    ("offered", "wanted"),
    [
        (["mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-F32.gguf"], "mmproj-F16.gguf"),
        (["mmproj-F32.gguf", "mmproj-Q8_0.gguf", "mmproj-Q4_K_M.gguf"], "mmproj-Q8_0.gguf"),
        (["mmproj-F16.gguf", "seer-3.5-9b.MMPROJ-bf16.gguf"], "seer-3.5-9b.MMPROJ-bf16.gguf"),
        (["mmproj-Seer-3.6-9B-F16.gguf", "mmproj-kquant.gguf"], "mmproj-kquant.gguf"),
        (["mmproj-Seer-3.5-4B-F16.gguf", "old/mmproj-F16.gguf", "mmproj.txt"], None),
    ],
)
def test_pull_fetches_the_best_one(hub, user, offered, wanted):
    hub.publish(ggufs(MODEL, *offered))
    user.pull()
    assert hub.fetched() == [name for name in (MODEL, wanted) if name]


def test_it_goes_with_the_last_model_that_uses_it(hub, user):
    hub.publish(ggufs("m-Q4_0.gguf", "m-Q8_0.gguf", "mmproj-F16.gguf"))
    mmproj = user.pull(f"{REPO}:Q4_0").with_name("mmproj-F16.gguf")
    user.pull(f"{REPO}:Q8_0")
    user.run("rm", f"{REPO}:Q4_0")
    assert mmproj.exists()
    user.run("rm", f"{REPO}:Q8_0")
    assert not user.folder.exists()


def test_safetensors_come_with_their_settings_for_images_but_start_without(hub, user):
    hub.publish(tiny_model() | {"preprocessor_config.json": b"{}"})
    (user.pull() / "preprocessor_config.json").unlink()
    assert user.resolve(HF_HUB_OFFLINE="1")["name"] == REPO


def test_a_downloaded_model_has_vision_unless_it_was_told_not_to(hub, user):
    files = {"Q8/muse-Q8_0.gguf": "muse.gguf", "mmproj-F16.gguf": "mmproj-muse.gguf"}
    hub.publish({name: (VISION / source).read_bytes() for name, source in files.items()})
    (user.work / "a.png").write_bytes(saved(picture()))
    asking = ["run", "-m", REPO, "-t", 1, "--max-tokens", 2, "What?"]
    user.run(*asking, "--mmproj", "off")
    assert hub.fetched() == ["Q8/muse-Q8_0.gguf"]
    assert "no mmproj file" in user.fails(*asking, "--image", "a.png")
    user.run("rm", REPO)
    user.run(*asking, "--image", "a.png")


def test_one_that_does_not_suit_the_model_beside_it_is_a_warning(bough, tmp_path):
    (tmp_path / "muse.gguf").symlink_to(VISION / "muse.gguf")
    (tmp_path / "mmproj.gguf").symlink_to(VISION / "mmproj-qwen35.gguf")
    with Server(bough, tmp_path / "muse.gguf") as server:
        assert "continuing without image input" in server.log and "mmproj.gguf" in server.log

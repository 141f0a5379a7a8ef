"""What a name means, and the cache that Bough shares with huggingface_hub."""

import json
import os
import shutil

import pytest
from hub_mock import (
    REPO,
    TINY,
    blob_name,
    contents,
    ggufs,
    hub_fixture,  # noqa: F401
    library_fixture,  # noqa: F401
    noise,
    sharded_model,
    tiny_model,
    user_fixture,  # noqa: F401
)
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

CLUTTER = ggufs(
    "README.md",
    "onnx/model.onnx",
    "onnx/config.json",
    "original/model.safetensors",
    "consolidated.safetensors",
    "pytorch_model.bin",
)
OFFER = ggufs(
    "m-BF16.gguf",
    "m-F16.gguf",
    "m-IQ4_XS.gguf",
    "m-Q4_K_M.gguf",
    "m-Q4_K_S.gguf",
    "m-UD-Q4_K_XL.gguf",
    "m.q8_0.gguf",
    "m_q5_0.gguf",
    "m-Q4_0_4_4.gguf",
    "m-long-context-Q4_K_S.gguf",
    "mmproj-F32.gguf",
    "mtp-m-Q4_0.gguf",
    "imatrix.gguf",
)


def test_the_cache_equals_the_one_that_huggingface_hub_writes(hub, user, library, tmp_path):
    needed = sharded_model() | {
        "generation_config.json": b"{}",
        "chat_template.jinja": b"",
        "additional_chat_templates/tool_use.jinja": b"{{ tools }}",
    }
    hub.publish(CLUTTER | needed)
    folder = user.pull()
    assert hub.fetched()[0] == "config.json"
    assert sorted(hub.fetched()) == sorted(name for name in needed if needed[name])
    wanted = library | {"allow_patterns": list(needed)}
    snapshot_download(**wanted | {"cache_dir": tmp_path / "theirs"})
    assert contents(user.cache) == contents(tmp_path / "theirs")
    assert snapshot_download(**wanted, local_files_only=True) == str(folder.resolve())


@pytest.mark.parametrize("with_tree", [True, False])
def test_what_huggingface_hub_fetched_starts_without_the_network(hub, user, library, with_tree):
    hub.publish(CLUTTER | sharded_model())
    folder = snapshot_download(**library)
    if not with_tree:  # as its older versions leave the cache
        shutil.rmtree(user.folder / "trees")
    hub.requests.clear()
    found = user.resolve(f"{REPO}:Q4_K")
    assert os.path.samefile(found.pop("path"), folder)
    assert found == {"name": f"{REPO}:Q4_K", "quant": "Q4_K"}
    assert list(user.listed()) == [REPO]
    assert not hub.requests
    user.pull()
    assert not hub.fetched()


@pytest.mark.parametrize("missing", list(sharded_model()))
def test_a_model_that_huggingface_hub_half_fetched_is_completed(hub, user, library, missing):
    hub.publish(sharded_model())
    for name in sharded_model().keys() - {missing}:
        hf_hub_download(filename=name, **library)
    assert "not complete" in user.fails("resolve", REPO, HF_HUB_OFFLINE="1")
    hub.requests.clear()
    user.resolve()
    assert hub.fetched() == [missing]


def test_a_missing_template_or_a_cut_blob_is_noticed(hub, user):
    files = tiny_model() | {"chat_template.jinja": b"{{ messages }}"}
    hub.publish(files)
    folder = user.pull()
    (folder / "chat_template.jinja").unlink()
    assert user.listed()[REPO].endswith("incomplete")
    os.truncate(folder / "model.safetensors", 100)
    hub.requests.clear()
    user.resolve()
    assert hub.fetched() == ["model.safetensors"]
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == files


@pytest.mark.parametrize(
    ("quant", "name"),
    [
        ("", "m-Q4_K_M.gguf"),
        (":q4_k_s", "m-Q4_K_S.gguf"),
        (":Q8_0", "m.q8_0.gguf"),
        (":Q5_0", "m_q5_0.gguf"),
        (":f16", "m-F16.gguf"),
        (":Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        (":ud-q4_k_xl", "m-UD-Q4_K_XL.gguf"),
        (":m-long-context-Q4_K_S.gguf", "m-long-context-Q4_K_S.gguf"),
        (":m-BF16.gguf", "m-BF16.gguf"),
    ],
)
def test_quant_picks_one_gguf_file(hub, user, quant, name):
    hub.publish(OFFER | {"config.json": b"{}"})
    found = user.resolve(REPO + quant)
    assert (os.path.basename(found["path"]), found["quant"]) == (name, "")
    assert hub.fetched() == [name]
    (listed,) = user.listed()
    assert user.resolve(listed, HF_HUB_OFFLINE="1")["path"] == found["path"]


@pytest.mark.parametrize("quant", ["Q4_K", "Q4_0", "Q4", "F32", "mmproj-F32.gguf", "imatrix", "m"])
def test_an_unknown_or_ambiguous_quant_lists_the_offer(hub, user, quant):
    hub.publish(OFFER)
    offer = user.fails("pull", f"{REPO}:{quant}").split("on offer: ")[1].split(", ")
    assert set(offer) == {
        *["BF16", "F16", "IQ4_XS", "Q4_K_M", "Q4_K_S", "UD-Q4_K_XL", "q8_0", "q5_0", "Q4_0_4_4"],
        "m-long-context-Q4_K_S.gguf",
    }
    assert not user.cache.exists()


@pytest.mark.parametrize(
    "names",
    [
        ["m-Q5_K_M.gguf", "m-Q8_0.gguf", "m-IQ2_M.gguf"],
        ["m-Q8_0.gguf", "m-F16.gguf", "m-Q2_K.gguf", "mmproj-Q4_K_M.gguf"],
        ["naïve #1 100%?.gguf", "mmproj.gguf"],
    ],
)
def test_the_default_without_q4_k_m(hub, user, names):
    hub.publish(ggufs(*names))
    assert user.pull().read_bytes() == noise(names[0])


def test_a_split_gguf_needs_all_its_shards(hub, user):
    shards = [f"Q8_0/m-Q8_0-0000{i}-of-00003.gguf" for i in (1, 2, 3)]
    hub.publish(ggufs(*shards, "m-Q4_K_M.gguf", "m-F16-00001-of-00002.gguf"))
    user.kill_a_pull(hub, f"{REPO}:q8_0", held=shards[2])
    assert user.listed() == {f"{REPO}:Q8_0": "120 kB  incomplete"}
    assert "not complete" in user.fails("resolve", f"{REPO}:q8_0", HF_HUB_OFFLINE="yes")
    assert user.resolve(f"{REPO}:q8_0")["path"].endswith(shards[0])
    assert user.listed() == {f"{REPO}:Q8_0": "150 kB"}
    hub.requests.clear()
    assert "has no m-F16-00002-of-00002.gguf" in user.fails("pull", f"{REPO}:F16")
    assert not hub.fetched()


def test_a_repository_with_both_formats(hub, user):
    hub.publish(tiny_model() | ggufs("m-Q8_0.gguf"))
    assert user.pull(f"{REPO}:q8_0").name == "m-Q8_0.gguf"
    assert user.pull().is_dir()
    assert user.resolve(f"{REPO}:q4_k")["quant"] == "q4_k"
    assert list(user.listed()) == [REPO, f"{REPO}:Q8_0"]
    user.run("rm", f"{REPO}:q8_0")
    assert list(user.listed()) == [REPO]


def test_what_cannot_run_stops_before_the_weights(hub, user):
    hub.publish(tiny_model())
    assert "q4_k" in user.fails("pull", f"{REPO}:q4k")
    assert not hub.fetched()
    config = {"model_type": "mpnet", "architectures": ["MPNetModel"]}
    hub.publish(tiny_model() | {"config.json": json.dumps(config).encode()})
    assert "mpnet" in user.fails("pull", REPO).lower()
    assert user.listed() == {}
    files = tiny_model()
    del files["tokenizer.json"]
    hub.publish(files)
    assert "has no tokenizer.json" in user.fails("pull", REPO)
    assert set(hub.fetched()) == {"config.json"}
    hub.publish(ggufs("config.json", "pytorch_model.bin"))
    assert "no GGUF model" in user.fails("pull", REPO)


def test_only_pull_updates_and_a_cut_update_leaves_the_old_revision(hub, user):
    old = hub.publish(tiny_model())
    user.pull()
    new = hub.publish(tiny_model() | ggufs("model.safetensors"))
    hub.requests.clear()
    user.kill_a_pull(hub, held="model.safetensors")
    assert user.resolve()["path"].endswith(old)
    assert user.pull(HF_HUB_OFFLINE="1").name == old
    assert not user.listed()[REPO].endswith("incomplete")
    assert user.pull().name == new
    assert user.resolve()["path"].endswith(new)
    assert set(hub.fetched()) == {"model.safetensors"}


def test_a_quant_from_an_older_revision_still_starts_offline(hub, user):
    hub.publish(OFFER)
    first = user.pull()
    hub.publish(OFFER | {"README.md": b"new"})
    user.pull(f"{REPO}:Q8_0")
    hub.close()
    assert user.resolve()["path"] == user.resolve(f"{REPO}:Q4_K_M")["path"] == str(first)
    assert "on offer: Q4_K_M" in user.fails("resolve", f"{REPO}:Q4_KM")


def test_another_branch_is_not_taken_for_main(hub, user):
    commit = hub.publish(OFFER)
    user.pull()
    (user.folder / "refs" / "main").unlink()
    (user.folder / "refs" / "draft").write_text(commit)
    assert "HF_HUB_OFFLINE" in user.fails("resolve", REPO, HF_HUB_OFFLINE="1")


@pytest.mark.parametrize(
    ("env", "place"),
    [
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": ""}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "~/my models"}, "my models/hub"),
        ({"HF_HOME": "~/h", "HUGGINGFACE_HUB_CACHE": "~/old"}, "old"),
        ({"HF_HOME": "~/h", "HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "~/c"}, "c"),
    ],
)
def test_variables_place_the_cache(hub, user, env, place):
    hub.publish(OFFER)
    assert user.pull(**env).is_relative_to(user.home / place / "models--acme--tiny")


@pytest.mark.parametrize(
    "name",
    ["./x.gguf", "models/x.gguf", "x.gguf", "llama", "/no/such", "a/b/c", "../b", "a--b/c", ""],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, user, name):
    assert f"no such file or folder: '{name}'" in user.fails("pull", name)
    assert not hub.requests


def test_local_paths(hub, user):
    (user.work / "models" / "llama").mkdir(parents=True)
    (user.work / "models" / "a:b.gguf").touch()
    assert user.resolve("models/llama/") == {"path": "models/llama/", "name": "llama", "quant": ""}
    assert user.resolve("models/a:b.gguf")["name"] == "a:b"
    assert "--quant" in user.fails("resolve", "./models/llama:q4_k")
    assert not hub.requests
    assert "no such file or folder: 'models/lama'" in user.fails("resolve", "models/lama")


def test_a_command_pulls_its_model_and_quant_overrides_the_name(hub, user):
    hub.publish(tiny_model())
    (user.work / "text").write_text("The quick brown fox jumps over the lazy dog. " * 4)
    command = ["perplexity", "text", "--ctx", "32", "--threads", "1"]
    assert "q4k" in user.fails(*command, "-m", REPO, "--quant", "q4k")
    assert not hub.requests
    q4, q8 = (user.run(*command, "-m", TINY, "--quant", quant) for quant in ("q4_0", "q8_0"))
    assert q4 != q8
    assert user.run(*command, "-m", f"{REPO}:q4_0") == q4
    assert user.run(*command, "-m", f"{REPO}:q4_0", "--quant", "q8_0") == q8
    hub.publish(tiny_model(), "HuggingFaceTB/SmolLM3-3B")
    assert user.run(*command) == user.run(*command, "-m", TINY, "--quant", "q5_k")


def test_list_leaves_out_all_but_language_models(hub, user, library):
    assert user.listed() == {}
    hub.publish(OFFER)
    snapshot_download(**library, allow_patterns=["*F16.gguf", "mmproj*"])
    hub.publish(tiny_model() | {"config.json": b'{"model_type": "mpnet"}'}, "acme/encoder")
    snapshot_download(**library | {"repo_id": "acme/encoder"})
    shutil.copytree(user.folder, user.cache / "datasets--acme--tiny", symlinks=True)
    (user.cache / "models--acme--empty").mkdir()
    assert user.listed() == {f"{REPO}:BF16": "50.0 kB", f"{REPO}:F16": "50.0 kB"}


def test_rm_removes_one_quant_from_every_revision(hub, user):
    hub.publish(OFFER)
    user.pull()
    kept = user.pull(f"{REPO}:Q8_0")
    hub.publish(OFFER | {"m-Q4_K_M.gguf": noise("new", 30_000)})
    user.pull()
    assert "not in the cache" in user.fails("rm", f"{REPO}:F16")
    assert user.run("rm", f"{REPO}:q4_k_m") == f"removed {REPO}:q4_k_m, freeing 80.0 kB\n"
    left = [kept, kept.with_name("mmproj-F32.gguf")]
    assert user.blobs().keys() == {blob_name(path.name, path.read_bytes()) for path in left}
    scan = scan_cache_dir(user.cache)
    assert (scan.warnings, scan.size_on_disk) == ([], 100_000)
    user.run("rm", f"{REPO}:Q8_0")
    assert not user.folder.exists()


def test_rm_keeps_a_blob_that_another_file_shares(hub, user):
    hub.publish({"m-Q4_0.gguf": noise(1), "m-Q8_0.gguf": noise(1)})
    user.pull(f"{REPO}:Q4_0")
    kept = user.pull(f"{REPO}:Q8_0")
    assert user.run("rm", f"{REPO}:Q4_0").endswith("freeing 0 B\n")
    assert kept.read_bytes() == noise(1)


def test_rm_frees_a_cache_wide_blob_with_its_last_user(hub, user):
    paths = {}
    for repo in (REPO, "acme/copy"):
        hub.publish(ggufs("m.gguf"), repo)
        paths[repo] = user.pull(repo)
        assert publish_blob_to_shared_store(
            blob_path=str(paths[repo].resolve()),
            xet_hash="ab" * 32,
            cache_dir=user.cache.resolve(),
            expected_size=50_000,
        )
    shared = paths[REPO].resolve()
    user.run("rm", REPO)
    assert paths["acme/copy"].read_bytes() == noise("m.gguf")
    assert "freeing 50." in user.run("rm", "acme/copy:m.gguf")
    assert not shared.exists()


@pytest.mark.parametrize("name", [REPO, f"{REPO}:Q4_K_M"])
def test_rm_takes_a_partial_file_but_not_one_being_written(hub, user, name):
    hub.publish(OFFER)
    process = user.start_held_pull(hub)
    assert "another process is downloading" in user.fails("rm", name)
    assert user.partial_sizes() == [20_000]
    process.kill()
    process.communicate()
    user.run("rm", name)
    assert not user.folder.exists()


def test_rm_never_removes_a_local_path(hub, user):
    mine = user.work / REPO / "x.gguf"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    for name in [str(mine), f"./{REPO}", f"{REPO}/x.gguf", "acme/..", "."]:
        assert "never a local path" in user.fails("rm", name)
    snapshot = user.folder / "snapshots" / ("a" * 40)
    for name in (f"hf.co/{REPO}", f"{REPO}:x.gguf"):
        snapshot.mkdir(parents=True)
        (snapshot / "x.gguf").symlink_to(mine)
        (snapshot / "folder").symlink_to(mine.parent)
        user.run("rm", name)
        assert mine.read_text() == "mine"
    assert not (snapshot / "x.gguf").is_symlink()

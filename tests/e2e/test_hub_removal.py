"""`rm` removes only what was named, and a refused download takes back only its own files."""

import json
import shutil

import pytest
from hub_mock import (
    PATIENCE,
    REPO,
    TINY,
    contents,
    ggufs,
    hub_fixture,  # noqa: F401
    library_fixture,  # noqa: F401
    tiny_model,
    user_fixture,  # noqa: F401
    wait_until,
)
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download

MODEL, DRAFTER = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE = 34 << 20  # enough for its header to be read first


def quantise(user, name):
    (user.work / "text").write_text("The quick brown fox jumps over the lazy dog. " * 2)
    user.run("perplexity", "text", "-c", 16, "-t", 1, "-m", name)


@pytest.mark.parametrize(("repo", "name"), [(REPO, f"{REPO}:Q4_K_M"), (MODEL, "smollm2:q4_k")])
def test_a_quant_of_safetensors_is_only_its_quantised_copy(hub, user, repo, name):
    hub.publish(tiny_model(), repo)
    for quant in ("q4_k", "q8_0"):
        quantise(user, f"{repo}:{quant}")
    before = contents(user.cache)
    assert user.run("rm", name).startswith(f"removed the quantised copy of {name}, freeing")
    assert "prepared q8_0" in user.listed()[repo] and "prepared q4_k" not in user.listed()[repo]
    assert f"bough rm {repo} removes the whole download" in user.fails("rm", name)
    assert contents(user.cache) == before


@pytest.mark.parametrize("how", ["first", "later", "another program"])
def test_a_model_that_is_also_a_drafter_outlasts_the_alias(hub, user, library, how):
    for repo in (MODEL, DRAFTER):
        hub.publish(tiny_model(), repo)
    if how == "first":
        user.pull(DRAFTER)
    user.pull("smollm2")
    if how == "later":
        user.pull(DRAFTER)
    if how == "another program":  # it finds all in the cache, and leaves no trace
        snapshot_download(**library | {"repo_id": DRAFTER})
    user.run("rm", "smollm2")
    assert f"bough rm {DRAFTER}" in user.said
    scan = scan_cache_dir(user.cache)
    assert not scan.warnings
    assert [(repo.repo_id, repo.nb_files) for repo in scan.repos] == [(DRAFTER, len(tiny_model()))]


@pytest.mark.parametrize("order", [1, -1])
def test_a_quant_removes_one_model_though_revisions_read_it_differently(hub, user, library, order):
    names = ["m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf"]
    for name in names[::order]:
        hub.publish(ggufs(*names))
        hf_hub_download(filename=name, **library)
    shutil.rmtree(user.folder / "trees", ignore_errors=True)  # as older versions leave the cache
    user.run("rm", f"{REPO}:Q4_K_M")
    assert list(user.listed()) == [f"{REPO}:UD-Q4_K_M"]
    assert not scan_cache_dir(user.cache).warnings


def test_a_link_below_a_repository_never_removes_all_of_it(hub, user):
    hub.publish(ggufs("m-Q4_K_M.gguf", "m-Q8_0.gguf"))
    for quant in ("Q4_K_M", "Q8_0"):
        user.pull(f"{REPO}:{quant}")
    for rest in ("Q8_0", "discussions/3", "commit/abc"):
        assert "neither to a repository nor" in user.fails("rm", f"hf.co/{REPO}/{rest}")
    user.run("rm", f"hf.co/{REPO}/m-Q8_0.gguf")
    assert list(user.listed()) == [f"{REPO}:Q4_K_M"]


@pytest.mark.parametrize(("repo", "name"), [(REPO, REPO), (MODEL, "smollm2")])
def test_a_local_model_never_stands_for_the_download_of_its_name(hub, user, repo, name):
    hub.publish(tiny_model(), repo)
    user.pull(repo)
    before = contents(user.cache)
    shutil.copytree(TINY, user.work / name)
    assert "it is a local path" in user.fails("rm", name)
    assert contents(user.cache) == before


def refusable(cause):
    files = {path.name: path.read_bytes() for path in TINY.iterdir()}
    if cause == "mpnet":
        files["config.json"] = json.dumps({"model_type": "mpnet"}).encode()
    if cause == "tokenizer.json":
        del files[cause]
    if cause == "model.safetensors":
        files[cause] = bytes(LARGE)
    return {cause: bytes(LARGE)} if cause.endswith(".gguf") else files


@pytest.mark.parametrize(
    "cause", ["mpnet", "tokenizer.json", "model.safetensors", "Q4/m.gguf", "the disk", "gated"]
)
def test_a_refused_pull_leaves_the_cache_as_it_was(hub, user, cause):
    def refuse():
        hub.publish(refusable(cause))
        if cause == "the disk":
            hub.overrides["model.safetensors"] = {"size": 10**14}
        if cause == "gated":
            hub.spoil("model.safetensors", status=404, headers={"X-Error-Message": cause})
        assert cause in user.fails("pull", REPO)
        hub.overrides.clear()

    refuse()
    assert not list(user.cache.glob("*"))
    hub.publish(tiny_model() | ggufs("model.safetensors"))
    user.pull()
    before = contents(user.cache), set(user.cache.rglob("*"))
    refuse()
    assert (contents(user.cache), set(user.cache.rglob("*"))) == before


def start_refusal(hub, user):
    """A pull that has fetched the small files, and will be refused once the hub is released."""
    hub.spoil("model.safetensors", status=404, hold_at=0)
    process = user.start("pull", REPO)
    wait_until(lambda: hub.faults[0].times == 0)
    return process


def test_a_refusal_spares_the_files_that_another_program_now_uses(hub, user, library):
    hub.publish(tiny_model() | {"README.md": b"Hello"})
    refused = start_refusal(hub, user)
    for name in ("config.json", "README.md"):
        hf_hub_download(filename=name, **library)
    hub.release.set()
    refused.communicate(timeout=PATIENCE)
    assert refused.returncode == 1
    assert hf_hub_download(filename="config.json", local_files_only=True, **library)


@pytest.mark.slow
def test_a_refusal_spares_the_files_of_a_pull_that_goes_on(hub, user):
    hub.publish(tiny_model())
    refused = start_refusal(hub, user)
    other = user.start("pull", REPO)
    assert "model.safetensors" in other.stderr.readline()  # it waits for that file's lock
    hub.release.set()
    refused.communicate(timeout=PATIENCE)
    folder = user.work / other.communicate(timeout=PATIENCE)[0].strip()
    assert (refused.returncode, other.returncode) == (1, 0)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == tiny_model()

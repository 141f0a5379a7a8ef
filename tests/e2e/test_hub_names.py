"""Links as model names, and the file that a repository's bare name means."""

import os

import pytest
from hub_mock import (
    REPO,
    ggufs,
    hub_fixture,  # noqa: F401
    tiny_model,
    user_fixture,  # noqa: F401
)

GB = 10**9
PAGE = f"https://huggingface.co/{REPO}"
FIRST, SECOND = (f"Q6_K/m-Q6_K-0000{part}-of-00002.gguf" for part in (1, 2))


def test_a_link_names_its_model(hub, user):
    """The links' hosts are never asked: the user's endpoint is the mock."""
    hub.publish(ggufs("m-Q4_K_M.gguf", "m-Q8_0.gguf", "m é+-F16.gguf", FIRST, SECOND))
    for link, name in [
        (f"hf.co/{REPO}", "m-Q4_K_M.gguf"),
        (f"hf.co/{REPO}:latest", "m-Q4_K_M.gguf"),
        (f"hf.co/{REPO}:q8_0", "m-Q8_0.gguf"),
        (f"huggingface.co/{REPO}:{FIRST}", FIRST),
        (f"HTTP://www.HuggingFace.co/{REPO}/#usage", "m-Q4_K_M.gguf"),
        (f"{PAGE}/discussions/3", "m-Q4_K_M.gguf"),
        (f"{PAGE}/tree/main", "m-Q4_K_M.gguf"),
        (f"{PAGE}/tree/main/Q6_K/", FIRST),
        (f"{PAGE}?show_file_info=m-Q8_0.gguf&library=x", "m-Q8_0.gguf"),
        (f"{PAGE}/blob/main/{SECOND}", FIRST),
        (f"{PAGE}/resolve/main/m%20%C3%A9+-F16.gguf?download=true", "m é+-F16.gguf"),
        (f"hf://{REPO}/m-Q8_0.gguf", "m-Q8_0.gguf"),
        (f"hf.co/{REPO}/m-Q8_0.gguf", "m-Q8_0.gguf"),
        (f"{hub.url}/{REPO}/blob/main/m-Q8_0.gguf", "m-Q8_0.gguf"),
    ]:
        assert user.resolve(link)["path"].endswith(f"/{name}"), link


def test_a_link_to_safetensors_answers_under_the_repositorys_name(hub, user):
    hub.publish(tiny_model())
    found = user.resolve(f"https://hf.co/{REPO}:q4_k")
    assert (found["name"], found["quant"]) == (f"{REPO}:q4_k", "q4_k")
    weights = f"{PAGE}/blob/main/model.safetensors"
    assert user.resolve(weights) == found | {"name": REPO, "quant": ""}
    assert f"bough rm {REPO} removes the whole" in user.fails("rm", weights)
    user.run("rm", PAGE)
    assert not user.folder.exists()


def test_a_link_that_is_no_model_is_refused_without_the_network(hub, user):
    for link, words in [
        (f"{PAGE}/blob/v2/m-Q8_0.gguf", "the revision 'v2'"),
        (f"https://huggingface.co/datasets/{REPO}", "datasets"),
        ("https://huggingface.co/acme", "no valid OWNER/REPO"),
        ("hf.co/../tiny", "no valid OWNER/REPO"),
        (f"{PAGE}/blob/main/m%00.gguf", "NUL"),
        (f"{hub.store_url}/{REPO}", "HF_ENDPOINT"),
    ]:
        assert words in user.fails("pull", link)
    assert not hub.requests


@pytest.mark.parametrize(
    "quants",
    [
        "UD-Q4_K_M UD-Q4_K_XL UD-Q4_K_S Q8_0 MXFP4_MOE BF16",
        "Q4_K_M UD-Q4_K_M",
        "UD-Q4_K_XL UD-Q3_K_XL UD-Q5_K_XL Q4_0 Q8_0",
        "Q4_K_L Q6_K Q8_0",
        "IQ4_XS IQ3_M Q8_0",
        "Q6_K_L Q8_0",
        "UD-Q8_K_XL BF16",
        "Q3_K_M IQ1_S IQ2_M Q2_K Q4_0_4_4",
    ],
)
def test_the_default_among_publishers_names(hub, user, quants):
    names = [f"m-{quant}.gguf" for quant in quants.split()]
    hub.publish(ggufs(*names))
    assert user.pull().name == names[0]


@pytest.mark.parametrize("repo", ["unsloth/Qwen3.6-35B-A3B-GGUF", REPO])
def test_a_default_that_does_not_fit_gives_way_to_the_largest_that_does(hub, user, repo):
    sizes = {"UD-Q2_K_XL": 12.3, "UD-Q3_K_XL": 16.8, "TQ2_0": 17, "UD-Q4_K_M": 22.1, "Q8_0": 36.9}
    hub.publish(ggufs(*(f"m-{quant}.gguf" for quant in sizes)), repo)
    hub.overrides = {f"m-{quant}.gguf": {"size": round(sizes[quant] * GB)} for quant in sizes}
    for free, quant in [(200, "Q4_K_M"), (20, "Q3_K_XL"), (16, "Q2_K_XL"), (8, "Q4_K_M")]:
        hub.spoil("/resolve/", status=404)
        message = user.fails("resolve", repo, free * GB, "pull")
        if "the disk that holds" not in message:
            assert hub.fetched()[-1] == f"m-UD-{quant}.gguf"
        else:
            assert f"needs {sizes[f'UD-{quant}']} GB" in message
        assert (f"chose UD-{quant}" in user.said) == (quant != "Q4_K_M")


def test_a_smaller_file_stays_the_choice_when_more_memory_is_free(hub, user):
    hub.publish(ggufs("m-Q4_K_M.gguf", "m-Q3_K_M.gguf"))
    hub.overrides["m-Q4_K_M.gguf"] = {"size": 20 * GB}
    for free in (8, 200):
        assert os.path.basename(user.resolve(REPO, free * GB, "pull")["path"]) == "m-Q3_K_M.gguf"
    assert hub.fetched() == ["m-Q3_K_M.gguf"]

"""`list` and `doctor` show the prompt cache on disk, and `rm --prompts` clears it."""

import re

import pytest
from hub_mock import (
    REPO,
    TINY,
    hub_fixture,  # noqa: F401
    tiny_model,
    user_fixture,  # noqa: F401
    wait_until,
)
from serving import Server


def ask(server, token):
    body = {"prompt": [token] * 200, "max_tokens": 4, "temperature": 0}
    return server.post("/v1/completions", **body)["choices"][0]["text"]


@pytest.fixture
def folder(user):
    user.env["BOUGH_HOME"] = str(user.home / "bough")
    return user.home / "bough" / "prompts"


def test_the_prompts_are_shown_and_cleared_without_the_models(bough, hub, user, folder):
    hub.publish(tiny_model())
    with Server(bough, REPO, env=user.env) as server:
        ask(server, 50)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    place = re.escape(str(folder))
    for words, command in [
        (rf"\n--prompts +([\d.]+) kB .* {place}\n", ["list"]),
        (rf"\nprompts +{place} .*\n +holds ([\d.]+) kB", ["doctor"]),
        (rf"{place}, freeing ([\d.]+) kB", ["rm", "--prompts"]),
    ]:
        assert float(re.search(words, user.run(*command))[1]) == pytest.approx(size / 1000, 0.01)
    assert not list(folder.rglob("*.kv"))
    assert [line.split()[0] for line in user.run("list").splitlines()] == [REPO]


def test_a_running_server_goes_on_answering_and_caching(bough, user, folder):
    with Server(bough, TINY, env=user.env) as server:
        first = ask(server, 50)
        wait_until(lambda: len(list(folder.rglob("*.kv"))) >= 3)
        old = set(folder.rglob("*.kv"))
        user.run("rm", "--prompts")
        assert not old & set(folder.rglob("*.kv"))
        assert ask(server, 50) == first
        ask(server, 51)
    assert set(folder.rglob("*.kv")) - old


def test_with_no_prompts_nothing_is_made(user, folder):
    assert user.run("rm", "--prompts").endswith("freeing 0 B\n")
    assert user.run("list") == "" and not user.home.exists()


@pytest.mark.parametrize("arguments", [[], ["--prompts", REPO]])
def test_rm_takes_one_thing(user, arguments):
    process = user.start("rm", *arguments)
    assert "either a model or --prompts" in process.communicate()[1] and process.returncode == 2

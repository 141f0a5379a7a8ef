"""`bough bench --workload`."""

import json
import re
import subprocess

import pytest
from model_files import join_safetensors, split_safetensors
from repository import read_messages
from serving import PATIENCE, Server, copy_model
from transformers import AutoTokenizer

SHAPES = ("off", "chain", "tree")


@pytest.fixture(scope="module")
def model(data):
    return data / "tiny" / "qwen3"


@pytest.fixture(scope="module")
def bench(bough, model):
    def run(*options, status=0):
        command = [bough, "bench", "-m", model, "-t", "1", *map(str, options)]
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE)
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).decode()

    return run


def workloads(bench, *options):
    return json.loads(bench("--json", "--repeats", 1, *options))["workloads"]


def test_every_workload_is_its_files_conversation(bench, model):
    tokenizer = AutoTokenizer.from_pretrained(model)
    results = workloads(bench, "--workload", "all", "--max-tokens", 2)
    assert list(results) == ["agent", "code", "edit", "prose"]
    for name, result in results.items():
        prompt = tokenizer.apply_chat_template(
            read_messages(name), add_generation_prompt=True, enable_thinking=False
        )
        assert result["prompt_tokens"] == len(prompt["input_ids"])


def test_the_reply_is_the_servers_and_the_figures_agree(bough, bench, model):
    options = ["--temperature", 1.5, "--max-tokens", 20, "--repeats", 2, "--draft", model]
    [result] = workloads(bench, "--workload", "prose,prose", *options).values()
    with Server(bough, model, "--draft", "off") as server:
        body = {"messages": read_messages("prose"), "temperature": 1.5, "max_tokens": 20, "seed": 1}
        reply = server.post(
            "/v1/chat/completions", **body, chat_template_kwargs={"enable_thinking": False}
        )
    assert result["reply"] == reply["choices"][0]["message"]["content"]
    assert result["identical"] and not result["loops"]
    assert result["off"]["tokens_per_pass"] == result["off"]["ratio"]
    assert result["off"]["ratio"] == {"median": 1, "min": 1, "max": 1}
    plain = result["off"]["tokens_per_second"]
    for shape in SHAPES:
        speed, ratio = result[shape]["tokens_per_second"], result[shape]["ratio"]
        assert 0 < speed["min"] <= speed["median"] <= speed["max"]
        assert speed["min"] / plain["max"] - 1e-3 <= ratio["median"]
        assert ratio["median"] <= speed["max"] / plain["min"] + 1e-3
        assert result[shape]["tokens_per_pass"]["min"] >= 1


def test_a_reply_that_loops_has_no_ratio(bench, model, tmp_path):
    """With one embedding for all tokens, the model cannot tell that it has said anything."""
    weights = copy_model(model, tmp_path / "stuck") / "model.safetensors"
    header, data = split_safetensors(weights)
    table = header["model.embed_tokens.weight"]
    (start, end), rows = table["data_offsets"], table["shape"][0]
    row = bytes(data[start : start + (end - start) // rows])
    join_safetensors(weights, header, bytes(data[:start]) + row * rows + bytes(data[end:]))
    options = ["-m", weights.parent, "--workload", "prose", "--max-tokens", 100, "--repeats", 1]
    result = workloads(bench, *options)["prose"]
    assert re.search(r"(.{24,})\1", result["reply"], re.DOTALL)
    assert result["loops"] and [result[shape]["ratio"] for shape in SHAPES] == [None] * 3
    table = bench(*options)
    assert table.count("not counted: the reply loops") == 2 and "x (" not in table


def test_the_table(bench):
    table = bench("--workload", "code", "--max-tokens", 8, "--repeats", 1)
    assert re.search(r"\ndraft +lookup\n.*\ncode +\d+ +8  off +1\.00 ", table, re.DOTALL)
    assert len(re.findall(r"  (chain|tree) .* [\d.]+x \([\d.]+-[\d.]+\)\n", table)) == 2


def test_depth_adds_that_much_filler(bench):
    short, long = (
        workloads(bench, "--workload", "prose", "--max-tokens", 2, "--depth", depth)["prose"]
        for depth in (1, 501)
    )
    assert abs(long["prompt_tokens"] - short["prompt_tokens"] - 500) < 60  # one sentence


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--workload", "edit,"], 1, "unknown workload '': use all, agent, code, edit, prose"),
        (["--workload", "all", "--depth", 5000], 1, "does not fit the context of 2048"),
        (["--workload", "edit", "--depth", 2000], 1, "the workload edit: "),
        (["--draft", "off", "--decode", 4], 2, "do not apply to workloads"),
        (["--temperature", 0], 2, "need --workload"),
    ],
)
def test_refusals(bench, options, status, cause):
    assert cause in bench(*options, status=status)


def test_a_workload_needs_a_template(bench, model, tmp_path):
    bare = copy_model(model, tmp_path / "bare", template=None)
    assert "no chat template" in bench("--workload", "all", "-m", bare, status=1)

"""Aliases, the file that each picks, and `bough doctor`."""

import os
import re

import pytest
from hub_mock import (
    TINY,
    ggufs,
    hub_fixture,  # noqa: F401
    noise,
    tiny_model,
    user_fixture,  # noqa: F401
)
from serving import HELLO, Server

QWEN, SMALL = "unsloth/Qwen3.8-27B-GGUF", "unsloth/Qwen3.5-0.8B-GGUF"
GB = 10**9
SIZES = {
    "q-UD-Q2_K_XL.gguf": 9.83,
    "q-UD-Q3_K_XL.gguf": 13.15,
    "q-UD-IQ4_XS.gguf": 14.25,
    "q-UD-Q4_K_M.gguf": 16.46,
    "q-Q4_1.gguf": 17.2,
    "q-MXFP4_MOE.gguf": 17.3,
    "q-UD-Q4_K_XL.gguf": 17.56,
    "Q6_K/q-Q6_K-00001-of-00002.gguf": 12,
    "Q6_K/q-Q6_K-00002-of-00002.gguf": 10.4,
    "q-Q8_0.gguf": 29.0,
    "q-UD-Q8_K_XL.gguf": 31.46,
    "q-BF16.gguf": 54.7,
    "mmproj-F16.gguf": 0.9,
}
THREE = {
    f"q-{quant}.gguf": noise(quant, size)
    for quant, size in [("Q4_K_M", 30_000), ("Q8_0", 50_000), ("F16", 90_000)]
}


def list_real_sizes(hub, without=()):
    """The listing has the sizes of real files, but none of them can be had."""
    hub.publish(ggufs(*SIZES.keys() - without), QWEN)
    hub.overrides = {name: {"size": round(size * GB)} for name, size in SIZES.items()}
    hub.spoil("/resolve/", status=404, times=99)


# 32,768 tokens of KV, the state and the scratch take 1.65 GB, and 1.8 GB with their headroom. The
# drafter adds 1.2 GB of weights, and 0.4 GB for its own KV.
@pytest.mark.parametrize(
    ("free", "context", "words"),
    [
        (200, 0, "Q8_0 (29.0 GB), which is nearly lossless"),
        (
            26.5,
            0,
            "Q6_K (22.4 GB), the largest that leaves room for 32768 tokens of context and the",
        ),
        (24.5, 0, "UD-Q4_K_XL (17.6 GB)"),
        (20.1, 0, "UD-Q4_K_M (16.5 GB)"),
        (17.5, 0, "UD-Q3_K_XL"),
        (11.5, 0, "UD-Q2_K_XL (9.8 GB), the smallest, which leaves room for 28"),
        (21.6, 100_000, "UD-IQ4_XS (14.2 GB), the largest that leaves room for 100000 tokens"),
    ],
)
def test_an_alias_picks_the_best_file_that_fits(hub, user, free, context, words):
    list_real_sizes(hub)
    user.fails("resolve", "qwen3.8-27b", round(free * GB), context)
    assert user.said.startswith(f"qwen3.8-27b: chose {words}")
    assert ("and the drafter" in user.said) == (free > 11.5)


@pytest.mark.parametrize(
    ("gpu", "words"),
    [
        (24.5, "UD-Q4_K_XL (17.6 GB), .* in 24.5 GB of free GPU memory"),
        (8, "UD-Q4_K_M (16.5 GB), .* of GPU and host memory"),
    ],
)
def test_beside_a_gpu_the_hosts_memory_only_serves_to_reach_4_bits(hub, user, gpu, words):
    list_real_sizes(hub)
    user.fails("resolve", "qwen3.8-27b", 200 * GB, 0, round(gpu * GB))
    assert re.match(
        f"qwen3.8-27b: chose {words}".replace("(", r"\(").replace(")", r"\)"), user.said
    )


def test_floats_are_picked_only_where_there_are_no_8_bits(hub, user):
    list_real_sizes(hub, without={"q-Q8_0.gguf"})
    user.fails("resolve", "qwen3.8-27b", 200 * GB)
    assert "chose UD-Q8_K_XL" in user.said
    list_real_sizes(hub, without={"q-Q8_0.gguf", "q-UD-Q8_K_XL.gguf"})
    user.fails("resolve", "qwen3.8-27b", 200 * GB)
    assert "chose BF16" in user.said


def test_when_nothing_fits_nothing_is_fetched(hub, user):
    list_real_sizes(hub)
    message = user.fails("resolve", "qwen3.8-27b", 8 * GB, "pull")
    assert "nothing fits" in message and "even as UD-Q2_K_XL" in message
    assert re.search(r"weights +9.8 GB\n.*\n.*\n  KV cache +68.2 MB  for 2048 tokens", message)
    assert not hub.fetched()
    hub.publish(ggufs("mmproj-F16.gguf"), QWEN)
    assert "no GGUF model" in user.fails("pull", "qwen3.8-27b")


def test_pull_list_and_rm_by_alias(hub, user):
    hub.publish(THREE, SMALL)
    assert user.pull("Qwen3.5-0.8B").name == "q-Q8_0.gguf"
    assert "chose Q8_0 (50.0 kB), which is nearly lossless" in user.said
    assert user.pull("qwen3.5-0.8b:f16").name == "q-F16.gguf"
    assert "on offer" in user.fails("pull", "qwen3.5-0.8b:Q5_K")
    assert user.listed() == {
        f"{SMALL}:F16": "90.0 kB  alias qwen3.5-0.8b:F16",
        f"{SMALL}:Q8_0": "50.0 kB  alias qwen3.5-0.8b:Q8_0",
    }
    assert user.run("rm", "qwen3.5-0.8b:F16") == "removed qwen3.5-0.8b:F16, freeing 90.0 kB\n"
    user.run("rm", "qwen3.5-0.8b")
    assert user.listed() == {}
    assert "not in the cache" in user.fails("rm", "qwen3.5-0.8b")


def test_a_cached_file_is_used_without_the_network(hub, user):
    hub.publish(THREE, SMALL)
    assert "HF_HUB_OFFLINE" in user.fails("resolve", "qwen3.5-0.8b", HF_HUB_OFFLINE="1")
    small = user.pull("qwen3.5-0.8b:Q4_K_M")
    hub.requests.clear()
    assert user.resolve("qwen3.5-0.8b") == {"path": str(small), "name": "qwen3.5-0.8b", "quant": ""}
    assert not hub.requests
    large = user.pull("qwen3.5-0.8b:Q8_0")
    hub.close()
    assert user.resolve("qwen3.5-0.8b")["path"] == str(large)
    assert user.resolve("qwen3.5-0.8b", GB // 2)["path"] == str(small)


def test_pull_resumes_its_choice_when_more_memory_is_free(hub, user):
    hub.publish(THREE, SMALL)
    user.folder = user.cache / f"models--{SMALL.replace('/', '--')}"
    user.kill_a_pull(hub, "qwen3.5-0.8b:Q4_K_M")
    assert user.pull("qwen3.5-0.8b").name == "q-Q4_K_M.gguf"
    assert hub.ranges() == [None, "bytes=20000-"]


def test_serve_downloads_an_alias_and_answers_under_its_name(bough, hub, user):
    hub.publish({"q-Q4_K_M.gguf": TINY.with_suffix(".gguf").read_bytes()}, QWEN)
    with Server(bough, "qwen3.8-27b", env=user.env) as server:
        reply = server.client.chat.completions.create(model="any", messages=HELLO, max_tokens=2)
        assert reply.model == "qwen3.8-27b"
        assert "chose Q4_K_M" in server.log and "parallel 16" in server.log


def test_an_alias_of_safetensors_has_a_preset(hub, user):
    hub.publish(tiny_model(), "HuggingFaceTB/SmolLM2-1.7B-Instruct")
    assert user.resolve("smollm2")["quant"] == "q4_k"
    assert user.resolve("smollm2:q8_0")["quant"] == "q8_0"


# SmolLM3's weights take 2.2 GB in q5_k, and 16,384 tokens of KV with the scratch another 1.1 GB.
@pytest.mark.parametrize(
    ("free", "context", "gpu", "preset"),
    [
        (200, 0, 0, "q5_k"),
        (3.5, 0, 0, "q5_k"),
        (3.2, 0, 0, "q4_k"),
        (3.2, 4096, 0, "q5_k"),
        (1, 0, 0, "q4_k"),
        (200, 0, 3, "q5_k"),
    ],
)
def test_a_smaller_preset_is_taken_only_if_memory_is_short(hub, user, free, context, gpu, preset):
    hub.publish(tiny_model(), "HuggingFaceTB/SmolLM3-3B")
    machine = (round(free * GB), context, gpu * GB)
    assert user.resolve("smollm3", *machine)["quant"] == preset
    warning = "smollm3: chose q4_k (1.9 GB), which is less accurate than q5_k, because memory is"
    assert (warning in user.said) == ("chose" in user.said) == (preset == "q4_k")
    assert user.resolve("smollm3:q6_k", *machine)["quant"] == "q6_k" and not user.said


def test_the_default_model_says_when_it_is_made_smaller(bough, hub, user, tmp_path, monkeypatch):
    (tmp_path / "smollm3").mkdir()  # is not taken for it
    monkeypatch.chdir(tmp_path)
    hub.publish(
        {path.name: path.read_bytes() for path in TINY.iterdir()}, "HuggingFaceTB/SmolLM3-3B"
    )
    for options, warned in (([], True), (["--quant", "q8_0"], False)):
        with Server(bough, None, "--max-memory", "2G", *options, env=user.env) as server:
            assert ("smollm3: chose q4_k" in server.log) == warned


@pytest.mark.parametrize("command", [["pull"], ["rm"], ["run", "Hi", "-m"]])
def test_an_unknown_name_lists_the_aliases(hub, user, command):
    for name in ("nanbeig", "nanbeige:"):
        assert "muse-glimmer, nanbeige" in user.fails(*command, name)
    assert not hub.requests


def test_doctor_describes_the_topology(user, tmp_path):
    def cores(**hwloc):
        return re.search(
            r"^cores +(.*)\nthreads +\d+ by default", user.run("doctor", **hwloc), re.M
        )[1]

    sockets = cores(HWLOC_SYNTHETIC="pack:2 [numa] core:8 pu:2")
    assert sockets == "16 usable; 32 hardware threads; 2 NUMA nodes"

    def part(kind, index, cpus, rest="/"):
        sets = (
            f'cpuset="{cpus:#x}" complete_cpuset="{cpus:#x}" nodeset="0x1" complete_nodeset="0x1"'
        )
        return f'<object type="{kind}" os_index="{index}" {sets} {rest}>'

    hybrid = tmp_path / "hybrid.xml"  # whose cpuset forbids the first of 8 cores
    hybrid.write_text(
        '<?xml version="1.0"?>\n<topology version="2.0">'
        + part("Machine", 0, 0xFF, 'allowed_cpuset="0xfe" allowed_nodeset="0x1"')
        + part("NUMANode", 0, 0xFF)
        + "".join(part("PU", cpu, 1 << cpu) for cpu in range(8))
        + "</object>"
        + "".join(
            f'<cpukind cpuset="{cpus}"><info name="FrequencyMaxMHz" value="{clock}"/></cpukind>'
            for cpus, clock in [("0x07", 5000), ("0x78", 3600), ("0x80", 2100)]
        )
        + "</topology>"
    )
    assert cores(HWLOC_XMLFILE=str(hybrid)) == "7 usable, 2 fast, 4 slower, 1 much slower"


def test_doctor(hub, user):
    head, table, note = user.run("doctor", BOUGH_HOME="~/b").split("\n\n")
    facts = dict(line.split(None, 1) for line in head.splitlines())
    assert facts["CPU"] and "cpu:scalar" in facts["kernels"]
    assert 1 <= int(facts["cores"].split()[0]) <= os.cpu_count()
    assert facts["downloads"].startswith(f"{user.cache} (")
    assert facts["prepared"].startswith(f"{user.home}/b/prepared (")
    assert "estimates" in note and not hub.requests and not user.home.exists()

    units = {"MB": 1e6, "GB": 1e9, "TB": 1e12}
    free = float(facts["memory"].split()[0]) * units[facts["memory"].split()[1]]
    rows = [re.split("  +", line) for line in table.splitlines()[1:]]
    assert len(rows) == 14
    for alias, _, weights, _, context in rows:
        size, unit = weights.split()
        assert context == "does not fit" or float(size) * units[unit] < free
        assert re.match(
            r"bough: [\w.-]+/[\w.-]+: the repository does not", user.fails("pull", alias)
        )
    by_alias = {alias: rest for alias, *rest in rows}
    quant, _, drafter, context = by_alias["qwen3.5-0.8b"]
    assert (quant, drafter) == ("Q8_0", "-") and context.endswith(" tokens")
    assert by_alias["smollm2"][2] == "84.4 MB"  # 135 million weights of 5 bits

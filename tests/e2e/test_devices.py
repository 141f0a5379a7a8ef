"""Choosing, splitting over and losing GPUs, as a user meets them. The GPUs are lavapipe."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from caching import ask, cold, prompts
from drafter_files import pair
from model_files import kv_types_in_turn
from repository import ROOT
from running import greedy
from serving import Server, error_of

TWO_AND_THE_CPU = "vulkan:0=2,vulkan:0=1,cpu=1"


@pytest.fixture
def gpu(lavapipe, tmp_path):
    """An environment with lavapipe, the shim's faults, and a cache folder of its own."""
    home = {"BOUGH_HOME": str(tmp_path / "home")}
    return lambda subgroup=8, **faults: os.environ | home | lavapipe(subgroup, **faults)


def call(program, env, *arguments, status=0):
    done = subprocess.run(
        [program, *map(str, arguments)],
        input="",
        capture_output=True,
        text=True,
        env=env,
        timeout=600,
    )
    assert done.returncode == status, done.stderr
    return done


def reply(bough, env, model, *options, status=0):
    flags = ["--temperature", 0, "--max-tokens", 4, "--cache-disk", 0, *options, "Hello"]
    return call(bough, env, "run", "-m", model, *flags, status=status)


def device_of(server):
    return json.loads(server.request("GET", "/props").data)["device"]


# ---- Choosing ----


@pytest.mark.skipif(sys.platform != "linux", reason="the loader is hidden as Linux finds it")
def test_the_program_runs_without_a_loader(bough, data, tmp_path):
    """The dynamic linker stops at the first file of that name, which here is no library."""
    (tmp_path / "libvulkan.so.1").touch()
    env = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "VK_DRIVER_FILES": "any.json"}
    model = data / "tiny/llama"
    why = "the Vulkan loader (libvulkan.so.1) is not installed"
    with Server(bough, model, env=env) as server:
        assert ask(server, [5, 6])[0]["finish_reason"] == "length"
        assert device_of(server).startswith("cpu:")
        assert f"no GPU: {why}" in server.log and "warning" not in server.log
    assert f"no GPU: {why}" in call(bough, env, "doctor").stdout
    refused = reply(bough, env, model, "--device", "vulkan:0", status=1)
    assert f"there is no vulkan:0: {why}" in refused.stderr


def test_doctor_lists_devices_and_auto_leaves_software_alone(bough, gpu):
    software = call(bough, gpu(), "doctor").stdout
    assert re.search(
        r"^vulkan:0 +llvmpipe.*, software, .*\n.* free of .* subgroups of 8", software, re.M
    )
    assert re.search(r"^auto +cpu:\w+; no GPU: vulkan:0 .* is software", software, re.M)
    assert "the GPU" not in software
    card = call(bough, gpu(card=1), "doctor").stdout
    assert re.search(r"^auto +vulkan:0, then cpu:\w+$", card, re.M)
    assert re.search(r"^qwen3.5-0.8b .* tokens, (on the GPU|partly on the CPU)$", card, re.M)


@pytest.mark.parametrize("model", ["tiny/qwen2", "families/qwen35", "mlx/qwen35moe"])
def test_auto_takes_a_card_that_passes_its_self_check(bough, data, gpu, model):
    with Server(
        bough, data / model, "--draft", "off", "--cache-disk", 0, env=gpu(card=1)
    ) as server:
        assert device_of(server) == "vulkan:0"
        assert "warning: GPU" not in server.log


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"wrong": 1}, "failed its self-check: a layer's output is"),
        ({"lose": 1}, "the device was lost"),
        ({"memory": 1 << 20}, "out of device memory"),
    ],
)
def test_auto_says_why_it_leaves_a_card_for_the_cpu(bough, data, gpu, fault, words):
    model = data / "tiny/llama"
    done = reply(bough, gpu(card=1, **fault), model)
    assert re.search(f"warning: GPU: not using vulkan:0 .*{words}", done.stderr)
    assert done.stdout.encode() == greedy([bough], model, "--max-tokens", "4").stdout


def test_a_named_device_is_never_left_for_another(bough, data, gpu):
    done = reply(bough, gpu(memory=1 << 20), data / "tiny/llama", "--device", "vulkan:0", status=1)
    assert re.search("bough: vulkan:0: .*out of device memory", done.stderr)


# ---- Splitting ----


def test_a_split_over_two_devices_and_the_cpu_is_exact(drivers, data, gpu):
    env = kv_types_in_turn(0) | gpu() | {"DEVICE": TWO_AND_THE_CPU}
    covered = json.loads(call(drivers / "exactness", env, data / "families/qwen35", 7, 1).stdout)
    assert covered["varied"] and covered["compared"] > 500 and covered["tree_rows"] > 0


def test_a_split_drafts_and_caches_and_stays_near_the_cpu(bough, gpu):
    """The drafter takes hidden states from all three parts, a table and a head from two."""
    (model, drafter), prompt = pair("dflash2"), prompts(6)[0]

    def serve(*options, subgroup=8):
        return Server(bough, model, "--draft", drafter, *options, env=gpu(subgroup))

    with serve("--device", "cpu") as server:
        on_cpu = ask(server, prompt, 1)[0]["logprobs"]["top_logprobs"][0]
    with serve("--device", TWO_AND_THE_CPU) as server:
        assert re.fullmatch(r"vulkan:0=2,vulkan:0=1,cpu:\w+=1", device_of(server))
        first, cached = ask(server, prompt)
        assert cached == 0
        assert first["logprobs"]["top_logprobs"][0] == pytest.approx(on_cpu, abs=0.02)
        assert cold(server, prompt) == first
    with serve("--device", TWO_AND_THE_CPU) as server:
        again, cached = ask(server, prompt)
        assert again == first and cached > 0
    with serve("--device", TWO_AND_THE_CPU, subgroup=4) as server:
        assert ask(server, prompt, 1)[1] == 0


def test_gpu_layers(bough, data, gpu):
    with Server(bough, data / "tiny/qwen2", "--device", "vulkan:0", "-ngl", 1, env=gpu()) as server:
        assert re.fullmatch(r"vulkan:0=1,cpu:\w+=1", device_of(server))
        assert re.search(r"vulkan:0 \(llvmpipe.*\): 1 layer and the head\n", server.log)
        assert ask(server, [5, 6])[0]["finish_reason"] == "length"


# ---- Failing ----


def assert_failed(server, status, words):
    """Requests that are under way together end, later ones are refused, and health says why."""
    body = {"prompt": prompts(1)[0], "max_tokens": 50, "ignore_eos": True}
    with ThreadPoolExecutor(3) as pool:
        responses = list(pool.map(lambda _: server.request("POST", "/v1/completions", body), "abc"))
    responses.append(server.request("POST", "/v1/completions", body | {"stream": True}))
    for response in responses:
        assert re.search(f"vulkan:0: .*{words}", error_of(response, status)["message"])
    health = error_of(server.request("GET", "/health"), 503)
    assert health["code"] == "device_failed" and words in health["message"]


@pytest.mark.parametrize(
    ("fault", "device", "words"),
    [("lose", TWO_AND_THE_CPU, "the device was lost"), ("hang", "vulkan:0", "stopped answering")],
)
def test_a_lost_device_fails_requests_and_health(bough, data, gpu, tmp_path, fault, device, words):
    switch = tmp_path / "switch"
    options = ["--device", device, "--draft", "off", "-np", 2]
    env = gpu(**{fault: switch}) | {"ASAN_OPTIONS": f"detect_leaks={int(fault == 'lose')}"}
    with Server(bough, data / "families/qwen35", *options, env=env) as server:
        ask(server, [5, 6])
        assert server.request("GET", "/health").status == 200
        switch.touch()
        assert_failed(server, 500, words)


def test_running_out_of_device_memory_fails_requests_and_health(bough, data, gpu, tmp_path):
    """The memory that the start needs is there, and none for KV."""
    log, arguments = (
        tmp_path / "log",
        [data / "tiny/llama", "--device", "vulkan:0", "--cache-disk", 0],
    )
    with Server(bough, *arguments, env=gpu(log=log)):
        needed = max(map(int, re.findall(r"memory (\d+)", log.read_text())))
    with Server(bough, *arguments, env=gpu(memory=needed)) as server:
        assert server.request("GET", "/health").status == 200
        assert_failed(server, 503, "out of device memory")


# ---- Measuring ----


def test_bench_reports_bandwidth_and_at_most_8_dispatches_a_layer(bough, gpu, tmp_path):
    """Muse Glimmer has the most steps in a layer. The embedding and the head add up to 5."""
    model, layers = tmp_path / "model.gguf", 4
    tool = ROOT / "bench" / "random_model.py"
    subprocess.run([sys.executable, tool, "test-sliding", "Q8_0", model], check=True)
    options = ["--device", "vulkan:0", "--prefill", 4, "--decode", 1, "--repeats", 1, "--json"]
    report = json.loads(call(bough, gpu(), "bench", "-m", model, *options).stdout)
    assert (report["device"], report["gpu_layers"]) == ("vulkan:0", layers)
    assert report["decode_read_share"] > 0
    assert 4 * layers < report["dispatches"] <= 8 * layers + 5


def test_real_weights_answer_and_lose_no_more_than_on_the_cpu(release, smollm, gpu, tmp_path):
    env = gpu()
    del env["LD_LIBRARY_PATH"]  # the shim is built for the sanitizers
    text = tmp_path / "text"
    text.write_text((ROOT / "LICENSE").read_text()[:1000])

    def divergence(device):
        options = ["--quant", "q4_0", "--reference", smollm, "-c", 64, "--device", device]
        printed = call(release, env, "perplexity", "-m", smollm, *options, text).stdout
        return float(re.search(r"KL divergence: +(\S+)", printed)[1])

    assert 0 < divergence("vulkan:0") <= 1.1 * divergence("cpu")
    with Server(release, smollm, "--quant", "q4_0", "--device", "vulkan:0", env=env) as server:
        question = [{"role": "user", "content": "What is the capital of France?"}]
        answer = server.post("/v1/chat/completions", messages=question, temperature=0, max_tokens=9)
        assert "Paris" in answer["choices"][0]["message"]["content"]

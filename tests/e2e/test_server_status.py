"""/props and /metrics, the latter as Prometheus's own parser reads it."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families
from serving import Server, copy_model

COMPLETIONS = "/v1/completions"
TEMPLATE = '{{ messages[0].content }} "é"\n'
CONTEXT = 1 << 16


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    target = tmp_path_factory.mktemp("status") / "m"
    copy_model(data / "tiny" / "qwen2", target, CONTEXT, TEMPLATE)
    defaults = {"do_sample": True, "temperature": 0.25, "top_k": 7}
    (target / "generation_config.json").write_text(json.dumps(defaults))
    return target


@pytest.fixture
def server(bough, folder):
    with Server(bough, folder, "-c", CONTEXT, "-np", 1) as running:
        yield running


def scrape(server):
    """Values by name without `bough_`, and by label value if there is one."""
    response = server.request("GET", "/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    values = {}
    for family in text_string_to_metric_families(response.data.decode()):
        assert family.type in ("counter", "gauge", "histogram") and family.documentation
        for sample in family.samples:
            name = " ".join([sample.name.removeprefix("bough_"), *sample.labels.values()])
            assert name not in values
            values[name] = sample.value
    return values


def test_props(server):
    props = json.loads(server.request("GET", "/props").data)
    settings = props["default_generation_settings"]
    assert (settings["n_ctx"], props["total_slots"]) == (CONTEXT, 1)
    assert (settings["params"]["temperature"], settings["params"]["top_k"]) == (0.25, 7)
    assert (props["model_alias"], props["chat_template"]) == ("m", TEMPLATE)
    assert props["chat_template_caps"]["supports_thinking"] is False


def test_metrics_add_up_what_the_replies_report(server):
    assert not any(value for name, value in scrape(server).items() if "_total" in name)
    body = {"prompt": [5, 6, 7] * 50, "max_tokens": 40, "temperature": 0, "ignore_eos": True}
    timings = [server.post(COMPLETIONS, **body)["timings"] for _ in range(3)]

    def total(name):
        return sum(one.get(name, 0) for one in timings)

    seen = scrape(server)
    assert seen["requests_total completed"] == seen["first_token_seconds_count"] == 3
    assert (seen["prompt_tokens_total"], seen["reply_tokens_total"]) == (450, 120)
    assert seen["prompt_cached_tokens_total"] == total("cache_n") > 0
    assert seen["draft_tokens_total"] == total("draft_n")
    assert seen["draft_accepted_tokens_total"] == total("draft_n_accepted")
    assert seen["reply_passes_total"] == 3 * 39 - total("draft_n_accepted")
    assert seen["prompt_seconds_total"] == pytest.approx(total("prompt_ms") / 1000, abs=1e-5)
    assert seen["reply_seconds_total"] == pytest.approx(total("predicted_ms") / 1000, abs=1e-5)
    assert seen["reply_tokens_per_second"] == pytest.approx(
        timings[2]["predicted_per_second"], 1e-4
    )
    buckets = [value for name, value in seen.items() if "_bucket" in name]
    assert buckets == sorted(buckets) and buckets[-2:] == [3, 3]
    assert 0 < seen["memory_bytes weights"] < seen["memory_budget_bytes"]
    assert seen["memory_bytes cache"] > 0
    assert "/metrics" not in server.log


def test_metrics_show_the_queue_and_abandoned_requests(server):
    endless = {"prompt": "a", "max_tokens": -1, "ignore_eos": True, "stream": True}
    streams = [server.begin("POST", COMPLETIONS, endless) for _ in range(3)]
    responses = [stream.getresponse() for stream in streams]
    while (seen := scrape(server))["requests_waiting"] != 2 or not seen["memory_bytes requests"]:
        assert not seen["requests_total completed"]
    assert seen["requests_running"] == 1
    for opened in responses + streams:
        opened.close()
    server.wait_for(r"(?s)(reply abandoned.*){3}")
    assert scrape(server)["requests_total abandoned"] == 3

"""Three servers behind Debian's HAProxy, through the SDKs."""

import http.client
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest
from installing import linux_only
from routing import NAMES, PLACES, Chat, Cluster, Messages, Responses, wait_until
from serving import HELLO, PATIENCE, copy_model

pytestmark = linux_only
SYSTEM = 'You are an agent. Mind "quotes", {braces} and back\\slashes.\n' * 60
APIS = [Chat, Responses, Messages]
SAMPLED = {"model": "m", "messages": HELLO, "temperature": 1, "seed": 7}  # only its seed repeats it
CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    return copy_model(data / "tiny" / "llama", tmp_path_factory.mktemp("scaling") / "model", 65536)


@pytest.fixture
def cluster(prefix, model, tmp_path):
    shipped = prefix / "share/bough/haproxy"
    with Cluster(prefix / "bin/bough", model, shipped, tmp_path) as running:
        yield running


def converse(talk, topic, turns=4):
    """Whether each follow-up hit the cache."""
    talk.say(f"Task {topic}: mend it.")
    return [talk.say(f"Go on with step {step} of {topic}.") or talk.hit() for step in range(turns)]


@pytest.mark.parametrize("api", APIS)
def test_conversations_with_one_system_prompt_spread_and_stay_warm(cluster, api):
    talks = [api(cluster, SYSTEM) for _ in range(24)]
    with ThreadPoolExecutor(6) as clients:
        hits = sum(clients.map(converse, talks, range(len(talks))), [])
    assert len(hits) == 96 and all(hits)
    assert {talk.replica for talk in talks} == set(NAMES)


def wait_for_metric(replica, line):
    wait_until(lambda: f"\nbough_{line}\n" in replica.request("GET", "/metrics").data.decode())


def begin(cluster, path, body):
    connection = http.client.HTTPConnection("127.0.0.1", cluster.port, timeout=PATIENCE)
    connection.request("POST", path, json.dumps(body) if isinstance(body, dict) else body)
    return connection


def test_a_busy_replica_sheds_new_conversations_but_keeps_its_own(cluster):
    """All of these have one opening, as agents with an example exchange do."""
    example = [*HELLO, {"role": "assistant", "content": "Like so."}]
    early, late = Chat(cluster, SYSTEM, *example), Chat(cluster, SYSTEM, *example)
    early.say("An early task.")
    messages = [{"role": "system", "content": SYSTEM}, *example, *HELLO]
    busy = early.replica
    connection = begin(cluster, CHAT, {"messages": messages, "ignore_eos": True})
    wait_for_metric(cluster.replicas[busy], "requests_running 1")
    late.say("A late task.")
    early.say("More.")
    assert early.replica == busy != late.replica
    connection.close()
    cluster.replicas[busy].wait_for("the client disconnected")
    late.say("More.")
    assert late.replica != busy and late.hit() and early.hit()


def test_a_body_larger_than_the_routers_buffer_stays_too(cluster):
    talk = Chat(cluster, SYSTEM)
    talk.say("A task.")
    talk.history[-1]["unknown_field"] = "x" * 3_000_000
    assert all(converse(talk, "large", 2))
    cluster.replicas[talk.replica].stop(signal.SIGKILL)
    assert all(converse(talk, "moved", 2))


def test_a_malformed_body_gets_the_replicas_error(cluster):
    for body in b"", b"}", b'{"messages": [{"role": "us', b'{"input": "\\':
        response = begin(cluster, "/v1/responses", body).getresponse()
        assert json.load(response)["error"]["code"] == "invalid_request"


def test_the_router_repeats_an_unstreamed_request_whose_replica_is_killed(cluster):
    body = SAMPLED | {"max_tokens": 200, "ignore_eos": True}
    first = begin(cluster, CHAT, body).getresponse()
    expected = json.load(first)["choices"]
    home = cluster.replicas[first.headers["X-Bough-Replica"]]
    # With its places taken, the replica is sure to hold the request still when it dies.
    others = [
        home.begin("POST", CHAT, {"messages": HELLO, "ignore_eos": True}) for _ in range(PLACES)
    ]
    wait_for_metric(home, f"requests_running {len(others)}")
    connection = begin(cluster, CHAT, body)
    wait_for_metric(home, "requests_waiting 1")
    home.stop(signal.SIGKILL)
    second = connection.getresponse()
    assert second.headers["X-Bough-Replica"] != first.headers["X-Bough-Replica"]
    assert json.load(second)["choices"] == expected


def test_a_stream_that_is_cut_gives_the_same_reply_from_another(cluster):
    def stream():
        create = cluster.openai.chat.completions.with_raw_response.create
        response = create(**SAMPLED, stream=True, extra_body={"ignore_eos": True})
        pieces = (chunk.choices[0].delta.content or "" for chunk in response.parse())
        return response.headers["X-Bough-Replica"], pieces

    first, pieces = stream()
    begun = list(islice(pieces, 200))
    cluster.replicas[first].stop(signal.SIGKILL)
    with pytest.raises(Exception, match="[cC]onnection"):
        list(pieces)
    second, pieces = stream()
    assert second != first and list(islice(pieces, 200)) == begun


def test_conversations_move_once_when_their_replica_dies(cluster):
    talks = [api(cluster, SYSTEM) for api in APIS for _ in range(4)]
    for topic, talk in enumerate(talks):
        converse(talk, topic, 0)
    homes, dead = [talk.replica for talk in talks], talks[0].replica
    cluster.replicas[dead].stop(signal.SIGKILL)
    for talk, home in zip(talks, homes, strict=True):
        talk.say("Still there?")
        assert talk.hit() == (talk.replica == home) == (home != dead)
    wait_until(lambda: f"replicas/{dead} is DOWN" in cluster.log.read_text())
    assert all(talk.say("And now?") or talk.hit() for talk in talks)

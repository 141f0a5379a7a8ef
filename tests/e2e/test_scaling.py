"""Three servers behind Debian's HAProxy, through the SDKs."""

import http.client
import json
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from installing import linux_only
from routing import NAMES, Chat, Cluster, Messages, Responses
from serving import HELLO, PATIENCE, copy_model

pytestmark = linux_only
SYSTEM = 'You are an agent. Mind "quotes", {braces} and back\\slashes.\n' * 60
APIS = [Chat, Responses, Messages]
# Long enough to be interrupted, and sampled, so that only the seed makes it repeat.
LONG = {"model": "m", "messages": HELLO, "max_tokens": 6000, "temperature": 1, "seed": 7}
ENDLESS = {"extra_body": {"ignore_eos": True}}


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
    assert set(Counter(talk.replica for talk in talks)) == set(NAMES)


def running_on(cluster):
    """The replicas with a request in their engine."""
    return [
        name
        for name, replica in cluster.replicas.items()
        if b"\nbough_requests_running 0" not in replica.request("GET", "/metrics").data
    ]


def send_unstreamed(cluster, **fields):
    """The connection, once a replica is at work on its request, and that replica."""
    connection = http.client.HTTPConnection("127.0.0.1", cluster.port, timeout=PATIENCE)
    body = json.dumps(LONG | {"ignore_eos": True} | fields)
    connection.request("POST", "/v1/chat/completions", body)
    while not (busy := running_on(cluster)):
        assert cluster.router.poll() is None
    return connection, busy[0]


def test_a_busy_replica_sheds_new_conversations_but_keeps_its_own(cluster):
    """All of these have one opening, as agents with an example exchange do."""
    example = [*HELLO, {"role": "assistant", "content": "Like so."}]
    early, late = Chat(cluster, SYSTEM, *example), Chat(cluster, SYSTEM, *example)
    early.say("An early task.")
    messages = [{"role": "system", "content": SYSTEM}, *example, *HELLO]
    connection, busy = send_unstreamed(cluster, messages=messages, max_tokens=-1)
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


@pytest.mark.parametrize("body", [b"", b"}", b'{"messages": [{"role": "us', b'{"input": "\\'])
def test_a_malformed_body_gets_the_replicas_error(cluster, body):
    connection = http.client.HTTPConnection("127.0.0.1", cluster.port, timeout=PATIENCE)
    connection.request("POST", "/v1/responses", body)
    assert json.load(connection.getresponse())["error"]["code"] == "invalid_request"


def test_the_router_repeats_an_unstreamed_request_whose_replica_is_killed(cluster):
    alone = cluster.replicas["one"].client.chat.completions.create(**LONG, **ENDLESS)
    connection, busy = send_unstreamed(cluster)
    cluster.replicas[busy].stop(signal.SIGKILL)
    response = connection.getresponse()
    assert response.headers["X-Bough-Replica"] != busy
    assert (
        json.load(response)["choices"][0]["message"]["content"] == alone.choices[0].message.content
    )


def test_a_stream_that_is_cut_gives_the_same_reply_from_another(cluster):
    def stream():
        create = cluster.openai.chat.completions.with_raw_response.create
        response = create(**LONG, **ENDLESS, stream=True)
        pieces = (chunk.choices[0].delta.content or "" for chunk in response.parse())
        return response.headers["X-Bough-Replica"], pieces

    whole = "".join(stream()[1])
    first, pieces = stream()
    begun = next(piece for piece in pieces if piece)
    cluster.replicas[first].stop(signal.SIGKILL)
    with pytest.raises(Exception, match="[cC]onnection"):
        list(pieces)
    second, pieces = stream()
    assert second != first and "".join(pieces) == whole and whole.startswith(begun)


def test_conversations_move_once_when_their_replica_dies(cluster):
    talks = [api(cluster, SYSTEM) for api in APIS for _ in range(4)]
    for topic, talk in enumerate(talks):
        converse(talk, topic, 0)
    homes, dead = [talk.replica for talk in talks], talks[0].replica
    cluster.replicas[dead].stop(signal.SIGKILL)
    for talk, home in zip(talks, homes, strict=True):
        talk.say("Still there?")
        assert talk.hit() == (talk.replica == home) == (home != dead)
    cluster.wait_for(f"replicas/{dead} is DOWN")
    assert all(talk.say("And now?") or talk.hit() for talk in talks)

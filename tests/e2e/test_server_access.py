"""Who may call the server."""

import json
import os

import openai
import pytest
from serving import HELLO, Server, error_of

CHAT = "/v1/chat/completions"
FRIEND = "https://app.example"
KEY = "correct-horse"


@pytest.fixture(scope="module")
def server(bough, data):
    with Server(bough, data / "tiny" / "qwen2") as running:
        yield running


@pytest.fixture(scope="module")
def locked(bough, data):
    with Server(bough, data / "tiny" / "qwen2", "--allow-origin", FRIEND, key=KEY) as running:
        yield running


def routes(server):
    """All of them, from the message for an unknown one."""
    message = error_of(server.request("GET", "/unknown"), 404)["message"]
    return message.partition("the routes are ")[2].split(", ")


def test_every_route_but_health_needs_the_key(locked):
    paths = routes(locked)
    assert {CHAT, "/v1/models", "/props", "/metrics"} < set(paths)
    for path in paths:
        statuses = {locked.request(method, path).status for method in ("GET", "POST")}
        assert statuses == {200 if path == "/health" else 401, 405}, path


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": f"Bearer {KEY}"}, 200),
        ({"authorization": f"bearer  {KEY}"}, 200),
        ({"X-Api-Key": KEY}, 200),
        ({"X-Api-Key": KEY, "Authorization": "Bearer another"}, 200),
        ({"X-Api-Key": KEY[:-1]}, 401),
        ({"X-Api-Key": KEY + "s"}, 401),
        ({"X-Api-Key": KEY.upper()}, 401),
        ({"X-Api-Key": ""}, 401),
        ({"Authorization": KEY}, 401),
        ({"Authorization": "Bearer"}, 401),
        ({"Authorization": f"Basic {KEY}"}, 401),
    ],
)
def test_the_key_comes_in_either_header(locked, headers, status):
    assert locked.request("GET", "/v1/models", None, headers).status == status


def test_the_sdk_understands_a_refusal_and_no_key_is_logged(locked):
    assert locked.client.models.list().data
    with pytest.raises(openai.AuthenticationError) as raised:
        locked.client.with_options(api_key="mistyped").models.list()
    assert raised.value.code == "invalid_api_key"
    assert raised.value.response.headers["WWW-Authenticate"] == "Bearer"
    locked.wait_for("the API key is wrong")
    assert KEY not in locked.log and "mistyped" not in locked.log


def test_a_friendly_page_can_ask_first_and_read_the_refusal(locked):
    for method, status in (("OPTIONS", 204), ("POST", 401)):
        response = locked.request(method, CHAT, None, {"Origin": FRIEND})
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (
            status,
            FRIEND,
        )


def test_only_an_exposed_server_without_a_key_warns(bough, data):
    exposed = [bough, data / "tiny" / "qwen2", "--host", "0.0.0.0"]
    with Server(*exposed) as server:
        assert "warning: listening beyond loopback without --api-key" in server.log
    with Server(*exposed, env=os.environ | {"BOUGH_API_KEY": KEY}) as server:
        assert "warning" not in server.log
        assert server.request("GET", "/props").status == 401
        assert json.loads(server.request("GET", "/props", None, {"x-api-key": KEY}).data)


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example:80", "127.0.0.1.other.example", "192.0.2.1"]
)
def test_a_foreign_host_is_refused(server, host):
    for headers in ({"Host": host}, {"Host": host, "Origin": f"http://{host}"}):
        response = server.request("GET", "/v1/models", None, headers)
        assert "--allow-host" in error_of(response, 403)["message"]


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"])
def test_loopback_hosts_and_their_own_pages_are_served(server, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert server.request("POST", "/tokenize", {"content": "a"}, headers).status == 200


@pytest.mark.parametrize("origin", [FRIEND, "null", "http://localhost:1", "http://127.0.0.1", ""])
def test_a_foreign_origin_is_refused_and_not_reflected(server, origin):
    for method in ("POST", "OPTIONS"):
        response = server.request(method, CHAT, {"messages": HELLO}, {"Origin": origin})
        assert "--allow-origin" in error_of(response, 403)["message"]
        assert not [name for name in response.headers if name.startswith("Access-Control")]


def test_allowed_hosts_and_origins(bough, data):
    options = ["--allow-origin", f"http://a.example, {FRIEND}/", "--allow-host", "a.lan,box.lan"]
    with Server(bough, data / "tiny" / "qwen2", *options) as server:
        assert server.request("GET", "/health", None, {"Host": "box.lan:8000"}).status == 200
        assert server.request("GET", "/health", None, {"Host": "box.lan.example"}).status == 403
        assert server.request("GET", "/health", None, {"Origin": FRIEND + ".evil"}).status == 403
        friend = {"Origin": FRIEND}
        preflight = server.request("OPTIONS", CHAT, None, friend)
        assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
        stream = {"messages": HELLO, "max_tokens": 1, "stream": True}
        responses = [preflight] + [server.request("POST", CHAT, b, friend) for b in (stream, {})]
        assert [response.status for response in responses] == [204, 200, 400]
        assert {r.headers["Access-Control-Allow-Origin"] for r in responses} == {FRIEND}


def test_wildcards_allow_everything(bough, data):
    with Server(bough, data / "tiny/qwen2", "--allow-origin", "*", "--allow-host", "*") as server:
        response = server.request("GET", "/health", None, {"Host": "a.lan", "Origin": FRIEND})
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, "*")

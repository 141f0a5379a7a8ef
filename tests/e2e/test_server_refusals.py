"""Requests that the server must refuse, with an error that names the cause."""

import json

import openai
import pytest
from serving import HELLO, Server, copy_model, error_of

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
MAX_BODY = 32 << 20


@pytest.fixture(scope="module")
def server(bough, data):
    with Server(bough, data / "tiny" / "qwen2", "-c", 128) as running:
        yield running


def refusal(server, path, fields):
    """The error for one faulty field, which must be the same whether or not a stream is wanted."""
    good = {"messages": HELLO, "prompt": "a", "content": "a", "tokens": [1], "max_tokens": 1}
    errors = [
        error_of(server.request("POST", path, good | {"stream": stream} | fields), 400)
        for stream in (False, True)
    ]
    assert errors[0] == errors[1]
    assert errors[0]["type"] == "invalid_request_error"
    return errors[0]


BAD_EVERYWHERE = {
    "model": [1],
    "stream": ["yes", 1],
    "stream_options": [True],
    "max_tokens": [0, -2, 1.5, "9", True],
    "max_completion_tokens": [0, []],
    "n_predict": [-2],
    "ignore_eos": [0],
    "temperature": [-0.1, 1e99, "hot"],
    "top_k": [-2, 0.5, 1e20],
    "top_p": [1.1, {}],
    "min_p": [-1],
    "repeat_penalty": [0],
    "repetition_penalty": [-1],
    "repeat_last_n": [-2],
    "presence_penalty": [2.1],
    "frequency_penalty": [-2.1],
    "seed": ["1", 0.5],
    "stop": [1, [None], ["a", ["b"]], "a\0b", ["x"] * 10000, "x" * 100000],
    "logit_bias": [1, {"": 1}, {"-1": 1}, {"9999999": 1}, {"1": 101}, {"1": "a"}, {"1": True}]
    + [[1], [[1]], [[1, 1, 1]], [[0.5, 1]], [[-1, 1]], [[1, 1e7]], [["a b " * 999, 1]]],
    "allowed_token_ids": [1, [-1]],
    "stop_token_ids": [1, ["a"]],
    "options": [1],
    "return_progress": [1],
    "timings_per_token": [1],
    "tools": ["all"],
    "response_format": ["json"],
}
BAD = {
    CHAT: BAD_EVERYWHERE
    | {
        "messages": [None, "hi", {}, []],
        "logprobs": [1],
        "top_logprobs": [21, 2],
        "chat_template_kwargs": [[]],
    },
    COMPLETIONS: BAD_EVERYWHERE
    | {
        "prompt": [None, 1, {}, "", [], [[]], [-1], [1, 9999999], [1, "a"], [0.5], [[[1]]]],
        "logprobs": [True, -1, 21],
    },
    "/tokenize": {"content": [None, 1], "add_special": [1], "with_pieces": ["no"]},
    "/detokenize": {"tokens": [None, "a", [-1], [2**40], [None]]},
}


@pytest.mark.parametrize(("path", "name"), [(path, name) for path in BAD for name in BAD[path]])
def test_a_bad_value_is_refused_by_name(server, path, name):
    for value in BAD[path][name]:
        assert name in refusal(server, path, {name: value})["message"], value


@pytest.mark.parametrize(
    "messages", [[1], [{}], [{"role": "user", "content": 1}], [{"role": 1, "content": "a"}]]
)
def test_a_bad_message_is_refused(server, messages):
    assert "message" in refusal(server, CHAT, {"messages": messages})["message"]


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        (CHAT, "functions", [{"name": "f"}]),
        (CHAT, "modalities", ["text", "audio"]),
        (CHAT, "n", 2),
        (COMPLETIONS, "prompt", ["one", "two"]),
        (CHAT, "echo", True),
        (COMPLETIONS, "tools", [{"type": "function", "function": {"name": "f"}}]),
        (COMPLETIONS, "suffix", "end"),
        (COMPLETIONS, "best_of", 2),
        (COMPLETIONS, "grammar", 'root ::= "a"'),
        (COMPLETIONS, "mirostat", 2),
    ],
)
def test_a_known_field_is_never_dropped(server, path, name, value):
    error = refusal(server, path, {name: value})
    assert error["code"] == "unsupported" and f"'{name}'" in error["message"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "no body"),
        (b'{"prompt": "a"', "invalid JSON"),
        (b'{"prompt": "a"} more', "invalid JSON"),
        (b'{"prompt": "\xff"}', "not UTF-8"),
        (b'{"prompt": "a", "temperature": NaN}', "'temperature' must be"),
        (b"null", "must be a JSON object"),
        (b"[1]", "must be a JSON object"),
        (b"[" * 100000, "nested more than"),
        (b'{"prompt": [' + b"1," * (1 << 20) + b"1]}", "more than 1048576 values"),
    ],
    ids=range(9),
)
def test_a_malformed_body_is_refused(server, body, cause):
    assert cause in error_of(server.request("POST", COMPLETIONS, body), 400)["message"]


def test_an_overlong_prompt_is_never_shortened(server):
    messages = [{"role": "user", "content": "The code word is plum. " + "filler " * 200}]
    for stream in (False, True):
        with pytest.raises(openai.BadRequestError) as raised:
            server.client.chat.completions.create(model="m", messages=messages, stream=stream)
        assert raised.value.code == "context_length_exceeded"
        message = raised.value.body["message"]
        assert message.startswith("This model's maximum context length is 128 tokens")
    assert refusal(server, COMPLETIONS, {"prompt": [1] * 128})["code"] == "context_length_exceeded"
    usage = server.post(COMPLETIONS, prompt=[1] * 127, max_tokens=32000)["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (127, 1)


def test_an_oversized_body_is_refused_however_it_is_sent(server):
    body = b" " * (MAX_BODY + 1)
    announced = {"Content-Length": str(len(body)), "Expect": "100-continue"}
    for response in (
        server.request("POST", CHAT, body),
        server.request("POST", CHAT, iter([body])),  # chunked
        server.request("POST", CHAT, None, announced),
        server.request("POST", CHAT, None, {"Content-Length": str(10**12)}),
    ):
        assert "32 MiB" in error_of(response, 413)["message"]


def test_unknown_routes_and_methods(server):
    assert CHAT in error_of(server.request("POST", "/chat/completions", {}), 404)["message"]
    for method, path, allowed in (("GET", CHAT, "POST"), ("DELETE", "/health", "GET, HEAD")):
        response = server.request(method, path)
        assert error_of(response, 405)["code"] == "method_not_allowed"
        assert response.headers["Allow"] == allowed


def test_the_server_outlives_broken_http(server):
    start = b"POST /tokenize HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    for rest in (b"Content-Length: x\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"):
        assert server.raw(start + rest).startswith(b"HTTP/1.1 400 ")
    server.begin("POST", "/tokenize", "{", {"Content-Length": "100"}).close()
    server.wait_for("POST /tokenize cut off")
    assert server.request("GET", "/health").status == 200


def test_a_callers_text_is_escaped_in_the_log(server):
    response = server.request("GET", "/a%0d%0aX-Forged:%201%1b[2J%ff")
    assert error_of(response, 404) and "X-Forged" not in response.headers
    server.wait_for(r"GET /a\\x0d\\x0aX-Forged: 1\\x1b\[2J\\xff 404 ")
    refusal(server, CHAT, {"reasoning_format": "\x1b[31m\nforged"})
    server.wait_for(f"(?s)X-Forged.*POST {CHAT} 400 ")
    assert "\x1b" not in server.log and "\r" not in server.log


@pytest.mark.parametrize(("template", "cause"), [(None, "no chat template"), ("{% if", "template")])
def test_a_model_that_cannot_chat_still_completes(bough, data, tmp_path, template, cause):
    folder = copy_model(data / "tiny" / "qwen2", tmp_path / "base", template=template)
    with Server(bough, folder) as server:
        assert cause in refusal(server, CHAT, {})["message"]
        assert "warning: chat requests will be refused" in server.log
        reply = server.request("POST", COMPLETIONS, {"prompt": "a", "ignore_eos": True})
        assert json.loads(reply.data)["usage"]["completion_tokens"] == 16

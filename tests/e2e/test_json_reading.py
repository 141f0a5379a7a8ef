"""JSON in requests and model files, against Python's json. scripts/test-json-c runs these with
several versions of json-c."""

import json
import random

import pytest
from matching import Matcher
from scripted import CHAT
from serving import HELLO, Server, copy_model, error_of

BIG = [2**64, 18446744073709552000, 1000000000000000019884624838656, -(2**63) - 1, -(10**400)]
# The low 16 bits of these look like a surrogate, which misleads json-c.
ASTRAL = "".join(chr(plane << 16 | low) for plane in (1, 2, 16) for low in (0xD800, 0xDC00, 0xDFFF))


@pytest.fixture(scope="module")
def server(bough, data, tmp_path_factory):
    """Its template prints the variable `value`, and its files hold what transformers writes."""
    folder = tmp_path_factory.mktemp("json") / "model"
    template = ASTRAL + "{{ value | default(none) | tojson }}{{ messages[-1].content }}"
    copy_model(data / "tiny" / "qwen3", folder, 4096, template)
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model_max_length": int(1e30)}))
    with Server(bough, folder, "--cache-disk", 0) as running:
        yield running


def send(server, text):
    body = f'{{"messages": {json.dumps(HELLO)}, "chat_template_kwargs": {{"value": {text}}}}}'
    return server.request("POST", "/apply-template", body.encode())


def printed(response):
    assert response.status == 200, response.data
    prompt = json.loads(response.data)["prompt"]
    assert prompt.startswith(ASTRAL)
    return prompt.removeprefix(ASTRAL).removesuffix("Hello")


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize("value", [BIG, {ASTRAL: f"é東😀{ASTRAL}"}], ids=["integers", "characters"])
def test_values_reach_the_template_whole(server, value, escaped):
    text = json.dumps(value, ensure_ascii=escaped)
    assert printed(send(server, text)) == json.dumps(value, ensure_ascii=False)


def test_a_tool_may_have_a_bound_past_64_bits(server):
    schema = {"properties": {"n": {"type": "integer", "maximum": 18446744073709552000}}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}]
    assert server.post(CHAT, messages=HELLO, tools=tools, max_tokens=1)["choices"]


def test_schemas_hold_big_integers_exactly(drivers, data):
    edge = 3 * 10**19 + 1
    texts = [str(n) for n in (2**64 - 1, edge - 1, edge, edge + 1)]
    with Matcher(drivers, data / "tiny" / "llama") as matcher:
        for schema, expected in [
            ({"minimum": edge}, [False, False, True, True]),
            ({"exclusiveMaximum": edge}, [True, True, False, False]),
            ({"maximum": 10**30, "minimum": -(10**30)}, [True] * 4),
            ({"enum": [edge, edge + 1], "const": edge}, [False, False, True, False]),
        ]:
            assert matcher.accepts(["json", schema | {"type": "integer"}], texts) == expected


def test_damaged_texts_are_judged_as_python_does(server):
    source = '[{"a": [-10.5e+3, 0, true], "é": null}, "\\u00e9\\n", 18446744073709551616, false]'
    pieces = [*"[]{},:\"'\\-+.0e1E \n\f/T", "/**/", "NULL", "nan", "inf", ""]
    rng, verdicts = random.Random(1), set()
    for _ in range(400):
        at = rng.randrange(len(source))
        text = source[:at] + rng.choice(pieces) + source[at + rng.randrange(2) :]
        response = send(server, text)
        verdicts.add(response.status)
        try:
            value = json.loads(text, strict=False)
        except ValueError:
            assert "invalid JSON" in error_of(response, 400)["message"], text
        else:
            assert json.loads(printed(response)) == value, text
    assert verdicts == {200, 400}

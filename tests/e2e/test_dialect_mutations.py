"""Whatever stands in any place of a rich request, the answer is a reply or a clear refusal."""

import json

import pytest
from rich_requests import REQUESTS
from scripted import CHANNELS, CHAT, MESSAGES, RESPONSES, TAGGED, ScriptedServer
from templates import DATA


def mutations(value):
    yield from (None, -1, "", "a\0<", [], [None], {}, {"type": "text"})
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: other} for other in mutations(item))
    if isinstance(value, list):
        for i, item in enumerate(value):
            yield from ([*value[:i], other, *value[i + 1 :]] for other in mutations(item))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "template"),
    [(CHAT, CHANNELS), (RESPONSES, TAGGED), (MESSAGES, DATA / "templates" / "instructions.jinja")],
    ids=["chat", "responses", "messages"],
)
def test_mutated_requests(drivers, tmp_path, path, template):
    with ScriptedServer(drivers, tmp_path, template) as server:
        server.post(path, **REQUESTS[path], max_tokens=1)
        for body in mutations(REQUESTS[path]):
            if not isinstance(body, dict):
                continue
            response = server.request("POST", path, body | {"max_tokens": 1})
            answer = json.loads(response.data)
            assert response.status == 200 or (response.status == 400 and answer["error"]["message"])

"""Seeded random histories on each template: equal to transformers' prompt, and never refused."""

import json
import random

import pytest
from histories import (
    orderly_history,
    random_answer,
    request_body,
    unruly_history,
    with_results_shuffled,
)
from jinja2 import TemplateError
from scripted import CHAT, MESSAGES, RESPONSES, ScriptedServer
from syntaxes import SYNTAXES
from templates import DATA, SHARED, TOOLS, as_transformers_takes, load_tokenizer, tool

TEMPLATES = [*sorted((DATA / "templates").glob("*.jinja")), *SHARED]


@pytest.fixture(scope="module", params=TEMPLATES, ids=lambda path: path.stem)
def server(request, drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("history"), request.param) as running:
        yield running


def random_case(rng, template):
    """Leaves out only what Bough rewrites for such a template (docs/reference/models.md)."""
    channels = "<atem:invoke" in template
    calls = channels or "<tool_call>" in template
    system = "'system'" in template or '"system"' in template
    messages = orderly_history(rng, system and rng.random() < 0.5, calls, not channels)
    continued = rng.random() < 0.4
    if continued:
        messages.append(random_answer(rng))
        if "reasoning_content" in messages[-1] and rng.random() < 0.3:
            messages[-1]["content"] = ""
    variables = {"current_date": "2020-02-02"}
    for name in ["preserve_thinking"] + ["enable_thinking"] * (not channels):
        if rng.random() < 0.6:
            variables[name] = rng.random() < 0.5
    tools = TOOLS if calls and rng.random() < 0.7 else None
    return messages, tools, variables, continued


def test_histories_and_continued_messages_render_as_in_transformers(server):
    reference, rng = load_tokenizer(server.folder), random.Random(1)
    compared = {False: 0, True: 0}
    for _ in range(120):
        messages, tools, variables, continued = random_case(rng, server.template)
        prompt = server.post(
            "/apply-template",
            messages=with_results_shuffled(rng, messages),
            tools=tools,
            chat_template_kwargs=variables,
            continue_final_message=continued,
        )["prompt"]
        try:
            expected = reference.apply_chat_template(
                as_transformers_takes(messages),
                tools=tools,
                tokenize=False,
                add_generation_prompt=not continued,
                continue_final_message=continued,
                **variables,
            )
        except (TemplateError, ValueError):  # the second if the template rewrites the last text
            continue
        assert prompt == expected, json.dumps([messages, variables, continued])
        compared[continued] += 1
    assert min(compared.values()) >= 10, compared


def check_unruly_histories(server, path, count):
    rng = random.Random(path)
    for _ in range(count):
        messages, words = unruly_history(rng)
        tools = [tool("weather", "Looks.", {})] * (rng.random() < 0.5)
        body = request_body(path, messages, tools)
        if path == CHAT:
            body["continue_final_message"] = rng.random() < 0.3
            if not body["continue_final_message"] and rng.random() < 0.3:
                body["json_schema"] = {"type": "object"}
            prompt = server.post("/apply-template", **body)["prompt"]
        else:
            prompt = server.prompt(path, **body)
        assert [prompt.count(word) for word in words] == [1] * len(words), json.dumps(body)


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_no_history_is_refused_or_loses_a_text(server, path):
    check_unruly_histories(server, path, 100 if path == CHAT else 15)


@pytest.mark.parametrize("name", SYNTAXES)
def test_no_syntax_refuses_a_history_or_loses_a_text(drivers, tmp_path, name):
    with SYNTAXES[name].serve(drivers, tmp_path) as server:
        check_unruly_histories(server, CHAT, 60)

"""What Bough does for templates like SmolLM3's, Granite's and SmolVLM's, and the date that they
print."""

import json
import subprocess

import pytest
from huggingface_hub import hf_hub_download
from scripted import TAGS, ScriptedServer, meaning
from serving import Server, copy_model
from syntaxes import SYNTAXES
from templates import DATA, TINY, TOOLS, oracle, turn

HERMES = SYNTAXES["hermes"]
PINNED = {"SOURCE_DATE_EPOCH": "1709251199", "TZ": "Asia/Tokyo"}
WEATHER = [("weather", {"city": "Oslo"}), ("weather", {"city": "Zürich", "days": 2})]


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with HERMES.serve(drivers, tmp_path_factory.mktemp("habits"), env=PINNED) as running:
        yield running


def check_that_each_prompt_extends_the_last(server, syntax, history, thought="", **fields):
    """Two rounds of calls, an answer and a new question. Returns the last prompt."""
    said = []
    for reply in (syntax.reply(WEATHER), syntax.reply(WEATHER[:1], "Again."), "Wet.", "Bye."):
        tokens = server.encode((thought and f"<think>\n{thought}\n</think>\n\n") + reply)
        choice = server.chat(tokens, messages=history, tools=TOOLS, cache_prompt=False, **fields)
        prompt, message = server.prompt_tokens(), choice["message"]
        assert prompt[: len(said)] == said and meaning(message)[0] == thought
        said = prompt + tokens
        calls = message.get("tool_calls", [])
        results = [turn("tool", "Rain.", tool_call_id=each["id"]) for each in calls]
        history = [*history, message, *(results or [turn("user", "Thanks.")])]
    return server.tokenizer.decode(prompt, skip_special_tokens=False)


MODES = [
    ("Be brief.", {"enable_thinking": True}, "Hm, so."),
    ("Be brief.", {"enable_thinking": False}, ""),
    ("Be brief. /think", {"enable_thinking": False}, "Hm, so."),
    ("Be brief. /no_think", {"reasoning_effort": "high"}, ""),
]


@pytest.mark.parametrize(("system", "fields", "thought"), MODES)
def test_calls_and_reasoning_are_written_back(server, system, fields, thought):
    history = [turn("system", system), turn("user", "Weather?")]
    prompt = check_that_each_prompt_extends_the_last(server, HERMES, history, thought, **fields)
    assert prompt.count("<tool_response>\nRain.\n</tool_response>") == 3
    assert "You can call" not in prompt and "Edits files." in prompt


def test_old_reasoning_is_left_out_if_it_is_not_wanted(server):
    history = [
        turn("user", "A"),
        turn("assistant", "B", reasoning_content="Hm."),
        turn("user", "C"),
    ]

    def shows(**fields):
        return "Hm." in server.post("/apply-template", messages=history, **fields)["prompt"]

    assert shows() and not shows(preserve_thinking=False) and not shows(enable_thinking=False)


@pytest.mark.parametrize(
    ("model", "by_default"), [("families/smollm3", False), ("tiny/qwen3", True)]
)
def test_smollm3_alone_thinks_only_if_asked(bough, tmp_path, model, by_default):
    with Server(
        bough, copy_model(DATA / model, tmp_path / "m", template=HERMES.template)
    ) as server:

        def thinks(text="Hi", **fields):
            messages = [turn("system", text), turn("user", "Hi")]
            prompt = server.post("/apply-template", messages=messages, **fields)["prompt"]
            return not prompt.endswith("</think>\n")

        assert thinks() == by_default and thinks("/think") and not thinks(reasoning_effort="none")
        assert thinks(reasoning_effort="low") and thinks(thinking={"type": "enabled"})
        assert thinks(enable_thinking=True) and thinks(thinking_budget_tokens=100)
        assert thinks(chat_template_kwargs={"enable_thinking": True})


def test_a_template_that_reads_only_lists_gets_its_text_as_parts(drivers, tmp_path):
    template = (
        "{% for m in messages %}{{ m.role }}:{% for part in m.content %}{{ part.text }}{% endfor %}"
        "\n{% endfor %}"
    )
    messages = [turn("system", "Be brief."), turn("user", "Hi")]
    listed = [each | {"content": [{"type": "text", "text": each["content"]}]} for each in messages]
    with ScriptedServer(drivers, tmp_path, template) as server:
        prompt = server.post("/apply-template", messages=messages)["prompt"]
        assert prompt == oracle(template, {"messages": listed})
        capabilities = json.loads(server.request("GET", "/props").data)["chat_template_caps"]
        assert (capabilities["tool_syntax"], capabilities["native_tools"]) == ("hermes", False)


def test_the_space_that_a_template_puts_before_a_reply_is_not_part_of_it(drivers, tmp_path):
    template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}assistant:"
    )
    with ScriptedServer(drivers, tmp_path, template) as server:
        assert server.chat("  Yes.", messages=[turn("user", "Hi")])["message"]["content"] == " Yes."


def test_a_newline_after_a_forced_call_does_not_force_another(server):
    fields = {"tools": TOOLS, "tool_choice": "required", "enable_thinking": False}
    choice = server.chat(HERMES.reply(WEATHER[:1]) + "\n", messages=[turn("user", "Hi")], **fields)
    assert meaning(choice["message"]) == ("", "", [("weather", '{"city": "Oslo"}')])


# ---- The date ----


def test_the_date_is_pinned_in_utc(server):
    prompt = server.post("/apply-template", messages=[turn("user", "Hi")])["prompt"]
    assert "It is 29 February 2024, 23:59." in prompt


@pytest.mark.parametrize("value", ["yesterday", "-1", "1.5", " 7", "253402300800", "9" * 30])
def test_a_bad_pinned_date_is_refused(bough, value):
    command = [bough, "run", "-m", TINY, "Hi"]
    done = subprocess.run(command, env={"SOURCE_DATE_EPOCH": value}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "SOURCE_DATE_EPOCH must be whole seconds" in done.stderr and value in done.stderr


# ---- The real templates ----


@pytest.mark.slow
@pytest.mark.parametrize(("system", "fields", "thought"), MODES)
def test_smollm3s_own_template(drivers, tmp_path, system, fields, thought):
    with open(hf_hub_download("HuggingFaceTB/SmolLM3-3B", "chat_template.jinja")) as file:
        template = file.read()
    history = [turn("system", system), turn("user", "Weather?")]
    with ScriptedServer(drivers, tmp_path, template, 8192, TAGS, PINNED) as server:
        check_that_each_prompt_extends_the_last(server, HERMES, history, thought, **fields)
        variables = {"messages": history, "tools": TOOLS, "add_generation_prompt": True}
        variables |= {"enable_thinking": True, "strftime_now": lambda _: "29 February 2024"}
        given = server.post("/apply-template", messages=history, tools=TOOLS, enable_thinking=True)
        assert given["prompt"] == oracle(template, variables)


@pytest.mark.slow
def test_granites_own_template(drivers, tmp_path):
    path = hf_hub_download("ibm-granite/granite-3.1-1b-a400m-instruct", "tokenizer_config.json")
    with open(path) as file:
        template = json.load(file)["chat_template"]
    syntax, history = SYNTAXES["granite-3.1"], [turn("user", "Weather?")]
    controls = [*syntax.controls, "<|end_of_text|>"]
    with ScriptedServer(drivers, tmp_path, template, 8192, [], PINNED, controls) as server:
        prompt = check_that_each_prompt_extends_the_last(server, syntax, history)
        assert prompt.count("<|start_of_role|>tool<|end_of_role|>Rain.") == 3
        variables = {"messages": history, "tools": TOOLS}
        variables["strftime_now"] = lambda _: "February 29, 2024"
        assert prompt.startswith(oracle(template, variables))

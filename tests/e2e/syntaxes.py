"""A small template for each reply syntax beyond those of tagged.jinja and channels.jinja, and how a
model of that syntax writes calls."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from scripted import TAGS, ScriptedServer
from templates import DATA

THINK = ["<think>", "</think>"]
GRANITE = ["<|tool_call|>", "<|start_of_role|>", "<|end_of_role|>"]
LLAMA = ["<|python_tag|>", "<|eom_id|>", "<|start_header_id|>", "<|end_header_id|>"]
MISTRAL = ["[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "[INST]", "[/INST]", "[/TOOL_RESULTS]"]
DEEPSEEK = [f"<｜tool▁{name}｜>" for name in ("calls▁begin", "call▁begin", "sep", "call▁end")]
DEEPSEEK += ["<｜tool▁calls▁end｜>", "<｜tool▁output▁end｜>"]


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def objects(calls, key="arguments"):
    return [{"name": name, key: arguments} for name, arguments in calls]


def hermes(calls):
    return "\n".join(f"<tool_call>\n{dumps(each)}\n</tool_call>" for each in objects(calls))


def granite_31(calls):
    return "<tool_call>" + dumps([{"arguments": given, "name": name} for name, given in calls])


def llama3(calls):
    return "; ".join(map(dumps, objects(calls, "parameters")))


def mistral(calls):
    return "".join(f"[TOOL_CALLS]{name}[ARGS]{dumps(given)}" for name, given in calls)


def mistral_id(calls):
    return "".join(
        f"[TOOL_CALLS]{name}[CALL_ID]c{number:08}[ARGS]{dumps(given)}"
        for number, (name, given) in enumerate(calls)
    )


def mistral_list(calls):
    listed = [each | {"id": f"c{number:08}"} for number, each in enumerate(objects(calls))]
    return "[TOOL_CALLS]" + dumps(listed)


def deepseek(form, between):
    def spell(calls):
        bodies = [form.format(name, dumps(given)) for name, given in calls]
        run = between.join(f"<｜tool▁call▁begin｜>{body}<｜tool▁call▁end｜>" for body in bodies)
        return f"<｜tool▁calls▁begin｜>{run}<｜tool▁calls▁end｜>"

    return spell


def dsml(block):
    def parameter(key, value):
        label, shown = ("true", value) if isinstance(value, str) else ("false", dumps(value))
        return f'<｜DSML｜parameter name="{key}" string="{label}">{shown}</｜DSML｜parameter>\n'

    def invoke(name, given):
        body = "".join(parameter(*member) for member in given.items())
        return f'<｜DSML｜invoke name="{name}">\n{body}</｜DSML｜invoke>\n'

    return lambda calls: (
        f"\n\n<｜DSML｜{block}>\n{''.join(invoke(*each) for each in calls)}</｜DSML｜{block}>"
    )


@dataclass
class Syntax:
    name: str  # as /props gives it, and as the template's variable `form`
    file: str
    spell: Callable  # writes a list of (name, arguments)
    after_text: str = ""
    tags: tuple = ()  # added tokens
    controls: tuple = ()  # and special ones

    @property
    def template(self):
        source = (DATA / "templates" / "syntaxes" / f"{self.file}.jinja").read_text("utf-8")
        return f"{{%- set form = '{self.name}' -%}}{source}"

    def reply(self, calls, text=""):
        return (text and text + self.after_text) + self.spell(calls)

    def serve(self, drivers, folder, **options):
        tokens = {"tags": list(self.tags), "controls": list(self.controls)}
        return ScriptedServer(drivers, folder, self.template, 8192, **tokens | options)


R1_CALL = "function<｜tool▁sep｜>{}\n```json\n{}\n```"
SYNTAXES = {
    each.name: each
    for each in [
        Syntax("hermes", "hermes", hermes, "\n", TAGS),
        Syntax(
            "granite",
            "granite",
            lambda calls: "<|tool_call|>" + dumps(objects(calls)),
            "\n\n",
            controls=GRANITE,
        ),
        Syntax("granite-3.1", "granite", granite_31, "\n\n", controls=GRANITE),
        Syntax("llama3", "llama3", llama3, "\n\n", controls=LLAMA),
        Syntax("mistral", "mistral", mistral, controls=[*MISTRAL, "[THINK]", "[/THINK]"]),
        Syntax("mistral-id", "mistral", mistral_id, controls=MISTRAL),
        Syntax("mistral-list", "mistral", mistral_list, controls=MISTRAL),
        # As in R1's distills, the markers of calls have no tokens.
        Syntax("deepseek-r1", "deepseek", deepseek(R1_CALL, "\n"), tags=THINK),
        Syntax("deepseek-v3.1", "deepseek", deepseek("{}<｜tool▁sep｜>{}", ""), tags=DEEPSEEK),
        Syntax("deepseek-v3.2", "dsml", dsml("function_calls"), tags=["｜DSML｜"]),
        Syntax("deepseek-v4", "dsml", dsml("tool_calls"), controls=["｜DSML｜"]),
    ]
}

"""Prompts of random tokens for the prefix cache's tests, and a look at its folder."""

import os
import random

from serving import Server

END_OF_TURN = 2
PAGE = 64


def message(dice, length):
    return [dice.randrange(10, 380) for _ in range(length - 1)] + [END_OF_TURN]


def prompts(seed):
    """A conversation's turns, its last one again, edits of it, and another with the same start."""
    dice = random.Random(seed)
    system, opening = message(dice, 150), [5, 6, 7]
    turns = [system + message(dice, 40)]
    for length in (23, 200, 330):
        turns.append(turns[-1] + opening + message(dice, length))
    edits = [turns[-1][:at] + message(dice, 30) for at in (700, 420, 64)]
    return [p + opening for p in [*turns, turns[-1], *edits, system + message(dice, 90)]]


def ask(server, prompt, tokens=12, **fields):
    """The reply with its logprobs to the last digit, and the count of cached tokens."""
    fields = {"temperature": 0.8, "seed": len(prompt), "logprobs": 2, "ignore_eos": True} | fields
    reply = server.post("/v1/completions", prompt=prompt, max_tokens=tokens, **fields)
    cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert reply["timings"]["cache_n"] == cached
    assert reply["timings"]["prompt_n"] == len(prompt) - cached
    return reply["choices"][0], cached


def cold(server, prompt, tokens=12):
    reply, cached = ask(server, prompt, tokens, cache_prompt=False)
    assert cached == 0
    return reply


def serve_with_cache(program, folder, model, *options, env=None, key=None):
    """A server whose disk cache is `folder`, which must be named "prompts"."""
    env = os.environ | {"BOUGH_HOME": str(folder.parent)} | (env or {})
    return Server(program, model, *options, env=env, key=key)


def entries(folder):
    """The files of pages and snapshots."""
    return {path for pattern in ("*.kv", "*.state") for path in folder.rglob(pattern)}

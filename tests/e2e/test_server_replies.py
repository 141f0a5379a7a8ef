"""What the server answers to good requests."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import HELLO, Server, copy_model
from transformers import AutoTokenizer

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
CONTEXT = 256
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the SDK, of /v1/completions


@pytest.fixture(scope="module")
def folder(data):
    return data / "tiny" / "qwen3"


@pytest.fixture(scope="module")
def oracle(folder):
    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def server(bough, folder):
    with Server(bough, folder, "-c", CONTEXT) as running:
        yield running


def dictate(tokens):
    """Settings that make any model say these distinct tokens: each has a lower bias than the one
    before, and the repeat penalty knocks it out once said. The prompt must not end in them."""
    assert len(set(tokens)) == len(tokens)
    return {
        "logit_bias": {str(token): 100 - i * 70 / len(tokens) for i, token in enumerate(tokens)},
        "repeat_penalty": 100,
        "repeat_last_n": len(tokens),
        "temperature": 0,
        "max_tokens": len(tokens),
    }


def complete(server, **fields):
    return server.post(COMPLETIONS, **{"prompt": "Once", "ignore_eos": True} | fields)


def text_of(server, **fields):
    return complete(server, **fields)["choices"][0]["text"]


def test_chat_through_the_sdk(server, oracle):
    reply = server.client.chat.completions.create(
        model="any name", messages=HELLO, max_completion_tokens=5, extra_body={"ignore_eos": True}
    )
    prompt = oracle.apply_chat_template(HELLO, add_generation_prompt=True, return_dict=False)
    assert (reply.object, reply.model) == ("chat.completion", "qwen3")
    assert (reply.choices[0].message.role, reply.choices[0].finish_reason) == (
        "assistant",
        "length",
    )
    usage = reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (len(prompt), 5)
    assert usage.total_tokens == len(prompt) + 5
    timings = reply.model_extra["timings"]
    assert (timings["cache_n"], timings["prompt_n"], timings["predicted_n"]) == (0, len(prompt), 5)
    for phase in ("prompt", "predicted"):
        product = timings[f"{phase}_per_second"] * timings[f"{phase}_per_token_ms"]
        assert product == pytest.approx(1000, rel=1e-3)


@pytest.mark.parametrize("include_usage", [False, True])
def test_chat_stream_through_the_sdk(server, include_usage):
    request = {"model": "m", "messages": HELLO, "max_tokens": 20, "seed": 1, "temperature": 1}
    request["extra_body"] = {"ignore_eos": True}
    whole = server.client.chat.completions.create(**request)
    options = {"include_usage": include_usage}
    chunks = list(
        server.client.chat.completions.create(**request, stream=True, stream_options=options)
    )
    assert len({chunk.id for chunk in chunks} | {whole.id}) == 2
    assert ["timings" in chunk.model_extra for chunk in chunks][-2:] == [False, True]
    if include_usage:
        last = chunks.pop()
        assert (last.choices, last.usage) == ([], whole.usage)
    assert not any(chunk.usage for chunk in chunks)
    choices = [chunk.choices[0] for chunk in chunks]
    assert choices[0].delta.role == "assistant"
    assert [choice.finish_reason for choice in choices] == [None] * (len(choices) - 1) + ["length"]
    assert "".join(c.delta.content or "" for c in choices) == whole.choices[0].message.content


def test_completions_through_the_sdk(server, oracle):
    ids = oracle.encode("Once upon a time")
    request = {"model": "m", "seed": 2, "temperature": 1, "extra_body": {"ignore_eos": True}}
    replies = [
        server.client.completions.create(prompt=prompt, **request)
        for prompt in ("Once upon a time", ["Once upon a time"], ids, [ids])
    ]
    assert len({reply.choices[0].text for reply in replies}) == 1
    assert {(r.usage.prompt_tokens, r.usage.completion_tokens) for r in replies} == {(len(ids), 16)}
    # The SDK's own type for these chunks has no room for a null finish_reason.
    lenient = server.client.copy(_extra_kwargs={"_strict_response_validation": False})
    chunks = lenient.completions.create(prompt=ids, stream=True, **request)
    assert "".join(chunk.choices[0].text for chunk in chunks) == replies[0].choices[0].text


def test_seeded_replies_are_the_same_streamed_or_not_alone_or_together(server):
    def ask(case):
        seed, stream = case
        messages = [{"role": "user", "content": "word " * (1 + 3 * seed)}]
        body = {"messages": messages, "seed": seed, "temperature": 1, "max_tokens": 30}
        body["ignore_eos"] = True
        if not stream:
            return server.post(CHAT, **body)["choices"][0]["message"]["content"]
        chunks = server.events(CHAT, **body)
        return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)

    alone = [ask((seed, False)) for seed in range(6)]
    assert len(set(alone)) == 6
    cases = [(seed, stream) for stream in (False, True) for seed in range(6)]
    with ThreadPoolExecutor(len(cases)) as pool:
        assert list(pool.map(ask, cases)) == alone * 2


@pytest.mark.parametrize("fields", [{}, {"seed": None}, {"seed": -1}])
def test_the_seed_is_random_when_absent(server, fields):
    assert len({text_of(server, temperature=5, **fields) for _ in range(3)}) == 3


def test_all_64_bits_of_a_seed_count(server):
    seeds = [0, -2, 2**32, 2**63 - 1, 2**63, 2**63 + 1]
    assert len({text_of(server, temperature=5, seed=seed) for seed in seeds}) == len(seeds)


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0}, {"min_p": 1}])
def test_each_filter_can_narrow_the_choice_to_the_likeliest(server, narrow):
    wide = {"temperature": 2, "seed": 3, "top_k": -1, "top_p": 1, "min_p": 0}
    greedy = text_of(server, temperature=0)
    assert text_of(server, **wide | narrow) == greedy != text_of(server, **wide)


@pytest.mark.parametrize(
    "penalty",
    [
        {"repeat_penalty": 2},
        {"repetition_penalty": 2},
        {"presence_penalty": 2},
        {"frequency_penalty": 2},
    ],
)
def test_each_penalty_changes_a_repetitive_reply(server, oracle, penalty):
    bias = {str(oracle.encode(letter)[0]): 50 for letter in "qrstuvwxyz"}
    fields = {"logit_bias": bias, "temperature": 0, "max_tokens": 30, "repeat_penalty": None}
    assert text_of(server, **fields | penalty) != text_of(server, **fields)


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"n_predict": 3}, 3),
        ({"n_predict": 3, "max_tokens": 4}, 4),
        ({"max_tokens": 4, "max_completion_tokens": 5}, 5),
        ({"max_tokens": 4, "max_completion_tokens": None}, 4),
        ({}, None),
        ({"n_predict": -1}, None),
        ({"max_tokens": 10**12}, None),
    ],
)
def test_a_chat_reply_runs_to_its_cap_or_the_end_of_the_context(server, fields, count):
    usage = server.post(CHAT, messages=HELLO, ignore_eos=True, **fields)["usage"]
    assert usage["completion_tokens"] == (count or CONTEXT - usage["prompt_tokens"])


def test_the_end_of_turn_token_stops_the_reply_unless_ignored(server, oracle):
    fields = {"logit_bias": {str(oracle.eos_token_id): 100}, "max_tokens": 4}
    choice = complete(server, ignore_eos=False, **fields)["choices"][0]
    assert (choice["text"], choice["finish_reason"]) == ("", "stop")
    assert complete(server, **fields)["usage"]["completion_tokens"] == 4


def test_deltas_hold_whole_characters(server, oracle):
    text = "🦜鬱"
    tokens = oracle.encode(text)
    assert len(tokens) > len(text)
    chunks = server.events(COMPLETIONS, prompt="Once", **dictate(tokens))
    assert [chunk["choices"][0]["text"] for chunk in chunks] == ["🦜", "鬱", ""]
    choice = complete(server, logprobs=0, **dictate(tokens))["choices"][0]
    assert choice["text"] == text
    assert choice["logprobs"]["tokens"][0] == "bytes:\\xf0"
    offsets = oracle(text, return_offsets_mapping=True)["offset_mapping"]
    assert choice["logprobs"]["text_offset"] == [start for start, _ in offsets]
    cut = dictate(tokens[:-1])
    assert text_of(server, **cut) == oracle.decode(tokens[:-1])


def test_the_earliest_stop_string_wins_wherever_tokens_end(server):
    fields = {"prompt": "Once", "seed": 4, "temperature": 1, "max_tokens": 60, "ignore_eos": True}
    text = text_of(server, **fields)
    for start in range(10, 30):
        late, early = text[start + 9 : start + 11], text[start : start + 5]
        stop = [late, text[start - 3 : start + 1] + "never said", early]
        expected = text[: min(text.index(late), text.index(early))]
        choice = complete(server, stop=stop, **fields)["choices"][0]
        assert (choice["text"], choice["finish_reason"]) == (expected, "stop")
        chunks = server.events(COMPLETIONS, stop=stop, **fields)
        assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == expected
    assert text_of(server, stop=early, **fields) == text[: text.index(early)]


def test_logprobs_agree_between_routes_and_streams(server, oracle):
    fields = {"max_tokens": 12, "seed": 5, "temperature": 1, "extra_body": {"ignore_eos": True}}
    request = {"model": "m", "messages": HELLO, "logprobs": True, "top_logprobs": 3} | fields
    choice = server.client.chat.completions.create(**request).choices[0]
    content = choice.logprobs.content
    assert len(content) == 12
    chunks = server.client.chat.completions.create(**request, stream=True)
    parts = [chunk.choices[0].logprobs for chunk in chunks]
    assert [entry for part in parts if part for entry in part.content] == content
    said = [bytes(entry.bytes) for entry in content if entry.token not in oracle.get_added_vocab()]
    assert b"".join(said).decode(errors="replace") == choice.message.content

    prompt = oracle.apply_chat_template(HELLO, add_generation_prompt=True, return_dict=False)
    legacy = server.client.completions.create(model="m", prompt=prompt, logprobs=3, **fields)
    columns = legacy.choices[0].logprobs
    assert columns.token_logprobs == [entry.logprob for entry in content]
    for entry, token, table in zip(content, columns.tokens, columns.top_logprobs, strict=True):
        top = [candidate.logprob for candidate in entry.top_logprobs]
        assert top == sorted(top, reverse=True) == list(table.values())[:3]
        assert table[token] == entry.logprob <= top[0]
        assert sum(map(math.exp, table.values())) <= 1


def test_unknown_and_harmless_fields_change_nothing(server):
    fields = {"messages": HELLO, "max_tokens": 8, "seed": 6}
    extra = {"made_up": {"a": [1]}, "n": 1, "store": False, "tools": [], "tool_choice": "auto"}
    extra |= {"response_format": {"type": "text"}, "stop": "", "user": "u", "grammar": ""}
    unused = {"tools": [{"type": "function", "function": {"name": "f"}}], "tool_choice": "none"}
    plain = server.post(CHAT, **fields)["choices"]
    assert server.post(CHAT, **fields | extra)["choices"] == plain
    assert server.post(CHAT + "?beta=true", **fields | unused)["choices"] == plain
    with_bom = server.request("POST", CHAT, json.dumps(fields).encode("utf-8-sig"))
    assert json.loads(with_bom.data)["choices"] == plain


def test_models_and_health(server):
    (model,) = server.client.models.list()
    assert (model.id, model.model_extra["meta"]["n_ctx"]) == ("qwen3", CONTEXT)
    assert json.loads(server.request("GET", "/health").data) == {"status": "ok"}
    assert server.request("HEAD", "/health").status == 200


def test_tokenize_and_detokenize(server, oracle):
    text = f'Tab\t"quoted" \0 🦜{oracle.eos_token}'
    ids = server.post("/tokenize", content=text)["tokens"]
    assert ids == oracle.encode(text, add_special_tokens=False)
    assert server.post("/detokenize", tokens=ids) == {"content": text}
    plain = server.post("/tokenize", content=text, parse_special=False)["tokens"]
    assert plain == oracle.encode(text, add_special_tokens=False, split_special_tokens=True) != ids
    pieces = server.post("/tokenize", content=text, with_pieces=True)["tokens"]
    assert [piece["id"] for piece in pieces] == ids
    parts = [piece["piece"] for piece in pieces]
    assert b"".join(p.encode() if isinstance(p, str) else bytes(p) for p in parts) == text.encode()
    assert server.post("/tokenize", content="") == {"tokens": []}
    assert server.post("/detokenize", tokens=[]) == {"content": ""}


def test_template_variables_and_errors_reach_their_owner(bough, folder, tmp_path, oracle):
    template = "{{ raise_exception('Say hello') if not greeting }}{{ greeting }}"
    with Server(bough, copy_model(folder, tmp_path / "m", template=template)) as server:
        variables = {"greeting": "Good morning to you"}
        reply = server.post(CHAT, messages=HELLO, max_tokens=1, chat_template_kwargs=variables)
        assert reply["usage"]["prompt_tokens"] == len(oracle.encode(variables["greeting"]))
        refusal = server.request("POST", CHAT, {"messages": HELLO})
        assert refusal.status == 400 and b"Say hello" in refusal.data


def test_a_real_model_streams_a_sensible_answer(bough, smollm):
    with Server(bough, smollm, "-c", 128, "-t", 2) as server:
        chunks = server.client.chat.completions.create(
            model="any",
            messages=[
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "What is the capital of France?"},
            ],
            temperature=0,
            max_tokens=10,
            stream=True,
        )
        assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

"""No request field is dropped in silence: it is obeyed, refused by name, or named in the log.

The names and defaults are those of vLLM 0.36, SGLang 1.0, llama-server b9222 and later, and Ollama.
"""

import json
import re
from itertools import count

import pytest
from anthropic.types import beta as anthropic_beta
from anthropic.types import message_count_tokens_params, message_create_params
from openai.types import chat, completion_create_params, embedding_create_params, responses
from scripted import CHAT, MESSAGES, RESPONSES, ScriptedServer, join_deltas
from serving import HELLO, Server, copy_model, error_of
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing
from transformers import AutoTokenizer

COMPLETIONS, EMBEDDINGS = "/v1/completions", "/v1/embeddings"
COUNT_TOKENS = "/v1/messages/count_tokens"
LEAST = {
    CHAT: {"messages": HELLO},
    COMPLETIONS: {"prompt": "Once"},
    RESPONSES: {"input": "Hello"},
    MESSAGES: {"messages": HELLO},
}
FIXED = {"seed": 7, "temperature": 1, "max_tokens": 8, "ignore_eos": True}
SCHEMA = {"type": "object", "properties": {"a": {"const": 17}}, "required": ["a"]}
SCHEMA["additionalProperties"] = False
MARKS = count()


@pytest.fixture(scope="module")
def oracle(data):
    return AutoTokenizer.from_pretrained(data / "tiny" / "qwen3")


@pytest.fixture(scope="module")
def server(bough, data):
    options = ("-c", 512, "--embed-model", data / "embedders" / "bert")
    with Server(bough, data / "tiny" / "qwen3", *options) as running:
        yield running


@pytest.fixture(scope="module")
def scripted(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("fields")) as running:
        yield running


def text_of(server, path=COMPLETIONS, **fields):
    reply = server.post(path, **LEAST[path] | FIXED | fields)
    if path in (CHAT, COMPLETIONS):
        [choice] = reply["choices"]
        return choice["text"] if path == COMPLETIONS else choice["message"]["content"]
    parts = reply["content"] if path == MESSAGES else reply["output"][0]["content"]
    return parts[0]["text"]


def named_in_log(server, path, body):
    """The fields that this request makes the server name. A new name marks the end of them."""
    start, mark = len(server.log), f"mark_{next(MARKS)}"
    response = server.request("POST", path, body | {mark: 1})
    assert response.status == 200, response.data
    server.wait_for(f"'{mark}'", start)
    return re.findall(r"ignores the field '(.*)'", server.log[start:])[:-1]


# ---- Refused ----

ASKS_FOR_SOMETHING = {
    # vLLM
    "bad_words": ["the"],
    "min_tokens": 4,
    "n": 2,
    "use_beam_search": True,
    "repetition_detection": {"max_pattern_size": 4, "min_count": 2},
    "vllm_xargs": {"a": 1},
    "watermarking": True,
    "guided_choice": ["a", "b"],
    "guided_regex": "a+",
    "truncate_prompt_tokens": 2,
    "skip_special_tokens": False,
    "spaces_between_special_tokens": False,
    "include_stop_str_in_output": True,
    "return_token_ids": True,
    "return_tokens_as_token_ids": True,
    "logprob_token_ids": [1],
    "prompt_logprobs": 0,
    "mm_processor_kwargs": {"max_pixels": 4},
    # SGLang
    "regex": "a+",
    "ebnf": 'root ::= "a"',
    "stop_regex": "a+",
    "no_stop_trim": True,
    "min_new_tokens": 4,
    "lora_path": "adapter",
    "custom_logit_processor": "code",
    "session_params": {"id": "a"},
    "extra_key": "tenant",
    "return_hidden_states": True,
    # llama-server
    "adaptive_target": 0.5,
    "min_keep": 5,
    "typ_p": 0.5,
    "n_probs": 3,
    "grammar_lazy": True,
    "reasoning_budget_message": "Time is up.",
    "samplers": ["temperature", "min_p"],
    # transformers
    "no_repeat_ngram_size": 2,
}
NESTED = [
    ("options", "mirostat", 2),
    ("options", "typical_p", 0.5),
    ("options", "num_predict", "many"),
    ("structured_outputs", "regex", "a+"),
    ("structured_outputs", "choice", ["a"]),
]


@pytest.mark.parametrize("path", LEAST)
def test_a_field_that_cannot_be_obeyed_is_refused_by_name(server, path):
    for name, value in ASKS_FOR_SOMETHING.items():
        error = error_of_any(server, path, {name: value})
        assert f"'{name}'" in error and "leave it out" in error
    for outer, name, value in NESTED:
        error = error_of_any(server, path, {outer: {name: value}})
        assert outer in error and name in error


def error_of_any(server, path, fields):
    response = server.request("POST", path, LEAST[path] | FIXED | fields)
    assert response.status == 400, fields
    return json.loads(response.data)["error"]["message"]


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        (CHAT, "documents", [{"title": "a", "text": "b"}]),
        (CHAT, "add_special_tokens", True),
        (CHAT, "input_ids", [1]),
        (CHAT, "parse_tool_calls", False),
        (CHAT, "format", "xml"),
        (CHAT, "think", "hard"),
        (CHAT, "guided_json", "{"),
        (CHAT, "allowed_token_ids", [10**6]),
        (CHAT, "stop_token_ids", list(range(65))),
        (COMPLETIONS, "think", True),
        (COMPLETIONS, "thinking_token_budget", 5),
        (COMPLETIONS, "system", "Be brief."),
        (COMPLETIONS, "images", ["AAAA"]),
        (COMPLETIONS, "top_logprobs", 2),
        (RESPONSES, "echo", True),
        (RESPONSES, "include_reasoning", False),
        (RESPONSES, "previous_response_id", "resp_1"),
        (MESSAGES, "logprobs", True),
        (MESSAGES, "thread", {"type": "continue", "previous_message_id": "msg_1"}),
    ],
)
def test_each_route_refuses_what_only_it_cannot_do(server, path, name, value):
    assert name in error_of_any(server, path, {name: value})


# ---- Accepted ----

DEFAULTS = {
    "vllm": """{"n": 1, "use_beam_search": false, "length_penalty": 1.0, "stop_token_ids": [],
        "include_stop_str_in_output": false, "min_tokens": 0, "skip_special_tokens": true,
        "spaces_between_special_tokens": true, "bad_words": [], "echo": false, "priority": 0,
        "allowed_token_ids": null, "return_token_offsets": false, "request_id": "a"}""",
    "sglang": """{"min_tokens": 0, "no_stop_trim": false, "return_hidden_states": false,
        "return_routed_experts": false, "regex": null, "json_schema": null, "rid": "a"}""",
    "llama-server": """{"dynatemp_range": 0.0, "dynatemp_exponent": 1.0, "top_n_sigma": -1.0,
        "xtc_probability": 0.0, "xtc_threshold": 0.1, "typical_p": 1.0, "dry_multiplier": 0.0,
        "dry_base": 1.75, "dry_allowed_length": 2, "dry_penalty_last_n": -1, "mirostat": 0,
        "mirostat_tau": 5.0, "mirostat_eta": 0.1, "n_keep": 0, "n_discard": 0, "n_probs": 0,
        "min_keep": 0, "adaptive_target": -1.0, "t_max_predict_ms": -1, "grammar": "", "lora": [],
        "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc",
        "temperature"], "backend_sampling": false, "post_sampling_probs": false, "id_slot": -1,
        "logit_bias": []}""",
    "llama-server's letters": '{"samplers": "edskypmxt"}',
    "SillyTavern": '{"adaptive_target": -0.01, "adaptive_decay": 0.9, "top_n_sigma": 0}',
    "ollama": """{"format": "", "keep_alive": "5m", "truncate": true, "shift": true, "options":
        {"num_predict": -1, "num_keep": 4, "typical_p": 1.0, "seed": -1, "num_ctx": 4096,
        "num_batch": 512, "num_gpu": -1, "num_thread": 0, "mirostat": 0, "tfs_z": 1}}""",
}


@pytest.mark.parametrize("path", LEAST)
def test_the_defaults_of_other_servers_change_nothing(server, path):
    plain = text_of(server, path)
    for source in DEFAULTS.values():
        fields = json.loads(source)
        assert named_in_log(server, path, LEAST[path] | FIXED | fields) == []
        assert text_of(server, path, **fields) == plain


def test_hints_that_clients_send_are_accepted(server):
    hints = {"store": True, "verbosity": "low", "return_progress": True, "timings_per_token": True}
    assert text_of(server, CHAT, **hints) == text_of(server, CHAT)


@pytest.mark.parametrize(
    ("path", "params"),
    [
        (CHAT, chat.completion_create_params.CompletionCreateParamsStreaming),
        (COMPLETIONS, completion_create_params.CompletionCreateParamsStreaming),
        (EMBEDDINGS, embedding_create_params.EmbeddingCreateParams),
        (RESPONSES, responses.response_create_params.ResponseCreateParamsStreaming),
        (MESSAGES, message_create_params.MessageCreateParamsStreaming),
        (MESSAGES, anthropic_beta.message_create_params.MessageCreateParamsStreaming),
        (COUNT_TOKENS, message_count_tokens_params.MessageCountTokensParams),
        (COUNT_TOKENS, anthropic_beta.message_count_tokens_params.MessageCountTokensParams),
    ],
)
def test_every_field_of_the_sdks_is_known(server, path, params):
    body = {EMBEDDINGS: {"input": "a"}, COUNT_TOKENS: LEAST[MESSAGES]}.get(path)
    body = body or LEAST[path] | {"max_tokens": 1}
    start = len(server.log)
    for name in params.__annotations__.keys() - body.keys():
        assert server.request("POST", path, body | {name: "?"}).status in (200, 400)
    named_in_log(server, path, body)
    assert re.findall(r"ignores the field '(?!mark_)(.*)'", server.log[start:]) == []


# ---- Named in the log ----


def test_an_unknown_field_is_named_once_without_its_value(server):
    fields = {"made_up": "my secret", "left_null": None, "options": {"flavour": 1, "top_k": 3}}
    fields |= {
        "stream_options": {"colour": 1},
        "metadata": {"mine": 1},
        "\x1b[2J\né'" + "x" * 99: 1,
    }
    body = LEAST[CHAT] | FIXED | fields
    printable = "?[2J????".ljust(64, "x")
    names = ["made_up", "options.flavour", "stream_options.colour", printable]
    assert named_in_log(server, CHAT, body) == names
    assert named_in_log(server, CHAT, body) == []
    assert "my secret" not in server.log


@pytest.mark.parametrize(
    ("path", "body", "name", "value"),
    [
        (CHAT, LEAST[CHAT] | FIXED, "instructions", "Be brief."),
        (COMPLETIONS, LEAST[COMPLETIONS], "chat_template_kwargs", {"a": 1}),
        (MESSAGES, LEAST[MESSAGES] | FIXED, "return_progress", True),
        (EMBEDDINGS, {"input": "a"}, "min_p", 0.5),
        ("/tokenize", {"content": "a"}, "tokens", [1]),
        ("/apply-template", LEAST[CHAT], "ignore_eos", True),
    ],
)
def test_a_field_of_another_route_is_unknown(server, path, body, name, value):
    assert named_in_log(server, path, body | {name: value}) == [name]


def test_only_so_many_unknown_fields_are_named(bough, data):
    with Server(bough, data / "tiny" / "qwen2", "-c", 64) as server:
        for batch in range(2):
            server.post("/tokenize", content="a", **{f"f{batch}_{i}": 1 for i in range(5000)})
    assert server.log.count("ignores the field") == 256
    assert server.log.count("the last of 256 unknown fields") == 1


# ---- Obeyed ----


@pytest.mark.parametrize(
    ("fields", "tokens"),
    [
        ({"num_predict": 3}, 3),
        ({"max_new_tokens": 3}, 3),
        ({"options": {"num_predict": 3}}, 3),
        ({"options": {"num_predict": 3}, "max_tokens": 4}, 4),
        ({"prompt": [5] * 490, "options": {"num_predict": -2}}, 22),
    ],
)
def test_other_names_for_the_cap(server, fields, tokens):
    reply = server.post(COMPLETIONS, **{"prompt": "Once", "ignore_eos": True} | fields)
    assert reply["usage"]["completion_tokens"] == tokens


def test_ollamas_options_are_the_fields_of_the_same_names(server):
    base = {"prompt": "Once", "ignore_eos": True, "max_tokens": 30}
    settings = {"seed": 3, "temperature": 3, "top_k": 50, "top_p": 0.9, "repeat_penalty": 1.5}
    whole = server.post(COMPLETIONS, **base, **settings)["choices"][0]["text"]
    settings["stop"] = [whole[20:23]]
    [choice] = server.post(COMPLETIONS, **base, options=settings)["choices"]
    assert (choice["text"], choice["finish_reason"]) == (whole[: whole.index(whole[20:23])], "stop")
    [choice] = server.post(COMPLETIONS, **base, options=settings, stop=[])["choices"]
    assert choice["text"] == whole


@pytest.mark.parametrize("fields", [{"seed": 2**32 - 1}, {"options": {"seed": 2**32 - 1}}])
def test_llama_cpps_default_seed_is_random(server, fields):
    fields = {"seed": None, "temperature": 5, "max_tokens": 16} | fields
    assert len({text_of(server, **fields) for _ in range(3)}) == 3


def test_logit_bias_in_each_of_llama_servers_forms(server, oracle):
    q, z = oracle.encode("q") + oracle.encode("z")
    for bias in ([[q, 100]], [["q", 1000]], {"q": 100}, [[q, 60], [z, 90], [q, 60]]):
        assert text_of(server, logit_bias=bias) == "q" * 8
    for bias in ([["qz", 100], [q, False]], {"qz": 100, str(q): False}, {"qz": 100, "q": False}):
        assert text_of(server, logit_bias=bias) == "z" * 8
    assert set(text_of(server, logit_bias=[["qz", 100]], temperature=5, max_tokens=40)) == set("qz")


@pytest.mark.parametrize("path", LEAST)
def test_only_allowed_tokens_are_picked(server, oracle, path):
    q, z, k = (oracle.encode(letter)[0] for letter in "qzk")
    fields = {"allowed_token_ids": [q, z, q], "temperature": 5, "max_tokens": 40}
    assert set(text_of(server, path, **fields)) == set("qz")
    assert text_of(server, path, **fields, logit_bias=[[k, 900], [z, 500]]) == "z" * 40


def test_a_stop_token_ends_the_reply_and_is_left_out(scripted):
    tokens = scripted.spell("abcd")
    scripted.say(tokens)
    reply = scripted.post(COMPLETIONS, prompt="Once", stop_token_ids=[tokens[2]], stop="bx")
    assert (reply["choices"][0]["text"], reply["choices"][0]["finish_reason"]) == ("ab", "stop")
    choice = scripted.chat(tokens, messages=HELLO, think=False, stop_token_ids=[tokens[2]])
    assert (choice["message"]["content"], choice["finish_reason"]) == ("ab", "stop")


def test_a_stop_token_outranks_ignore_eos(server, oracle):
    end = oracle.eos_token_id
    assert text_of(server, logit_bias=[[end, 100]], stop_token_ids=[end]) == ""
    assert text_of(server, logit_bias=[[end, 100]]) != ""


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
def test_other_names_for_a_schema(server, path):
    for fields in (
        {"format": SCHEMA},
        {"guided_json": SCHEMA},
        {"guided_json": json.dumps(SCHEMA)},
        {"json_schema": json.dumps(SCHEMA)},
        {"structured_outputs": {"json": SCHEMA, "disable_any_whitespace": False}},
    ):
        text = text_of(server, path, **fields, max_tokens=300, ignore_eos=False)
        assert json.loads(text) == {"a": 17}
    any_object = text_of(server, path, response_format={"type": "json_object"})
    assert any_object.startswith("{")
    assert text_of(server, path, format="json") == any_object
    assert text_of(server, path, structured_outputs={"json_object": True}) == any_object


def test_other_names_for_reasoning_settings(scripted):
    def prompt(**fields):
        return scripted.post("/apply-template", messages=HELLO, **fields)["prompt"]

    off, low = prompt(enable_thinking=False), prompt(reasoning_effort="low")
    assert len({off, low, prompt(), prompt(reasoning_effort="max")}) >= 3
    assert prompt(think=False) == prompt(reasoning_budget_tokens=0) == off
    none = prompt(reasoning_effort="none")
    assert prompt(reasoning_effort="disabled") == prompt(reasoning={"effort": "off"}) == none != low
    assert prompt(think="low") == prompt(thinking={"effort": "low"}) == low
    assert prompt(think=True) == prompt(enable_thinking=True)
    assert prompt(reasoning_effort="ultra") == prompt(reasoning_effort="max")


def test_llama_servers_reasoning_budget(scripted):
    choice = scripted.chat(scripted.spell("abcdefgh"), messages=HELLO, reasoning_budget_tokens=3)
    assert choice["message"]["reasoning_content"] == "abc"


@pytest.mark.parametrize(
    ("fields", "content"),
    [
        ({"include_reasoning": False}, "Yes."),
        ({"reasoning": {"exclude": True}}, "Yes."),
        ({"separate_reasoning": False}, "<think>\nHm.\n</think>\n\nYes."),
    ],
)
def test_reasoning_can_be_hidden_or_left_in_the_content(scripted, fields, content):
    message = scripted.chat("Hm.\n</think>\n\nYes.", messages=HELLO, **fields)["message"]
    assert message == {"role": "assistant", "content": content}


def test_a_prompt_can_go_without_its_bos(bough, data, tmp_path):
    folder = copy_model(data / "tiny" / "llama", tmp_path / "model")
    oracle = Tokenizer.from_file(str(folder / "tokenizer.json"))
    bos = oracle.id_to_token(0)
    oracle.post_processor = TemplateProcessing(single=f"{bos} $A", special_tokens=[(bos, 0)])
    oracle.save(str(folder / "tokenizer.json"))
    with Server(bough, folder, "-c", 64) as server:
        counts = [
            server.post(COMPLETIONS, prompt="Once", add_special_tokens=add)["usage"][
                "prompt_tokens"
            ]
            for add in (False, True)
        ]
    assert counts == [len(oracle.encode("Once", add_special_tokens=add)) for add in (False, True)]
    assert counts[0] < counts[1]


# ---- More in a stream ----


def test_progress_comes_during_prefill(scripted):
    body = {"prompt": [5] * 1500, "stream": True, "return_progress": True}
    scripted.say("a")
    with scripted.held():
        connection = scripted.begin("POST", COMPLETIONS, body)
        response = connection.getresponse()
        assert response.status == 200
        first = next(line for line in response if line.startswith(b"data: "))
    assert response.read().endswith(b"data: [DONE]\n\n")
    connection.close()
    progress = json.loads(first.removeprefix(b"data: "))["prompt_progress"]
    assert (progress["total"], progress["cache"], progress["processed"]) == (1500, 0, 0)


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
def test_progress_reaches_the_whole_prompt_before_any_text(server, path):
    text = path + " word" * 80
    body = FIXED | (
        {"messages": [HELLO[0] | {"content": text}]} if path == CHAT else {"prompt": text}
    )
    for is_cached in (False, True):
        chunks = server.events(path, **body, return_progress=True)
        steps = [chunk["prompt_progress"] for chunk in chunks if "prompt_progress" in chunk]
        assert all("prompt_progress" in chunk for chunk in chunks[: len(steps)])
        timings = chunks[-1]["timings"]
        total = timings["cache_n"] + timings["prompt_n"]
        assert list(steps[-1]) == ["total", "cache", "processed", "time_ms"]
        assert (steps[-1]["total"], steps[-1]["processed"]) == (total, total)
        assert steps[-1]["cache"] == timings["cache_n"]
        assert (timings["cache_n"] >= 64) == is_cached
        assert steps[-1]["time_ms"] == pytest.approx(timings["prompt_ms"], abs=1)
        read = [step["processed"] for step in steps]
        assert read == sorted(set(read))
        choices = [chunk["choices"][0] for chunk in chunks]
        deltas = [c["delta"] if path == CHAT else {"content": c["text"]} for c in choices]
        assert join_deltas(deltas[: len(steps)])[1] == ""
        assert join_deltas(deltas)[1] == text_of(server, path, **body)
    assert not any("prompt_progress" in chunk for chunk in server.events(path, **body))


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
def test_each_chunk_can_carry_the_timings_and_usage_so_far(server, path):
    options = {"include_usage": True, "continuous_usage_stats": True}
    body = LEAST[path] | FIXED | {"logit_bias": [["q", 100]], "stream_options": options}
    chunks = server.events(path, **body, timings_per_token=True)
    counts = [1] * (path == CHAT) + [*range(1, 9), 8, 8]  # the role, the tokens, finish and usage
    assert [chunk["timings"]["predicted_n"] for chunk in chunks] == counts
    assert [chunk["usage"]["completion_tokens"] for chunk in chunks] == counts
    last = chunks[-1]["timings"]
    for chunk in chunks:
        assert all(
            chunk["timings"][key] == last[key] for key in ("cache_n", "prompt_n", "prompt_ms")
        )
        assert 0 <= chunk["timings"]["predicted_ms"] <= last["predicted_ms"]
    assert chunks[-3]["timings"]["predicted_ms"] == last["predicted_ms"] > 0


# ---- Embeddings ----


def vector(server, **fields):
    return server.post(EMBEDDINGS, **{"input": "a text"} | fields)["data"][0]["embedding"]


def test_ids_of_another_tokenizer_are_refused(server):
    own = server.post("/tokenize", content="a")["tokens"]  # the chat model's
    # LangChain's requests: lists of cl100k_base ids, small ones and ones beyond this vocabulary.
    for ids in ([[64, 293]], [[791, 19972, 374, 100000]], own):
        body = {"input": ids, "model": "text-embedding-ada-002", "encoding_format": "base64"}
        message = error_of(server.request("POST", EMBEDDINGS, body), 400)["message"]
        assert "OpenAIEmbeddings needs check_embedding_ctx_length=False" in message


def test_other_names_for_the_embedding_settings(server):
    raw = vector(server, normalize=False)
    assert raw != vector(server) == vector(server, embd_normalize=2, embed_dtype="float32")
    assert vector(server, use_activation=False) == vector(server, embd_normalize=-1) == raw
    long = "a " * 700
    cut = vector(server, input=long, truncate=True)
    assert vector(server, input=long, truncate_prompt_tokens=-1, truncation_side="right") == cut


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("embd_normalize", 1),
        ("truncate_prompt_tokens", 5),
        ("truncation_side", "left"),
        ("add_special_tokens", False),
        ("embed_dtype", "float16"),
        ("endianness", "big"),
        ("lora_path", "adapter"),
    ],
)
def test_an_embedding_setting_that_cannot_be_obeyed_is_refused(server, name, value):
    error = error_of(server.request("POST", EMBEDDINGS, {"input": "a", name: value}), 400)
    assert error["code"] == "unsupported" and f"'{name}'" in error["message"]

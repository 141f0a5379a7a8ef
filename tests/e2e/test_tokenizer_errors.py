"""Bad tokenizer files and bad texts get an error that names the cause."""

import json
import random
import subprocess

import pytest
from tokenizer_support import Driver, write_folder, write_gguf

MODEL = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}
GOOD = {"model": MODEL, "decoder": {"type": "ByteLevel"}}
TEXT = {"Sequence": {"id": "A"}}


def model(**changes):
    return {"model": MODEL | changes}


def split(expression, behavior="Isolated"):
    step = {"type": "Split", "pattern": {"Regex": expression}, "behavior": behavior}
    return {"pre_tokenizer": step}


def sequence(stage, key, *steps):
    return {stage: {"type": "Sequence", key: steps}}


def template(single, ids):
    tokens = {"x": {"ids": ids}}
    step = {"type": "TemplateProcessing", "single": single, "special_tokens": tokens}
    return {"post_processor": step}


BAD_JSON = {
    "model: Unigram is not supported": model(type="Unigram", vocab=[["a", 0.5]]),
    '"vocab" is missing': {"model": None},
    "dropout is not supported": model(dropout=0.1),
    "end_of_word_suffix is not supported": model(end_of_word_suffix="</w>"),
    "the vocabulary is empty": model(vocab={}),
    "vocab: expected an object": model(vocab=[]),
    'id of token "minus"': model(vocab={"minus": -1}),
    'id of token "large"': model(vocab={"large": 2**21}),
    'id of token "huge"': model(vocab={"huge": 10**30}),
    'id of token "text?"': model(vocab={"text\x1b": "1"}),
    '"a" and "b" share the id 0': model(vocab={"a": 0, "b": 0}),
    "longer than 4096 bytes": model(vocab={"a" * 4097: 0}),
    'merge 0 needs "c"': model(merges=["a c"]),
    'merge 1 needs "ba"': model(merges=["a b", "b a"]),
    "not two tokens and a space": model(merges=["ab"]),
    "not a pair": model(merges=[["a", "b", "a"]]),
    "merges: expected a string": model(merges=[[0, 1]]),
    'unk_token "?"': model(unk_token="?"),
    "normalizer: Lowercase is not supported": {"normalizer": {"type": "Lowercase"}},
    "the type is missing": {"normalizer": 3},
    "more than 16 steps": sequence("normalizer", "normalizers", *[{"type": "NFC"}] * 17),
    "at most 64 bytes": {"normalizer": {"type": "Prepend", "prepend": "x" * 65}},
    "pre_tokenizer: Whitespace is not supported": {"pre_tokenizer": {"type": "Whitespace"}},
    "a second ByteLevel": sequence("pre_tokenizer", "pretokenizers", *[{"type": "ByteLevel"}] * 2),
    "one character": {"pre_tokenizer": {"type": "Metaspace", "replacement": ""}},
    'behavior "Odd"': split("a", "Odd"),
    "missing closing parenthesis": split("(a"),
    "1 to 8192 bytes": split("a" * 8193),
    '"&&" in a regular': split(r"[\p{L}&&a]"),
    '"[b" in a regular': split("[a[b]]"),
    r'"\h" in a regular': split(r"\h"),
    r'"\1" in a regular': split(r"(a)\1"),
    '"(*A" in a regular': split("(*ACCEPT)"),
    '"{1,3}+" in a regular': split("a{1,3}+"),
    '"{9999}" in a regular': split("a{9999}"),
    "decoder: CTC is not supported": {"decoder": {"type": "CTC"}},
    "there is no decoder": {"decoder": None},
    "Strip is only supported": {"decoder": {"type": "Strip", "content": " ", "start": 1}},
    "ByteFallback is not supported at this place": sequence(
        "decoder", "decoders", {"type": "Fuse"}, {"type": "ByteFallback"}
    ),
    "post_processor: RobertaProcessing": {"post_processor": {"type": "RobertaProcessing"}},
    "an id that is no token's": template([{"SpecialToken": {"id": "x"}}, TEXT], [3]),
    "more than 16 tokens": template([{"SpecialToken": {"id": "x"}}, TEXT], [0] * 17),
    "does not define": template([{"SpecialToken": {"id": "y"}}, TEXT], [0]),
    "hold the text once": template([TEXT, TEXT], []),
    "has no content": {"added_tokens": [{"id": 3}]},
    'id of token "<far>"': {"added_tokens": [{"id": 2**40, "content": "<far>"}]},
    '"b" and "<x>" share the id 1': {"added_tokens": [{"id": 1, "content": "<x>"}]},
    "longer than 1024 bytes": {"added_tokens": [{"id": 3, "content": "x" * 1025}]},
}


@pytest.mark.parametrize("cause", BAD_JSON)
def test_bad_tokenizer_json(drivers, tmp_path, cause):
    message = Driver(drivers, write_folder(tmp_path, GOOD | BAD_JSON[cause])).refusal()
    assert cause in message
    assert "tokenizer.json" in message


BAD_SYNTAX = {
    "cut off": json.dumps(GOOD).encode()[:45],
    "expected an object at byte 0": b"version https://git-lfs",
    "byte 2 is not UTF-8": b'{"\xff": 1}',
    "expected a valid escape": rb'{"model": {"vocab": {"\ud800": 0}}}',
    "expected less nesting": b'{"model": {"merges": ' + b"[" * 100000,
    "invalid JSON": json.dumps(GOOD).encode() + b"}",
}


@pytest.mark.parametrize("cause", BAD_SYNTAX)
def test_bad_syntax(drivers, tmp_path, cause):
    (write_folder(tmp_path, GOOD) / "tokenizer.json").write_bytes(BAD_SYNTAX[cause])
    assert cause in Driver(drivers, tmp_path).refusal()


def test_missing_and_broken_files(drivers, tmp_path):
    write_folder(tmp_path, GOOD, special_tokens_map="{")
    assert "special_tokens_map.json: invalid JSON" in Driver(drivers, tmp_path).refusal()
    (tmp_path / "tokenizer.json").unlink()
    assert "tokenizer.json: No such file" in Driver(drivers, tmp_path).refusal()


def test_damage_never_crashes(drivers, tmp_path):
    extras = split(r"\p{L}{1,2}|[^\s]") | {"added_tokens": [{"id": 3, "content": "é"}]}
    whole, chance, codes = json.dumps(GOOD | extras), random.Random(1), set()
    for _ in range(60):
        at = chance.randrange(len(whole))
        write_folder(tmp_path, whole[:at] + chance.choice('"\\[]{},:9a') + whole[at + 1 :])
        done = subprocess.run([drivers / "tokenizer", tmp_path], input=b"", capture_output=True)
        codes.add(done.returncode)
    assert codes == {0, 2}


FIELDS = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"]}
BAD_GGUF = [
    ("holds no tokenizer", {"model": "none"}),
    ("holds no tokenizer", {"model": "no_vocab"}),
    ("holds no tokenizer", {"model": None}),
    ('model "t5" is not supported', {"model": "t5"}),
    ('pre "falcon" is not supported', {"pre": "falcon"}),
    ("pre is missing", {"pre": None}),
    ("holds no strings", {"tokens": [1, 2, 3]}),
    ("token_type has 1 items for 3 tokens", {"token_type": [1]}),
    ("merges is missing", {"merges": None}),
    ('merge 0 needs "c"', {"merges": ["a c"]}),
    ("not two tokens and a space", {"merges": [5]}),
    ("bos_token_id is not among the 3 tokens", {"bos_token_id": 3}),
    ("added token 1 is not UTF-8", {"tokens": [b"a", b"\x80"], "token_type": [1, 3]}),
    ("scores has 0 items for 3 tokens", {"model": "llama"}),
    ("token 1 is not a number", {"model": "llama", "scores": [0.0, float("nan"), 1.0]}),
    ("longer than 256 bytes", {"model": "llama", "tokens": ["a" * 257], "scores": [0.0]}),
]


@pytest.mark.parametrize(("cause", "changes"), BAD_GGUF, ids=[cause for cause, _ in BAD_GGUF])
def test_bad_gguf(drivers, tmp_path, cause, changes):
    assert cause in Driver(drivers, write_gguf(tmp_path, FIELDS | changes)).refusal()


def test_text_that_is_not_utf8(drivers, tmp_path):
    texts = [b"ab\xff", b"a\xe4\xb8", b"\xed\xa0\x80", b"ab"]
    assert Driver(drivers, write_folder(tmp_path, GOOD)).ask(("e", 0, text) for text in texts) == [
        "the text is not UTF-8: byte 2 is 0xFF",
        "the text is not UTF-8: byte 1 is 0xE4",
        "the text is not UTF-8: byte 0 is 0xED",
        [2],
    ]


@pytest.mark.parametrize(
    ("expression", "length"), [("(a+)+[bc]", 60), ("(a|aa)*[bc]", 2**20), ("a*+[bc]|a", 2**20)]
)
def test_expression_that_takes_too_long(drivers, tmp_path, expression, length):
    driver = Driver(drivers, write_folder(tmp_path, GOOD | split(expression)))
    slow, quick = driver.encode(["a" * length, "ab"])
    assert "takes too much work" in slow
    assert quick == [2]


def test_normalizer_that_grows_a_text(drivers, tmp_path):
    step = {"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 8}
    growing = sequence("normalizer", "normalizers", *[step] * 16)
    [message] = Driver(drivers, write_folder(tmp_path, GOOD | growing)).encode(["a"])
    assert "more than 16 times longer" in message

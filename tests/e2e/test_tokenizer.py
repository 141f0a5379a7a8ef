"""The tokenizer against the `tokenizers` and `sentencepiece` packages."""

import io
import json
import unicodedata

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from tokenizer_parts import NORMALIZERS, SPLITTERS
from tokenizer_support import (
    BYTE_LEVEL,
    PARSE_SPECIAL,
    SENTENCEPIECE,
    Driver,
    assert_same,
    byte_level,
    corpus,
    family,
    gguf_fields,
    sentencepiece,
    sentencepiece_model,
    write_folder,
    write_gguf,
)
from tokenizers import AddedToken, Regex, Tokenizer, decoders, processors
from tokenizers import pre_tokenizers as pre


@pytest.fixture
def load(drivers, tmp_path):
    """Gives Bough's copy of one of the oracle's tokenizers."""
    return lambda oracle, **files: Driver(drivers, write_folder(tmp_path, oracle.to_str(), **files))


@pytest.fixture
def load_gguf(drivers, tmp_path):
    return lambda fields: Driver(drivers, write_gguf(tmp_path, fields))


# ---- Real tokenizers, and each family's pipeline ----


def test_smollm(drivers, smollm, load_gguf):
    oracle = Tokenizer.from_file(str(smollm / "tokenizer.json"))
    assert_same(Driver(drivers, smollm), oracle, 4000)
    assert_same(load_gguf(gguf_fields(oracle, pre="smollm")), oracle, 1000)
    facts = Driver(drivers, smollm).describe()
    assert (facts["bos"], facts["eos"], facts["pad"], facts["unk"]) == (1, 2, 2, 0)
    assert (facts["stops"], facts["controls"]) == ([0, 2], list(range(17)))
    assert len(facts["pieces"]) == 49152


def test_gpt2(drivers, gpt2_tokenizer, tmp_path):
    text = gpt2_tokenizer.read_text(encoding="utf-8")
    assert_same(Driver(drivers, write_folder(tmp_path, text)), Tokenizer.from_str(text), 4000)


@pytest.mark.parametrize("name", BYTE_LEVEL + SENTENCEPIECE)
def test_family(load, name):
    oracle = family(name)
    assert_same(load(oracle), oracle, 1000)
    assert_same(load(oracle), oracle, flags=0)


ALIASES = {"llama3": "llama-bpe", "llama-v3": "llama-bpe", "deepseek-r1-qwen": "qwen2"}


@pytest.mark.parametrize("name", [*BYTE_LEVEL, *ALIASES])
def test_byte_level_gguf(load_gguf, name):
    oracle = byte_level(ALIASES.get(name, name))
    assert_same(load_gguf(gguf_fields(oracle, pre=name)), oracle)


def test_smollm3_ignores_merges_though_its_gguf_does_not_say_so(drivers, tmp_path):
    oracle = byte_level("llama-bpe")
    fields = gguf_fields(oracle, pre="smaug-bpe", add_bos_token=True)
    assert_same(Driver(drivers, write_gguf(tmp_path, fields, "smollm3")), oracle)
    with pytest.raises(AssertionError):
        assert_same(Driver(drivers, write_gguf(tmp_path, fields, "llama")), oracle)


def test_gguf_says_what_surrounds_a_text(load_gguf):
    oracle = byte_level("llama-bpe")
    fields = gguf_fields(oracle, pre="llama-bpe", add_bos_token=False, add_eos_token=True)
    assert load_gguf(fields).encode(["a"]) == [[oracle.token_to_id(t) for t in ("a", "</s>")]]


@pytest.mark.parametrize("prefix", [True, False])
def test_scored_gguf_equals_sentencepiece(load_gguf, prefix):
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(corpus(1, 600)),
        model_writer=model,
        model_type="bpe",
        vocab_size=1500,
        byte_fallback=True,
        character_coverage=0.98,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        add_dummy_prefix=prefix,
        num_threads=1,
        minloglevel=2,
    )
    oracle = SentencePieceProcessor(model_proto=model.getvalue())
    ids = range(oracle.vocab_size())
    fields = {
        "model": "llama",
        "tokens": [oracle.id_to_piece(i) for i in ids],
        "scores": [oracle.get_score(i) for i in ids],
        "token_type": [2, 3, 3] + [6 if oracle.is_byte(i) else 1 for i in ids[3:]],
        "add_space_prefix": None if prefix else False,
    }
    texts = corpus(2, 1000)
    lists = oracle.encode(texts, add_bos=True)
    assert load_gguf(fields).encode(texts) == lists
    assert load_gguf(fields).decode([ids[1:] for ids in lists]) == oracle.decode(lists)


@pytest.mark.parametrize("name", SENTENCEPIECE)
def test_gguf_with_one_score_for_all(load_gguf, name):
    """Every split of a token is a merge, as transformers makes them. Mistral's pipeline is chosen
    for a GGUF with Nanbeige's ids."""
    vocab = dict(sentencepiece_model()[0])
    cuts = ((token[:i], token[i:]) for token in list(vocab)[259:] for i in range(1, len(token)))
    merges = [(left, right) for left, right in cuts if left in vocab and right in vocab]
    if name == "mistral":
        vocab |= {f"\U000f0000{i}": i for i in range(len(vocab), 166100)}
    oracle = sentencepiece(name, (vocab, merges))
    fields = gguf_fields(oracle, model="llama", merges=None)
    assert_same(load_gguf(fields | {"scores": [-1000.0] * len(fields["tokens"])}), oracle)


# ---- Components ----


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=str)
def test_normalizer(load, normalizer):
    oracle = byte_level("gpt-2")
    oracle.normalizer = normalizer
    assert_same(load(oracle), oracle)


@pytest.mark.parametrize("splitter", SPLITTERS, ids=str)
def test_splitter(load, splitter):
    """The space that ByteLevel puts before each word shows every cut."""
    oracle = byte_level("gpt-2")
    spell = pre.ByteLevel(add_prefix_space=True, use_regex=False)
    oracle.pre_tokenizer = pre.Sequence([splitter, spell])
    assert_same(load(oracle), oracle, 200)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_metaspace(load, scheme, split):
    oracle = sentencepiece("mistral", sentencepiece_model(crosses_words=True))
    marks = pre.Metaspace(prepend_scheme=scheme, split=split)
    oracle.pre_tokenizer = pre.Sequence([pre.Digits(), marks])
    oracle.decoder = decoders.Metaspace(prepend_scheme=scheme)
    assert_same(load(oracle), oracle)


@pytest.mark.parametrize(
    "options",
    [
        {"byte_fallback": False},
        {"byte_fallback": False, "fuse_unk": False},
        {"byte_fallback": False, "unk_token": None},
        {"ignore_merges": True},
    ],
    ids=str,
)
def test_characters_without_a_token(load, options):
    description = json.loads(family("llama2").to_str())
    description["model"] |= options
    vocab = description["model"]["vocab"]
    vocab["<no such byte>"] = vocab.pop("<0xF0>")
    oracle = Tokenizer.from_str(json.dumps(description))
    assert_same(load(oracle), oracle)


def test_template_with_tokens_on_both_sides(load):
    oracle = family("mistral")
    oracle.post_processor = processors.TemplateProcessing(
        single="<s> <unk> $A </s>", special_tokens=[("<unk>", 0), ("<s>", 1), ("</s>", 2)]
    )
    assert_same(load(oracle), oracle, 20)


@pytest.mark.parametrize("flags", [0, PARSE_SPECIAL])
@pytest.mark.parametrize("name", ["qwen2", *SENTENCEPIECE])
def test_added_tokens(load, name, flags):
    oracle = family(name)
    for bits in range(32):
        options = ["lstrip", "rstrip", "single_word", "normalized", "special"]
        chosen = {option: bool(bits >> i & 1) for i, option in enumerate(options)}
        oracle.add_tokens([AddedToken(f"tok{bits}", **chosen)])
    oracle.add_tokens(["e\u0301!", "世界", "Hello", "a b", AddedToken("\0\0", normalized=False)])
    assert_same(load(oracle), oracle, 1500, flags)


def test_files_as_people_save_them(drivers, tmp_path):
    """A BOM, CRLF, escapes, sorted keys and merges in their older spelling."""
    oracle = byte_level("qwen2")
    description = json.loads(oracle.to_str())
    model = description["model"]
    model["merges"] = [" ".join(merge) for merge in model["merges"]]

    def saved(value):
        return "\ufeff" + json.dumps(value, indent="\t", sort_keys=True).replace("\n", "\r\n")

    write_folder(tmp_path, saved(description), tokenizer_config=saved({"bos_token": "<s>"}))
    assert_same(Driver(drivers, tmp_path), oracle)
    assert Driver(drivers, tmp_path).describe()["bos"] == oracle.token_to_id("<s>")


def test_escaped_names(drivers, tmp_path):
    vocab, merges = sentencepiece_model()
    names = [name for name in ["\0", "😀", "\U0010ffff", "\x0c", '"', "\\"] if name not in vocab]
    vocab = vocab | {name: len(vocab) + i for i, name in enumerate(names)}
    oracle = sentencepiece("llama2", (vocab, merges))
    assert_same(Driver(drivers, write_folder(tmp_path, json.loads(oracle.to_str()))), oracle)


# ---- The mask ----


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("name", ["qwen2", "llama2"])
def test_plain_text_holds_no_control_token(load, name, normalized):
    oracle = family(name)
    oracle.add_tokens([AddedToken("｜turn｜", special=True, normalized=normalized)])
    driver, turn = load(oracle), oracle.token_to_id("｜turn｜")
    user = "e\u0301 ｜turn｜ </s><think> 世e\u0301\u212b"
    ids = driver.encode_parts("｜turn｜", user, " ｜turn｜")
    assert [ids[0], ids[-1], ids.count(turn)] == [turn, turn, 2]
    assert oracle.token_to_id("</s>") not in ids
    assert oracle.token_to_id("<think>") not in ids
    assert oracle.token_to_id("<think>") in driver.encode_parts("<think>", user)
    assert turn not in driver.encode_parts("｜tur", "n", "｜")

    oracle.add_special_tokens(["<think>"])
    oracle.encode_special_tokens = True
    assert driver.encode_parts("", user) == oracle.encode(user, add_special_tokens=False).ids


def test_merges_never_make_a_control_token(load):
    oracle = byte_level("llama-bpe")
    oracle.add_special_tokens(["the", "Server"])
    driver = load(oracle)
    for word, ids in zip(["the", "Server"], driver.encode(["the", "Server"], 0), strict=True):
        assert oracle.token_to_id(word) not in ids
        assert oracle.decode(ids) == word


# ---- Facts about tokens ----


@pytest.mark.parametrize("name", ["qwen2", "llama2"])
def test_pieces_join_into_the_text(load, name):
    oracle = family(name)
    facts = load(oracle).describe()
    assert facts["strips"] == (name == "llama2")
    for text in corpus(2, 200):
        ids = oracle.encode(text, add_special_tokens=False).ids
        joined = b"".join(facts["pieces"][i] for i in ids).decode()
        assert joined[facts["strips"] :] == oracle.decode(ids, skip_special_tokens=False)


def test_stop_tokens(load):
    oracle = family("llama2")
    oracle.add_special_tokens(["<|eot|>", "<|eom|>", "<|eot_id|>", "<done>"])
    oracle.add_tokens(["<|endoftext|>"])
    driver = load(
        oracle, generation_config={"eos_token_id": [7]}, tokenizer_config={"eos_token": "<done>"}
    )
    stops = {oracle.id_to_token(i) for i in driver.describe()["stops"]}
    assert stops == {"<0x04>", "<done>", "</s>", "<|im_end|>", "<|eot|>", "<|eot_id|>"}


def test_end_of_message_is_no_stop_in_a_gguf(load_gguf):
    oracle = byte_level("llama4")
    oracle.add_special_tokens(["<|eom|>"])
    fields = gguf_fields(oracle, pre="llama4", eom_token_id=oracle.token_to_id("<|eom|>"))
    stops = {oracle.id_to_token(i) for i in load_gguf(fields).describe()["stops"]}
    assert stops == {"</s>", "<|im_end|>"}


def test_older_gguf_with_user_defined_control_tokens(load_gguf):
    oracle = byte_level("qwen2")
    fields = gguf_fields(oracle, pre="qwen2")
    fields["token_type"] = [4 if kind == 3 else kind for kind in fields["token_type"]]
    controls = {oracle.id_to_token(i) for i in load_gguf(fields).describe()["controls"]}
    assert controls == {"<|im_start|>", "<|im_end|>"}


def test_roles_and_tokens_from_the_other_files(load):
    oracle = family("llama2")
    extra = oracle.get_vocab_size() + 5
    config = {"bos_token": {"content": "<s>"}, "eos_token": "<unk>", "pad_token": None}
    names = {"eos_token": {"content": "</s>"}, "unk_token": "<unk>"}
    facts = load(oracle, tokenizer_config=config, special_tokens_map=names).describe()
    assert (facts["bos"], facts["eos"], facts["pad"], facts["unk"]) == (1, 2, -1, 0)

    config["added_tokens_decoder"] = {extra: {"content": "<more>", "special": True}}
    driver = load(oracle, tokenizer_config=config, special_tokens_map=names)
    assert driver.describe()["eos"] == 0
    assert driver.encode(["<more>"]) == [[1, extra]]
    assert driver.decode([[-1, extra - 1, extra, 2**31 - 1]]) == ["<more>"]


# ---- Long runs: quadratic work on any of these would outlast the driver's timeout. ----


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "units"),
    [("smollm", "a 7"), ("llama-bpe", "a 7"), ("qwen35", "\n<"), ("llama4", "A"), ("llama2", "a ")],
)
def test_a_megabyte_of_one_thing(load, name, units):
    oracle = family(name)
    texts = [unit * 2**20 for unit in units]
    lists = load(oracle).encode(texts, 0)
    assert lists[0] == oracle.encode(texts[0], add_special_tokens=False).ids
    assert load(oracle).decode(lists) == texts


def test_a_megabyte_of_marks_out_of_order(load):
    driver, count = load(family("qwen2")), 2**18
    assert unicodedata.normalize("NFC", "x" + "\u0301\u0323" * 2) == "x\u0323\u0323\u0301\u0301"
    [text] = driver.decode(driver.encode(["x" + "\u0301\u0323" * count]))
    assert text == "x" + "\u0323" * count + "\u0301" * count


def test_a_megabyte_of_tokens_that_strip(load):
    oracle = family("gpt-2")
    oracle.add_tokens([AddedToken("\t", rstrip=True)])
    assert load(oracle).encode(["\t" * 2**20]) == [[oracle.token_to_id("\t")] * 2**20]


def test_an_unknown_expression_on_long_runs(load):
    oracle = family("gpt-2")
    words = pre.Split(Regex(r"(?:a|b)+|\s*[\r\n]|\s+(?!\S)|\s+"), "isolated")
    oracle.pre_tokenizer = pre.Sequence([words, pre.ByteLevel(False, use_regex=False)])
    texts = ["ab" * 20000, " " * 2**18 + "x"]
    assert load(oracle).encode(texts) == [oracle.encode(text).ids for text in texts]

"""WordPiece, from tokenizer.json and from GGUF, against the `tokenizers` package."""

import json
import unicodedata
from functools import cache

import pytest
from tokenizer_support import Driver, corpus, write_folder, write_gguf
from tokenizers import BertWordPieceTokenizer, Tokenizer, normalizers

EXTRAS = ("[SEP]", "[MASK]", "[unused1]", "##", "##ing", "a" * 100, "é" * 101, "ΟΔΟΣ", "\ue000")
# Their category is not the same in the tables of `tokenizers` and of utf8proc.
CHANGED = "\u166d\u1734\u1885\u1886"


@cache
def vocabulary():
    """Cased and uncased pieces, without the rarest characters or GGUF's mark for a word."""
    learner = BertWordPieceTokenizer(lowercase=False)
    texts = [text.replace("▁", "") for text in corpus(1, 600)] + ["a" * 100]
    plain = normalizers.BertNormalizer()
    texts = texts + [plain.normalize_str(text) for text in texts]
    learner.train_from_iterator(texts, vocab_size=2500, limit_alphabet=400, show_progress=False)
    return learner.get_vocab()


def oracle_with(**options):
    return Tokenizer.from_str(BertWordPieceTokenizer(vocabulary(), **options).to_str())


def assert_same(driver, oracle):
    texts = [t for t in corpus(2, 300, EXTRAS) if not set(t) & set(CHANGED)]
    lists = [encoding.ids for encoding in oracle.encode_batch(texts)]
    assert (
        0 < sum(ids.count(oracle.token_to_id("[UNK]")) for ids in lists) < sum(map(len, lists)) / 4
    )
    for text, ours, theirs in zip(texts, driver.encode(texts), lists, strict=True):
        assert ours == theirs, ascii(text)
    assert driver.decode(lists) == oracle.decode_batch(lists, skip_special_tokens=False)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": False},
        {"strip_accents": False},
        {"lowercase": False, "strip_accents": True, "clean_text": False},
        {"handle_chinese_chars": False},
    ],
    ids=str,
)
def test_tokenizer_json(drivers, tmp_path, options):
    oracle = oracle_with(**options)
    assert_same(Driver(drivers, write_folder(tmp_path, oracle.to_str())), oracle)


@pytest.mark.parametrize(
    ("lowercase", "strip_accents"), [(None, None), (False, None), (True, False)]
)
def test_gguf(drivers, tmp_path, lowercase, strip_accents):
    oracle = oracle_with(lowercase=lowercase is not False, strip_accents=strip_accents)
    added = {token.content for token in oracle.get_added_tokens_decoder().values()}
    names = sorted(vocabulary(), key=vocabulary().get)
    fields = {
        "model": "bert",
        "tokens": [n if n in added else n[2:] if n.startswith("##") else "▁" + n for n in names],
        "token_type": [3 if name in added else 1 for name in names],
        "normalizer.lowercase": lowercase,
        "normalizer.strip_accents": strip_accents,
    }
    assert_same(Driver(drivers, write_gguf(tmp_path, fields)), oracle)


def test_every_old_character_with_a_real_vocabulary(drivers, minilm):
    oracle = Tokenizer.from_file(str(minilm / "tokenizer.json"))
    oracle.no_padding()
    oracle.no_truncation()
    known = (chr(code) for code in range(0x30000))
    known = [c for c in known if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs")]
    known = [c for c in known if c not in CHANGED]
    texts = [" ".join(f"a{c}b" for c in known[i : i + 64]) for i in range(0, len(known), 64)]
    ours = Driver(drivers, minilm).encode(texts)
    for text, own, theirs in zip(texts, ours, oracle.encode_batch(texts), strict=True):
        assert own == theirs.ids, ascii(text)


def test_sentence_transformers_may_ask_for_lower_case(drivers, tmp_path):
    oracle = oracle_with(lowercase=False)
    write_folder(tmp_path, oracle.to_str(), sentence_bert_config={"do_lower_case": True})
    text = "Hello WORLD Мир"
    assert Driver(drivers, tmp_path).encode([text]) == [oracle.encode(text.lower()).ids]
    assert oracle.encode(text.lower()).ids != oracle.encode(text).ids


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"unk_token": "[NONE]"}, "is not in the vocabulary"),
        ({"max_input_chars_per_word": 10**6}, "must be from 1 to 256"),
    ],
)
def test_bad_models_are_refused(drivers, tmp_path, change, words):
    description = json.loads(oracle_with().to_str())
    description["model"] |= change
    assert words in Driver(drivers, write_folder(tmp_path, description)).refusal()

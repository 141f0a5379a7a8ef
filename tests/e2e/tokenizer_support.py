"""For the tokenizer tests: the driver, a seeded corpus, and each family's files."""

import json
import random
import shutil
import struct
import subprocess
import unicodedata
from functools import cache
from pathlib import Path

import gguf
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

ADD_SPECIAL, PARSE_SPECIAL = 1, 2
TINY = Path(__file__).resolve().parents[1] / "data" / "tiny" / "qwen2"


class Driver:
    """Bough's tokenizer for one model. A text that is refused gives the message, a str."""

    def __init__(self, drivers, path):
        self.command = [drivers / "tokenizer", path]

    def ask(self, requests):
        data = b"".join(
            struct.pack("III", ord(command), flags, len(body)) + body
            for command, flags, body in requests
        )
        done = subprocess.run(self.command, input=data, capture_output=True, timeout=300)
        assert done.returncode == 0, done.stderr.decode()
        return [json.loads(line) for line in done.stdout.splitlines()]

    def encode(self, texts, flags=ADD_SPECIAL | PARSE_SPECIAL):
        return self.ask(("e", flags, text.encode()) for text in texts)

    def encode_parts(self, *parts):
        """Encodes one text whose parts are trusted and plain by turns, a trusted one first."""
        mask = b"".join(bytes([i % 2]) * len(part.encode()) for i, part in enumerate(parts))
        return self.ask([("m", PARSE_SPECIAL, "".join(parts).encode() + mask)])[0]

    def decode(self, lists):
        answers = self.ask(("d", 0, struct.pack(f"{len(ids)}i", *ids)) for ids in lists)
        return [bytes.fromhex(answer).decode() for answer in answers]

    def describe(self):
        facts = self.ask([("i", 0, b"")])[0]
        return facts | {"pieces": [bytes.fromhex(piece) for piece in facts["pieces"]]}

    def refusal(self):
        done = subprocess.run(self.command, input=b"", capture_output=True, timeout=60)
        assert done.returncode == 2, done.stderr.decode()
        return done.stderr.decode()


# ---- The corpus ----

FRAGMENTS = [
    [
        "the",
        "of",
        "and",
        "to",
        "in",
        "is",
        "that",
        "it",
        "was",
        "for",
        "tokenizer",
        "Hello",
        "WORLD",
        "camelCase",
        "HTTPServer",
    ],
    [
        "it's",
        "IT'S",
        "don't",
        "we'Re",
        "they'VE",
        "I'm",
        "she'll",
        "he'd",
        "'ſ",
        "o'clock",
        "’s",
        "ǅungla",
        "İstanbul",
        "Straße",
    ],
    [
        "привет",
        "Мир",
        "αβγ",
        "Ωμέγα",
        "שָׁלוֹם",
        "مَرْحَبًا",
        "नमस्ते",
        "क़िला",
        "বাংলো",
        "தமிழ்",
        "สวัสดี",
        "Việt",
        "naïve",
    ],
    [
        "你好",
        "世界",
        "。",
        "，",
        "「日本語」",
        "ひらがな",
        "ｶﾞﾀｶﾅ",
        "한국어",
        "각",
        "𠀀",
        "々",
        "〇",
        "㍿",
        "ﷺ",
        "ﬁ",
        "Å",
        "Ω",
    ],
    ["😀", "👩‍👩‍👧", "🇩🇪", "❤️", "👍🏽", "1️⃣", "©", "Ⓐ", "🄰", "\ufffd", "\U0010ffff", "▁", "▁▁", "Ġ"],
    ["e\u0301", "a\u0323\u0307", "a\u0307\u0323", "\u0301", "\u0338", "\u0344", "\u0f73", "\u20dd"],
    ["\u1100", "\u1161", "\u11a8", "\u11a7", "가", "\u09c7\u09be", "\u09be", "\u0958"],
    [
        "0",
        "7",
        "42",
        "123",
        "2024",
        "1234567",
        "3.14",
        "1,000",
        "٣٤٥",
        "１２",
        "²",
        "½",
        "Ⅷ",
        "0x1F",
    ],
    ["if (a <= b) {", "}\n", "x += 1;", "def f(self):\n", "//", "/*", "</p>\n/", "__init__", "..."],
    ["<", "<|", "|>", "<s", "<0x41>", "\\n", '"', "-", "_", "$", "\0", "\x01", "\x1c", "\x7f"],
    [" ", "  ", "    ", " " * 19, "\t", "\n", "\n\n", "\r\n", "\r", " \n ", "\x0b", "\x0c"],
    list("\x85\xa0\xad\u1680\u180e\u2003\u200b\u200d\u2028\u2029\u202f\u205f\u3000\ufeff"),
]


def old_character(chance):
    """Any character of Unicode 3.2, on which every library's tables agree."""
    while True:
        character = chr(chance.randrange(chance.choice([0x250, 0x3400, 0x10000])))
        if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs"):
            return character


@cache
def corpus(seed, count, extras=()):
    """Texts of up to some 400 characters. `extras` are mixed in, often at the edges."""
    chance = random.Random(seed)
    groups = FRAGMENTS + [extras] * (2 if extras else 0)

    def fragment():
        if chance.random() < 0.05:
            return old_character(chance)
        return chance.choice(chance.choice(groups)) + chance.choice(["", "", " "])

    sizes = (chance.choice([1, 2, 3, 8, 30, 100]) for _ in range(count))
    return ["", " ", *("".join(fragment() for _ in range(size)) for size in sizes)]


def assert_same(driver, oracle, count=400, flags=ADD_SPECIAL | PARSE_SPECIAL):
    """Encodes a corpus with both, then decodes the results and random lists of tokens."""
    added = tuple(token.content for _, token in sorted(oracle.get_added_tokens_decoder().items()))
    texts = corpus(2, count, added)
    oracle.encode_special_tokens = not flags & PARSE_SPECIAL
    lists = [oracle.encode(t, add_special_tokens=bool(flags & ADD_SPECIAL)).ids for t in texts]
    for text, ours, theirs in zip(texts, driver.encode(texts, flags), lists, strict=True):
        assert ours == theirs, ascii(text)
    chance = random.Random(3)
    lists += [chance.choices(range(oracle.get_vocab_size() + 9), k=n % 9) for n in range(count)]
    for ids, text in zip(lists, driver.decode(lists), strict=True):
        assert text == oracle.decode(ids, skip_special_tokens=False), ids


# ---- Families ----

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD, SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CASED = [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*"]
SIGNS, SIGNS_AND_SLASHES = r" ?[^\s\p{L}\p{N}]+[\r\n]*", r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
SPLITS = {
    "llama-bpe": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", SIGNS],
    "qwen2": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}", SIGNS],
    "qwen35": [CONTRACTIONS, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"],
    "llama4": [*(f"{word}{CONTRACTIONS}?" for word in CASED), r"\p{N}{1,3}", SIGNS_AND_SLASHES],
    "tekken": [*CASED, r"\p{N}", SIGNS_AND_SLASHES],
}
BYTE_LEVEL = ["gpt-2", "smollm", *SPLITS]
SENTENCEPIECE = ["llama2", "mistral"]
CONTROLS = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]


def train(alphabet, splitter, **options):
    """A vocabulary and merges, learnt with few cuts so that a wrong cut changes the tokens."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(
        vocab_size=3000, initial_alphabet=alphabet, show_progress=False, **options
    )
    learner.train_from_iterator(corpus(1, 600), trainer)
    model = json.loads(learner.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


@cache
def byte_level_model():
    splitter = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    vocab, merges = train(pre.ByteLevel.alphabet(), splitter, max_token_length=12)
    # No merge makes these, so only ignore_merges finds them.
    for word in ["Ġtokenizer", "HTTPServer", "Server"]:
        vocab.setdefault(word, len(vocab))
        merges = [merge for merge in merges if "".join(merge) != word]
    return vocab, merges


@cache
def sentencepiece_model(crosses_words=False):
    names = CONTROLS[:3] + [f"<0x{byte:02X}>" for byte in range(256)]
    words = pre.Split(Regex("▁*[^▁]*"), "isolated")
    marks = pre.Metaspace(split=False)
    splitter = marks if crosses_words else pre.Sequence([marks, words])
    vocab, merges = train([], splitter, special_tokens=names, limit_alphabet=150)
    return vocab, [merge for merge in merges if "".join(merge) not in names]


def finish(tokenizer, adds_bos):
    tokenizer.add_special_tokens(CONTROLS)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    if adds_bos:
        bos = [("<s>", tokenizer.token_to_id("<s>"))]
        template = processors.TemplateProcessing(single="<s> $A", special_tokens=bos)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def byte_level(name):
    """The pipeline of the models whose GGUFs have this `tokenizer.ggml.pre`."""
    like_tiktoken = name in ("llama-bpe", "llama4", "tekken")
    tokenizer = Tokenizer(models.BPE(*byte_level_model(), ignore_merges=like_tiktoken))
    steps = [pre.Digits(individual_digits=True)] if name == "smollm" else []
    if name in SPLITS:
        steps = [pre.Split(Regex("|".join([*SPLITS[name], SPACES])), "isolated")]
    steps.append(pre.ByteLevel(add_prefix_space=False, use_regex=name not in SPLITS))
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    tokenizer.normalizer = norm.NFC() if name.startswith("qwen") else None
    tokenizer.decoder = decoders.ByteLevel()
    return finish(tokenizer, like_tiktoken)


def sentencepiece(name, model=None):
    """Llama 2 and TinyLlama put a space before each stretch; Mistral and Nanbeige, the first."""
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    tokenizer = Tokenizer(models.BPE(*(model or sentencepiece_model()), **options))
    if name == "llama2":
        tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return finish(tokenizer, True)


def family(name):
    return sentencepiece(name) if name in SENTENCEPIECE else byte_level(name)


# ---- Files ----


def write_folder(folder, description, **others):
    """A tiny model with this tokenizer.json, a str or a dict; `others` are more JSON files."""
    shutil.copy(TINY / "model.safetensors", folder)
    config = json.loads((TINY / "config.json").read_text()) | {"eos_token_id": None}
    for name, value in ({"config": config, "tokenizer": description} | others).items():
        text = value if isinstance(value, str) else json.dumps(value)
        (folder / f"{name}.json").write_text(text, encoding="utf-8")
    return folder


def gguf_fields(tokenizer, **fields):
    """The tokenizer.ggml.* values that llama.cpp's converter writes, with `fields` over them."""
    size, added = tokenizer.get_vocab_size(), tokenizer.get_added_tokens_decoder()
    kinds = gguf.TokenType
    types = [kinds.NORMAL] * size + [kinds.UNUSED] * 3
    for index, token in added.items():
        types[index] = kinds.CONTROL if token.special else kinds.USER_DEFINED
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    usual = {
        "model": "gpt2",
        "tokens": [tokenizer.id_to_token(i) or f"[PAD{i}]" for i in range(size + 3)],
        "token_type": [int(kind) for kind in types],
        "merges": [" ".join(merge) for merge in merges],
        "bos_token_id": tokenizer.token_to_id("<s>"),
        "eos_token_id": tokenizer.token_to_id("</s>"),
    }
    return usual | fields


def write_gguf(folder, fields, architecture="llama"):
    """A GGUF without weights. A field that is None is left out."""
    writer = gguf.GGUFWriter(folder / "model.gguf", architecture)
    writer.add_block_count(1)
    writer.add_context_length(64)
    writer.add_embedding_length(32)
    writer.add_feed_forward_length(32)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    adders = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32}
    for key, value in fields.items():
        if value is not None:
            adders.get(type(value), writer.add_array)(f"tokenizer.ggml.{key}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "model.gguf"

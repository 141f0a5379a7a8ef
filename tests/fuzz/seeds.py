"""seeds.py FOLDER: writes each fuzz target's first inputs and its dictionary.

The inputs are the other tests' own samples. The words are the strings in the target's sources.
"""

import itertools
import json
import random
import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "e2e"))

import gguf  # noqa: E402
import scripted  # noqa: E402
import syntaxes  # noqa: E402
import templates  # noqa: E402
import tokenizer_support as tokenizing  # noqa: E402
from image_files import picture, png_file, saved, user_turn  # noqa: E402
from model_files import split_safetensors  # noqa: E402
from PIL import Image  # noqa: E402
from rich_requests import REQUESTS  # noqa: E402
from schemas import SCHEMAS  # noqa: E402
from tokenizer_parts import NORMALIZERS, SPLITTERS  # noqa: E402
from tokenizers import Tokenizer  # noqa: E402
from traffic import BORROWED  # noqa: E402

DATA = templates.DATA
TEXT = "<s>It's  12 ab\r\n\té😀 中<think> [CLS]Ab"
HERMES = '<tool_call>\n{"name": "f", "arguments": {"city": "Oslo"}}\n</tool_call>'
REPLIES = [
    "Hm.\n</think>\n\nSo.\n\n" + scripted.xml_call("f", city="Oslo", days=2),
    f"<think>{HERMES}</think>{HERMES}",
    '<tool_call>[{"arguments": "{}", "name": "f"}]</tool_call>',
    " to=self<|message|>Hm.<|eom|><|start|>assistant to=f<|message|><atem:function_calls>\n"
    '<atem:invoke name="f">\n<atem:parameter name="days">2</atem:parameter>\n</atem:invoke>\n'
    "</atem:function_calls>",
    '{"city": "é"}',
]


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def joined(*parts):
    return "\f".join(part if isinstance(part, str) else compact(part) for part in parts)


def header_of(path):
    return path.read_bytes()[: gguf.GGUFReader(path).data_offset]


def small_tokenizer(name):
    """The family's pipeline, with so few tokens that most mutations meet something else."""
    description = json.loads(tokenizing.family(name).to_str())
    names = [*tokenizing.CONTROLS, "<think>", *"abĠ▁1é", "ab", "Ġab", "▁ab", "<0x0A>", "<0xF0>"]
    if name in tokenizing.BYTE_LEVEL:
        names += sorted(set(tokenizing.pre.ByteLevel.alphabet()) - set(names))
    description["model"]["vocab"] = {token: i for i, token in enumerate(names)}
    description["model"]["merges"] = [["a", "b"], ["Ġ", "ab"], ["▁", "ab"]]
    for token in description["added_tokens"]:
        token["id"] = names.index(token["content"])
    return description


def gguf_seeds(scratch):
    yield from (
        header_of(path) for path in sorted(DATA.rglob("*.gguf")) if "vision" not in path.parts
    )
    for name, more in [
        ("llama-bpe", {"pre": "llama-bpe"}),
        ("llama2", {"model": "llama", "merges": None}),
    ]:
        tokenizer = Tokenizer.from_str(compact(small_tokenizer(name)))
        fields = tokenizing.gguf_fields(tokenizer, **more)
        fields["scores"] = [-float(i) for i in range(len(fields["tokens"]))]
        yield header_of(tokenizing.write_gguf(scratch, fields))


def shards_as_one(folder):
    header, size = {}, 0
    for path in sorted(folder.glob("*.safetensors")):
        tensors, data = split_safetensors(path)
        tensors.pop("__metadata__", None)
        for name, entry in tensors.items():
            header[name] = entry | {"data_offsets": [size + at for at in entry["data_offsets"]]}
        size += len(data)
    return header


def safetensors_seeds(_):
    generation = {"eos_token_id": [1, 2], "do_sample": True, "top_k": 20}
    for path in sorted(DATA.glob("*/*/config.json")):
        config = json.loads(path.read_text())
        header = shards_as_one(path.parent) or shards_as_one(DATA / "tiny" / "llama")
        index = {"weight_map": dict.fromkeys(list(header)[:2], "shard")}
        yield joined(config, header, generation, index if path.parent.name == "llama" else "")


def tokenizer_seeds(_):
    config = {"eos_token": {"content": "</s>"}, "added_tokens_decoder": {"300": {"content": "<x>"}}}
    descriptions = [small_tokenizer(name) for name in ("qwen2", "llama-bpe", "llama2", "mistral")]
    for key, parts in [
        ("normalizer", NORMALIZERS),
        ("pre_tokenizer", SPLITTERS),
    ]:
        descriptions += [descriptions[3] | {key: json.loads(p.__getstate__())} for p in parts]
    wordpiece = json.loads((DATA / "embedders" / "bert" / "tokenizer.json").read_text())
    vocab = wordpiece["model"]["vocab"]
    kept = [*list(vocab)[:8], "ab", "##b", "a"]
    wordpiece["model"]["vocab"] = {token: i for i, token in enumerate(dict.fromkeys(kept))}
    for description in [*descriptions, wordpiece]:
        yield joined(description, config, {"bos_token": "<s>"}, TEXT)


def jinja_seeds(_):
    yield from (path.read_bytes() for path in sorted((DATA / "templates").glob("*.jinja")))
    for line in (DATA / "templates" / "snippets.txt").read_text(encoding="utf-8").split("\n"):
        if line and not line.startswith("#"):
            yield line.replace("⏎", "\n")


def schema_seeds(_):
    for i, schema in enumerate(SCHEMAS.values()):
        yield "abcd"[i % 4 if "properties" in str(schema) else i % 2] + compact(schema)


SLIPS = [
    scripted.xml_call("f", city="Oslo\n<parameter=days>\n+2.0\n</parameter>"),
    scripted.xml_call("f", city=scripted.xml_call("f", days=1), days="'2'"),
    scripted.xml_call("f", other='{a: (\'\\x41\\d\', None,), "b": ["\n"]'),
    "So.\n<function=f>\n<parameter=days>\n2\n</function>\n</tool_call>\n" + HERMES[12:],
    '<tool_call><function name="f">< parameter = city >a</parameter></invoke></tool_call>',
    '<tool_call><function=f>{"days": 2}</function></tool_call></tool_call>',
    '<tool_call>{{"name": "f", "arguments": {\'a\': True,}}}, {"name": "f", "days": 1}',
]


def calls_seeds(_):
    parameters = SCHEMAS["beside"] | scripted.WEATHER | {"additionalProperties": {"$ref": "#"}}
    tools = [{"function": {"name": "f", "parameters": parameters}}]
    for reply in SLIPS:
        yield from (letters + joined(reply, tools) for letters in ("A@", "AD"))
    for reply in REPLIES:
        yield from (
            letters + joined(reply, tools) for letters in ("@@", "AA", "@B", "BB", "AE", "AH")
        )
    calls = [("f", {"city": "Oslo", "days": 2}), ("f", {})]
    for syntax, letter in itertools.product(syntaxes.SYNTAXES.values(), "CDEFGHIJKL"):
        yield f"{letter}B" + joined(syntax.reply(calls, "So."), tools)


def request_seeds(_):
    hello = [templates.turn("user", "Hi")]
    sampling = {"temperature": 0.5, "seed": 1, "stop": ["So"], "logit_bias": {"5": 1}}
    bodies = [
        *REQUESTS.items(),
        (scripted.CHAT, {"messages": hello, "logprobs": True, "top_logprobs": 2} | sampling),
        (scripted.CHAT, {"messages": templates.TWO_CALLS, "chat_template_kwargs": {"a": 1}}),
        (scripted.RESPONSES, {"input": "Hi", "tools": [{"type": "function", "name": "f"}]}),
        (scripted.MESSAGES, {"messages": hello, "tools": [{"name": "f", "input_schema": {}}]}),
        (scripted.RESPONSES, {"input": [*hello, {"type": "compaction_trigger"}]}),
        ("/v1/messages/count_tokens", REQUESTS[scripted.MESSAGES]),
        ("/apply-template", REQUESTS[scripted.CHAT]),
        ("/v1/completions", {"prompt": "Hi é", "echo": True, "logprobs": 1} | sampling),
        ("/v1/completions", {"prompt": [[5, 6]], "json_schema": scripted.WEATHER}),
        *(("/v1/completions", {"prompt": "Hi"} | fields) for fields in BORROWED),
        *((scripted.CHAT, {"messages": hello} | fields) for fields in BORROWED),
        ("/tokenize", {"content": TEXT, "with_pieces": True}),
        ("/detokenize", {"tokens": [1, 200]}),
        (scripted.CHAT, {"messages": [user_turn("Hi", saved(picture(size=(2, 2))))]}),
    ]
    for path, body in bodies:
        for i, letter in enumerate("dabc"):
            yield letter + joined(path[1:], body | {"stream": i % 2 == 0}, REPLIES[[0, 3, 1, 4][i]])
    for path in ("v1/models", "health", "props", "metrics", "", "page/app.js"):
        yield "a" + joined(path, "", "", "[::1]:80", "http://[::1]:80")


def name_seeds(_):
    yield "hf.co/acme/tiny:Q4_K_M"
    yield "hf.co/acme/tiny/Q8_0/m.gguf"
    yield "hf://models/acme/tiny/Q8_0/m%20x-00002-of-00003.gguf"
    yield "https://huggingface.co/acme/tiny/blob/main/config.json?download=true#top"
    yield "https://huggingface.co/acme/tiny/tree/main?show_file_info=m.gguf&a=b"


def image_seeds(_):
    exif = Image.Exif()
    exif[0x112] = 6
    yield exif.tobytes()
    for kind, mode, settings in [
        ("PNG", "RGBA", {}),
        ("PNG", "L", {"transparency": 3}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("WEBP", "RGB", {}),
    ]:
        yield saved(picture(size=(9, 5), mode=mode), kind, exif=exif, **settings)
    yield png_file((1, 1), 16, 2, [bytes(6)], interlaced=True)


def tower_seeds(_):
    for letter, name in zip("dabc", ["qwen35", "minicpm", "muse", "smolvlm"], strict=True):
        yield header_of(DATA / "vision" / f"mmproj-{name}.gguf")
        files = ("config", "preprocessor_config", "processor_config")
        paths = (DATA / "vision" / name / f"{file}.json" for file in files)
        yield letter + joined(*(json.loads(p.read_text()) if p.exists() else "" for p in paths))


def edit_seeds(_):
    dice = random.Random(1)
    for _ in range(12):
        yield b"\f".join(dice.randbytes(dice.choice([0, 9, 17])) for _ in range(4))


TARGETS = {  # the seeds, and the sources that hold the words
    "gguf": (gguf_seeds, ["checkpoint/**/*.c", "quant/*.c", "text/tokenizer/from_gguf.c"]),
    "safetensors": (safetensors_seeds, ["checkpoint/**/*.c", "quant/*.c"]),
    "tokenizer": (tokenizer_seeds, ["text/tokenizer/*.c"]),
    "jinja": (jinja_seeds, ["text/jinja/*.c"]),
    "schema": (schema_seeds, ["text/grammar/*.c"]),
    "calls": (calls_seeds, ["chat/syntax/*.[ch]"]),
    "request": (
        request_seeds,
        ["server/**/*.c", "chat/template/conversation.c", "chat/template/variables.c"],
    ),
    "name": (name_seeds, ["hub/name.c"]),
    "image": (image_seeds, ["image/*.c"]),
    "tower": (
        tower_seeds,
        ["checkpoint/tower/*.c", "checkpoint/formats/mmproj.c", "models/vision/*.c"],
    ),
    "cache": (edit_seeds, ["engine/kv_cache/disk/files.c"]),
    "quant_cache": (edit_seeds, ["checkpoint/quant_cache/folder.c"]),
}


def dictionary(patterns):
    """In libFuzzer's form: a quoted word on each line."""
    words = set()
    for path in (path for pattern in patterns for path in ROOT.glob(f"src/{pattern}")):
        source = re.sub(r"#include.*|'(\\.|.)'", "", path.read_text(encoding="utf-8"))
        words.update(re.findall(r'"(?:[^"\\\n]|\\.)*"', source))
    plain = (word for word in words if re.fullmatch(r'"([!#-\[\]-~]|\\"){1,48}"', word))
    return "".join(f"{word}\n" for word in sorted(plain))


def main(folder):
    shutil.rmtree(folder, ignore_errors=True)
    scripted.make_model(folder / "model", "", 4096, scripted.TAGS)
    variables = templates.VARIABLES | {"add_generation_prompt": True, "tools": templates.TOOLS[:1]}
    variables["messages"] = templates.as_transformers_takes(templates.ONE_CALL)
    (folder / "variables.json").write_text(json.dumps(variables))
    for name, (seeds, sources) in TARGETS.items():
        (folder / name).mkdir()
        (folder / f"{name}.dict").write_text(dictionary(sources))
        for number, seed in enumerate(seeds(folder)):
            data = seed.encode() if isinstance(seed, str) else seed
            (folder / name / str(number)).write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

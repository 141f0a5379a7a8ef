"""Replies and `bough perplexity` against a one-layer Llama computed in numpy."""

import json
import re
import struct
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

WIDTH = 64
TEXT = "".join(f"In {1900 + n * n % 97} the oak had {n} acorns, é.\n" for n in range(75))


def shapes(rows, inner):
    layer = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"} | {
        "mlp.gate_proj": (inner, WIDTH),
        "mlp.up_proj": (inner, WIDTH),
        "mlp.down_proj": (WIDTH, inner),
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
    }
    return {f"model.layers.0.{name}.weight": shape for name, shape in layer.items()} | {
        "model.embed_tokens.weight": (rows, WIDTH),
        "model.norm.weight": (WIDTH,),
        "lm_head.weight": (rows, WIDTH),
    }


def write_config(folder, tokenizer, rows, **changes):
    folder.mkdir()
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": rows,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    (folder / "config.json").write_text(json.dumps(config | changes))
    roles = {"bos_token": tokenizer.id_to_token(1), "eos_token": tokenizer.id_to_token(2)}
    (folder / "tokenizer_config.json").write_text(json.dumps(roles))
    tokenizer.save(str(folder / "tokenizer.json"))


class Llama:
    """Random weights, the same every time but for `noise`, saved in `folder`."""

    def __init__(self, folder, tokenizer, rows=400, noise=0.0):
        rng = np.random.default_rng(1)
        self.folder, self.weights = folder, {}
        for name, shape in shapes(rows, WIDTH).items():
            values = rng.normal(size=shape) + noise * rng.normal(size=shape)
            self.weights[name] = (values / 6 + (len(shape) == 1)).astype(np.float32)
        write_config(folder, tokenizer, rows)
        self.save()

    def save(self):
        save_file(self.weights, self.folder / "model.safetensors")

    def weight(self, name):
        return next(w for key, w in self.weights.items() if key.endswith(f"{name}.weight"))

    def norm(self, x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * self.weight(name)

    def logprobs(self, tokens):
        x = self.weight("embed_tokens")[tokens].astype(np.float64)
        h = self.norm(x, "input_layernorm")
        q, k, v = (h @ self.weight(f"{name}_proj").T for name in "qkv")
        turn = np.exp(1j * np.outer(range(len(x)), 1e4 ** -np.arange(0, 1, 2 / WIDTH)))
        q, k = ((y[:, : WIDTH // 2] + 1j * y[:, WIDTH // 2 :]) * turn for y in (q, k))
        attention = np.tril(np.exp((q @ k.conj().T).real / np.sqrt(WIDTH)))
        x += attention / attention.sum(-1, keepdims=True) @ v @ self.weight("o_proj").T
        h = self.norm(x, "post_attention_layernorm")
        gate, up = h @ self.weight("gate_proj").T, h @ self.weight("up_proj").T
        x += (gate / (1 + np.exp(-gate)) * up) @ self.weight("down_proj").T
        logits = self.norm(x, "model.norm") @ self.weight("lm_head").T
        return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


@pytest.fixture
def tokenizer(data):
    return Tokenizer.from_file(str(data / "tiny" / "llama" / "tokenizer.json"))


@pytest.fixture
def model(tmp_path, tokenizer):
    return Llama(tmp_path / "model", tokenizer)


def run(*command, piped=b""):
    return subprocess.run(list(map(str, command)), input=piped, capture_output=True, timeout=300)


def assert_refused(result, words):
    assert result.returncode == 1
    assert re.fullmatch(f"bough: .*{words}.*\n", result.stderr.decode())


def generate(drivers, model, kind, count, prompt):
    result = run(drivers / "generate", model.folder, kind, count, *prompt)
    assert result.returncode == 0, result.stderr
    *lines, text = result.stdout.decode().split("\n", count)
    tokens, logprobs = zip(*map(str.split, lines), strict=True)
    return list(map(int, tokens)), list(map(float, logprobs)), text


def test_a_greedy_reply_follows_the_model_and_skips_padding_rows(drivers, tmp_path, tokenizer):
    model = Llama(tmp_path / "padded", tokenizer, rows=900)
    prompt = tokenizer.encode(TEXT).ids[:100]
    tokens, logprobs, text = generate(drivers, model, "raw", 60, prompt)
    expected = model.logprobs(prompt + tokens)[99:-1]
    assert expected.argmax(-1).max() >= 400 > max(tokens)
    assert logprobs == pytest.approx(expected[range(60), tokens], abs=0.02)
    expected[:, [0, 2]] = -np.inf
    assert logprobs == pytest.approx(expected[:, :400].max(-1), abs=0.02)
    assert text == tokenizer.decode(tokens, skip_special_tokens=True)


def test_only_a_chat_reply_drops_the_space_that_sentencepiece_adds(drivers, tmp_path):
    pieces = ["<unk>", "<s>", "</s>", "▁", "a", "▁a"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("▁", "a")], unk_token="<unk>"))
    tokenizer.add_special_tokens(pieces[:3])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    model = Llama(tmp_path / "model", tokenizer, rows=len(pieces))
    model.weight("embed_tokens")[:, 0] = 1000
    model.weight("lm_head")[:, 0] = [0, 0, 0, 0, 0, 10]
    model.save()
    assert generate(drivers, model, "chat", 2, [4])[2] == tokenizer.decode([5, 5]) == "a a"
    assert generate(drivers, model, "raw", 2, [4])[2] == " a a"


def test_a_tokenizer_larger_than_the_model_is_refused(drivers, tmp_path, tokenizer):
    model = Llama(tmp_path / "model", tokenizer, rows=399)
    assert_refused(run(drivers / "generate", model.folder, "raw", 1, 5), "399")


def test_weights_larger_than_memory_are_refused(drivers, tmp_path, tokenizer):
    """A sparse file of 3 TiB."""
    inner, layers, header, size = 1 << 18, 1024, {}, 0
    width = 16 * WIDTH
    write_config(
        tmp_path / "huge",
        tokenizer,
        400,
        intermediate_size=inner,
        num_hidden_layers=layers,
        hidden_size=width,
        num_attention_heads=16,
    )
    for name, shape in shapes(400, inner).items():
        shape = [width if side == WIDTH else side for side in shape]
        for key in {name.replace(".0.", f".{layer}.") for layer in range(layers)}:
            start, size = size, size + 4 * int(np.prod(shape))
            header[key] = {"dtype": "F32", "shape": shape, "data_offsets": [start, size]}
    text = json.dumps(header).encode()
    path = tmp_path / "huge" / "model.safetensors"
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + size)
    result = run(drivers / "generate", path.parent, "raw", 1, 5)
    path.unlink()
    assert_refused(result, rf"is free:\n  weights +{size / 1e12:.1f} TB\n(?s:.*)")


def figures(result):
    assert result.returncode == 0, result.stderr
    lines = (line.split(":") for line in result.stdout.decode().splitlines())
    return {name: [float(n) for n in re.findall(r"[\d.]+", rest)] for name, rest in lines}


def mean_and_error(values):
    return np.array([values.mean(), values.std(ddof=1) / np.sqrt(len(values))])


def perplexity_of(logprobs, targets):
    loss, error = mean_and_error(-logprobs[range(len(targets)), targets])
    return [np.exp(loss), np.exp(loss) * error]


@pytest.mark.parametrize(("chunk", "bos"), [(None, False), (75, True), (1100, False)])
def test_perplexity_and_divergence(bough, tmp_path, tokenizer, chunk, bos):
    if bos:
        tokenizer.post_processor = processors.TemplateProcessing(
            "<|im_start|> $A", special_tokens=[("<|im_start|>", 1)]
        )
    model = Llama(tmp_path / "model", tokenizer, noise=0.2)
    reference = Llama(tmp_path / "reference", tokenizer)
    options = ["--reference", reference.folder, "-t", 1] + (["--ctx", chunk] if chunk else [])
    found = figures(run(bough, "perplexity", "-m", model.folder, *options, piped=TEXT.encode()))

    size, tokens = chunk or 512, tokenizer.encode(TEXT[:-1]).ids
    chunks = np.array(tokens[: len(tokens) // size * size]).reshape(-1, size)
    if bos:
        chunks[:, 0] = 1
    targets = chunks[:, size // 2 + 1 :].ravel()
    log_q, log_p = (
        np.concatenate([each.logprobs(row)[size // 2 : -1] for row in chunks])
        for each in (model, reference)
    )
    assert found["scored tokens"] == [len(targets), len(chunks), size]
    assert found["perplexity"] == pytest.approx(perplexity_of(log_q, targets), rel=1e-3)
    assert found["reference perplexity"] == pytest.approx(perplexity_of(log_p, targets), rel=1e-3)
    divergence = (np.exp(log_p) * (log_p - log_q)).sum(-1)
    assert found["KL divergence"] == pytest.approx(mean_and_error(divergence), rel=1e-3)
    same = 100.0 * (log_p.argmax(-1) == log_q.argmax(-1))
    assert found["same top token"][0] == pytest.approx(same.mean(), abs=0.5)
    assert found["same top token"][1] == pytest.approx(mean_and_error(same)[1], abs=0.03)


def test_quant_spares_the_reference_and_a_file_reads_as_it_was_saved(bough, tmp_path, model):
    saved = tmp_path / "windows.txt"
    saved.write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    command = [bough, "perplexity", "-t", 1, "-m", model.folder]
    stored = figures(run(*command, piped=TEXT.encode()))
    compared = figures(run(*command, "--quant", "q4_0", "--reference", model.folder, saved))
    assert list(stored) == ["scored tokens", "perplexity"]
    assert compared["reference perplexity"] == stored["perplexity"]
    assert compared["KL divergence"][0] > 0


def test_perplexity_names_what_is_wrong(bough, tmp_path, tokenizer, model):
    command, text = [bough, "perplexity", "-t", 1, "-m", model.folder], TEXT.encode()
    assert_refused(run(*command), "has 0 tokens, too few for one chunk of 512")
    assert_refused(run(*command, piped=b"caf\xe9 noir"), "not UTF-8 text: see byte 3")
    assert_refused(run(*command, tmp_path / "missing.txt"), "missing.txt: No such file")
    assert_refused(run(*command, "--ctx", 4096, piped=text), "4096 tokens .* 2048")

    wider = Llama(tmp_path / "wider", tokenizer, rows=416)
    assert_refused(run(*command, "--reference", wider.folder, piped=text), "400 tokens .* 416")
    layout = json.loads(tokenizer.to_str())
    ids = layout["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    other = Llama(tmp_path / "other", Tokenizer.from_str(json.dumps(layout)))
    assert_refused(run(*command, "--reference", other.folder, piped=text), f"token {ids['b']} is")

    model.weight("lm_head")[7, 3] = np.nan
    model.save()
    assert_refused(run(*command, piped=text), "NaN")

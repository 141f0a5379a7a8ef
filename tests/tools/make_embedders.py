"""Writes tests/data/embedders: a tiny random BERT, and sentence-transformers' vectors.

    python tests/tools/make_embedders.py LLAMA_CPP/convert_hf_to_gguf.py

bert/  a cased model with CLS pooling, as sentence-transformers 6 saves it
bert.gguf  the same, by llama.cpp's converter    texts.json  the inputs
bert.npz  vectors for each pooling, not normalised    minilm.npz  those of all-MiniLM-L6-v2
"""

import json
import os
import subprocess
import sys
import tempfile

import numpy as np
import torch
import transformers
from make_tiny_models import CONVERT, begin
from make_tiny_models import OUT as TINY
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer
from tokenizers import BertWordPieceTokenizer

OUT = TINY.parent / "embedders"
STORY = (
    "The ferry left at dawn with 212 passengers, a crate of bees and one very nervous goat. "
    "By noon the fog had lifted, and the captain could see the lighthouse on the northern reef. "
)
TEXTS = [
    "How do I reset my password?",
    "The quick brown fox jumps over the lazy dog.",
    "Crème brûlée à São Paulo: naïve façades, Ångström and Straße.",
    "Cafe\u0301 in İstanbul, phở in Hà Nội",
    "今天北京的天气很好，我们去公园散步吧。",
    "東京タワーはどこですか？ 서울은 한국의 수도입니다.",
    "Привет, мир! Γειά σου Κόσμε. مرحبا بالعالم नमस्ते दुनिया",
    "def add(a, b):\n\treturn a+b  # costs $0.00 😀",
    "a title [SEP] and its abstract",
    "",
    "yes",
    "ok thanks",
    "猫",
    STORY * 5,
    STORY * 30,  # too long for either model
]
HIDDEN = 64


def write_tiny_model(folder: str) -> None:
    learner = BertWordPieceTokenizer(lowercase=False)
    learner.train_from_iterator(TEXTS[:7] + [STORY], vocab_size=320, min_frequency=1)
    tokenizer = transformers.BertTokenizer(learner.get_vocab(), do_lower_case=False)
    tokenizer.save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=HIDDEN,
        intermediate_size=72,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=600,
    )
    model = transformers.BertModel(config)
    for name, weights in model.named_parameters():
        weights.data = 0.2 * torch.randn_like(weights) + name.endswith("LayerNorm.weight")
    model.half().save_pretrained(folder)


def main() -> None:
    converter = begin(OUT)
    OUT.mkdir()
    (OUT / "texts.json").write_text(json.dumps(TEXTS, ensure_ascii=False, indent=0) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        write_tiny_model(folder)
        network = Transformer(folder, max_seq_length=600)
    whole = SentenceTransformer(modules=[network, Pooling(HIDDEN, "cls"), Normalize()])
    whole.save(str(OUT / "bert"), create_model_card=False)
    network.float()
    vectors = {
        mode: SentenceTransformer(modules=[network, Pooling(HIDDEN, mode)]).encode(TEXTS)
        for mode in ("cls", "mean", "max", "lasttoken")
    }
    np.savez(OUT / "bert.npz", **vectors)
    flags = ["--outfile", str(OUT / "bert.gguf"), "--outtype", "f16"]
    subprocess.run(
        [sys.executable, "-c", CONVERT, converter, OUT / "bert", *flags],
        env=os.environ | {"PYTHONPATH": f"{converter.parent}:{converter.parent / 'gguf-py'}"},
        check=True,
    )
    real = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    np.savez(OUT / "minilm.npz", vectors=real.encode(TEXTS))


if __name__ == "__main__":
    main()

"""Writes tests/data/smolvlm_replies.json: the real SmolVLM's greedy replies in transformers.

    python tests/tools/make_smolvlm_replies.py

Each case has its messages, the prompt's length, and the likeliest tokens at each step of the reply
with their log-probabilities. An image part gives the size at which pictures.py draws it.
"""

import json
from pathlib import Path
from typing import Any

import torch
from pictures import draw
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

OUT = Path(__file__).resolve().parents[1] / "data" / "smolvlm_replies.json"
MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
STEPS, TOP = 12, 5


def turn(role: str, text: str, *sizes: tuple[int, int]) -> dict[str, Any]:
    images: list[dict[str, Any]] = [{"type": "image", "size": size} for size in sizes]
    return {"role": role, "content": [*images, {"type": "text", "text": text}]}


CASES = {
    "question": [turn("user", "What is the capital of France?")],
    "follow-up": [
        turn("system", "You answer briefly."),
        turn("user", "Name a tree."),
        turn("assistant", "The oak."),
        turn("user", "What grows on it?"),
    ],
    "image": [turn("user", "Describe this picture.", (701, 160))],
}


def reply(model: Any, processor: Any, messages: list[dict[str, Any]]) -> dict[str, Any]:
    parts = (part for message in messages for part in message["content"])
    images = [Image.fromarray(draw(*part["size"])) for part in parts if "size" in part]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(text=text, images=images or None, return_tensors="pt")
    result = model.generate(
        **inputs, max_new_tokens=STEPS, output_logits=True, return_dict_in_generate=True
    )
    best = torch.cat(result.logits).log_softmax(-1).topk(TOP)
    steps = [
        {processor.decode(token): round(value, 4) for token, value in zip(*step, strict=True)}
        for step in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]
    return {"messages": messages, "prompt_tokens": inputs["input_ids"].shape[1], "steps": steps}


def main() -> None:
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
    processor: Any = AutoProcessor.from_pretrained(MODEL)
    replies = {name: reply(model, processor, messages) for name, messages in CASES.items()}
    OUT.write_text(json.dumps(replies, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()

"""Writes tests/data/vision: tiny random models that see, with what transformers makes of images.

    python tests/tools/make_vision_models.py LLAMA_CPP/convert_hf_to_gguf.py

NAME/             a safetensors folder    NAME.gguf, mmproj-NAME.gguf  the same, by llama.cpp's
NAME.npz          embeddings and logits of one prompt                  converter of October 2026
prepared.json     for each processor's settings and each prompt, digests of the rows and patches

It needs torchvision, on a CPU with AVX2: elsewhere that resizes bytes through floats.
"""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from make_family_models import ADOPT_MINICPM, EXPERTS, QWEN, TEXT, randomise
from make_tiny_models import CONVERT, VOCABULARY, begin, write_json
from make_tiny_models import OUT as TINY
from pictures import digest, digest_of_patches, draw
from tokenizers import Tokenizer

OUT = TINY.parent / "vision"
LAST_ROWS = 4
ROWS = {"vocab_size": VOCABULARY + 16}

# By the names under which processors look for them. The first is the placeholder.
MARKERS = {
    "qwen35": {
        "image_token": "<|image_pad|>",
        "video_token": "<|video_pad|>",
        "vision_start_token": "<|vision_start|>",
        "vision_end_token": "<|vision_end|>",
    },
    "minicpm": {
        "image_token": "<|image_pad|>",
        "video_token": "<|video_pad|>",
        "image_start_token": "<image>",
        "image_end_token": "</image>",
        "slice_start_token": "<slice>",
        "slice_end_token": "</slice>",
        "image_id_start_token": "<image_id>",
        "image_id_end_token": "</image_id>",
    },
    "muse": {
        "image_token": "<|patch|>",
        "video_token": "<|video|>",
        "image_start_token": "<|image_start|>",
        "image_end_token": "<|image_end|>",
    },
    "smolvlm": {
        "image_token": "<image>",
        "fake_image_token": "<fake_token_around_image>",
        "global_image_token": "<global-img>",
    },
}
# A tokenizer may have a token for a tile's mark, or spell it out. This one does both.
TILE_MARKS = [f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3, 4)]
IMAGE_TEXT = {
    "qwen35": "<|vision_start|><|image_pad|><|vision_end|>",
    "minicpm": "<|image_pad|>\n",
    "muse": "<|patch|>",
    "smolvlm": "<image>",
}
TEMPLATE = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' }}"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}{{ 'IMAGE' if part.type == 'image' else part.text }}"
    "{% endfor %}{% endif %}{{ '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

IDS = {"image_token_id": VOCABULARY, "video_token_id": VOCABULARY + 1}
# Enough pairs of RoPE for each axis to turn several quickly.
THREE_AXES = {
    "rope_type": "default",
    "mrope_interleaved": True,
    "rope_theta": 1e2,
    "partial_rotary_factor": 0.5,
    "mrope_section": [3, 3, 2],
}
LONG = ROWS | {"max_position_embeddings": 8192}
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "qwen35": (
        "Qwen3_5",
        {
            "text_config": QWEN | LONG | {"intermediate_size": 32, "rope_parameters": THREE_AXES},
            "vision_config": {
                "depth": 2,
                "hidden_size": 48,
                "intermediate_size": 44,
                "num_heads": 2,
                "out_hidden_size": 64,
                "num_position_embeddings": 36,
            },
            "vision_start_token_id": VOCABULARY + 2,
            "vision_end_token_id": VOCABULARY + 3,
        },
    ),
    "minicpm": (
        "MiniCPMV4_7",
        {
            "text_config": EXPERTS
            | LONG
            | {"num_experts": 2, "shared_expert_intermediate_size": 32}
            | {"rope_parameters": THREE_AXES},
            "vision_config": {
                "num_hidden_layers": 3,
                "hidden_size": 40,
                "intermediate_size": 28,
                "num_attention_heads": 2,
                "patch_size": 14,
                "image_size": 140,
            },
            "insert_layer_id": 1,
            "image_start_id": VOCABULARY + 2,
            "image_end_id": VOCABULARY + 3,
            "slice_start_id": VOCABULARY + 4,
            "slice_end_id": VOCABULARY + 5,
        },
    ),
    "muse": (
        "MuseGlimmer",
        {
            "text_config": TEXT
            | LONG
            | {"num_hidden_layers": 2, "intermediate_size": 32, "sliding_window": 48}
            | {"qk_scale_factor": 1.87, "output_multiplier": 1.3},
            "vision_config": {
                "num_hidden_layers": 5,
                "hidden_size": 32,
                "intermediate_size": 64,
                "num_attention_heads": 2,
                "pos_emb_height": 6,
                "pos_emb_width": 6,
            },
            "out_hidden_size": 128,
            "projector_hidden_size": 96,
        },
    ),
    "smolvlm": (
        "Idefics3",
        {
            "text_config": TEXT
            | LONG
            | {"model_type": "llama", "architectures": ["VLlama3ForCausalLM"]}
            | {"num_hidden_layers": 2, "intermediate_size": 32},
            # As in the 2.2B model, a tile is a little larger than its patches.
            "vision_config": {
                "num_hidden_layers": 2,
                "hidden_size": 32,
                "intermediate_size": 48,
                "num_attention_heads": 2,
                "patch_size": 6,
                "image_size": 40,
            },
            "scale_factor": 3,
        },
    ),
}

COLOURS = {"image_mean": [0.48, 0.46, 0.41], "image_std": [0.27, 0.26, 0.28]}
PROCESSORS: dict[str, tuple[str, str, str | None, dict[str, Any]]] = {
    "qwen35": (
        "Qwen3VLProcessor",
        "Qwen2VLImageProcessor",
        "Qwen3VLVideoProcessor",
        {"patch_size": 16, "size": {"shortest_edge": 1 << 16, "longest_edge": 1 << 24}},
    ),
    "minicpm": (
        "MiniCPMV4_7Processor",
        "MiniCPMV4_6ImageProcessor",
        "MiniCPMV4_6VideoProcessor",
        {"scale_resolution": 168, "max_slice_nums": 6},
    ),
    "muse": ("MuseGlimmerProcessor", "MuseGlimmerImageProcessor", "MuseGlimmerVideoProcessor", {}),
    "smolvlm": (
        "Idefics3Processor",
        "Idefics3ImageProcessor",
        None,
        {"size": {"longest_edge": 160}, "max_image_size": {"longest_edge": 40}},
    ),
}
# Bough makes at most 4096 rows of an image.
CAPPED = {"size": {"shortest_edge": 1 << 16, "longest_edge": 4096 * 32 * 32}}
# Changes to the processor's settings, under which many sizes are tried.
VARIANTS: dict[str, list[dict[str, Any]]] = {
    "qwen35": [{}, {"size": {"shortest_edge": 3000, "longest_edge": 90000}}],
    "minicpm": [
        {"scale_resolution": 448, "max_slice_nums": 9},
        {"downsample_mode": "4x", "use_image_id": False},
        {"slice_mode": False},
    ],
    "muse": [{}, {"max_image_tokens": 50}],
    "smolvlm": [
        {},
        {"size": {"longest_edge": 215}, "resample": 3},
        {"size": {"longest_edge": 30}},
        {"do_image_splitting": False},
    ],
}

SEEN = [(333, 201), (150, 370), (64, 64)]  # in the prompt whose logits are kept
RESIZED = [(1, 1), (200, 1), (3, 500), (224, 224), (256, 300), (517, 389), (640, 1136)]
MEASURED = [(side, side) for side in (14, 28, 100, 300, 448, 449, 512, 800, 1000, 1024, 2000)]
MEASURED += [(1920, 1080), (4032, 3024), (1170, 2532), (6000, 31), (48, 80), (896, 448)]

# Later converters do this for MiniCPM-V 4.7.
ADOPT_MINICPM_TOWER = """
import torch
from conversion.minicpm import MiniCPMV4_6VisionModel
if NAME not in conversion.MMPROJ_MODEL_MAP:
    conversion.MMPROJ_MODEL_MAP[NAME] = "minicpm"
    @ModelBase.register(NAME)
    class AdoptedTower(MiniCPMV4_6VisionModel):
        def set_gguf_parameters(self):
            writer = self.gguf_writer
            writer.add_clip_projector_type = lambda _: None
            super().set_gguf_parameters()
            writer.add_string("clip.projector_type", "minicpmv4_7")
            slices = self.preprocessor_config["max_slice_nums"]
            writer.add_uint32("clip.vision.max_slice_nums", slices)
        def prepare_tensors(self):
            super().prepare_tensors()
            self.gguf_writer.add_tensor("v.tok_embd_sep", torch.zeros(4, self.n_embd_text).numpy())
"""


def write_tokenizer(name: str) -> Any:
    folder = OUT / name
    folder.mkdir(parents=True)
    plain = Tokenizer.from_file(str(TINY / "qwen2" / "tokenizer.json"))
    plain.add_special_tokens(list(MARKERS[name].values()))
    plain.add_special_tokens(TILE_MARKS if name == "smolvlm" else [])
    plain.save(str(folder / "tokenizer.json"), pretty=False)
    settings = json.loads((TINY / "qwen2" / "tokenizer_config.json").read_text())
    settings["chat_template"] = TEMPLATE.replace("IMAGE", IMAGE_TEXT[name].replace("\n", "\\n"))
    write_json(folder / "tokenizer_config.json", settings)
    return transformers.AutoTokenizer.from_pretrained(folder, extra_special_tokens=MARKERS[name])


def make_processor(name: str, tokenizer: Any, changes: dict[str, Any]) -> Any:
    whole, images, videos, settings = PROCESSORS[name]
    rest = {"video_processor": getattr(transformers, videos)()} if videos else {"image_seq_len": 4}
    return getattr(transformers, whole)(
        image_processor=getattr(transformers, images)(**COLOURS | settings | changes),
        tokenizer=tokenizer,
        **rest,
    )


def write_model(name: str, tokenizer: Any) -> Any:
    stem, settings = MODELS[name]
    kind, folder = getattr(transformers, f"{stem}ForConditionalGeneration"), OUT / name
    if name == "minicpm":
        settings = settings | {"newline_id": tokenizer.encode("\n")[0]}
    model = kind(kind.config_class(**copy.deepcopy(settings | IDS)))
    randomise(model)
    for tensor_name, weights in model.named_parameters():
        if "patch_embed" in tensor_name and "position" not in tensor_name and weights.ndim > 1:
            weights.normal_(0, 0.5 * weights[0].numel() ** -0.5)
        elif "pos_embed" in tensor_name or "position_embedding" in tensor_name:
            weights.normal_(0, 1)
    model.to(torch.bfloat16).save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    images = make_processor(name, tokenizer, {}).image_processor
    if name == "muse":
        write_json(folder / "processor_config.json", {"image_processor": images.to_dict()})
    else:
        images.save_pretrained(folder)
    return kind.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


def process(processor: Any, text: str, sizes: list[tuple[int, int]]) -> Any:
    images = [torch.from_numpy(draw(*size)).permute(2, 0, 1) for size in sizes]
    return processor(
        text=[text], images=images, return_tensors="pt", input_data_format="channels_first"
    )


def rows_of(name: str, model: Any, inputs: Any, mode: str | None) -> Any:
    """Each row's token and its three positions, then the position of the next."""
    tokens = inputs["input_ids"]
    if name in ("muse", "smolvlm"):
        positions, shift = torch.arange(tokens.shape[1]).expand(3, 1, -1), 0
    else:
        positions, shift = model.model.get_rope_index(**inputs, downsample_mode=mode)
    rows = torch.cat([tokens, positions[:, 0]]).T.flatten().tolist()
    return np.array([*rows, tokens.shape[1] + int(shift)], np.int32)


def patches_of(name: str, inputs: Any) -> Any:
    """One frame of each, as [channel][y][x]."""
    values = inputs["pixel_values"]
    if name == "minicpm":
        return values.reshape(3, 14, -1, 14).permute(2, 0, 1, 3).flatten(1).numpy()
    if name == "smolvlm":
        return torch.nn.functional.unfold(values[0], 6, stride=6).mT.flatten(0, 1).numpy()
    frame = values.reshape(-1, 3, 2, 256)[:, :, 0] if name == "qwen35" else values[:, : 3 * 196]
    return frame.flatten(1).numpy()


def prompts_of(name: str) -> list[tuple[str, list[tuple[int, int]]]]:
    image, bare = IMAGE_TEXT[name], IMAGE_TEXT[name].strip()
    sides = np.exp(np.random.default_rng(1).uniform(3, 7.5, (40, 2))).astype(int).tolist()
    alone = [(f"See{image}this", [tuple(size)]) for size in RESIZED + MEASURED + sides]
    return [
        *alone,
        (f"{bare}{bare}{image}\n\n{image} and so\n{bare}on", [*SEEN, (500, 90), (90, 500)]),
        (image * 11 + "many", [(30 + 9 * i, 60) for i in range(11)]),
    ]


def prepare_all(name: str, model: Any, tokenizer: Any, changes: dict[str, Any]) -> Any:
    processor = make_processor(name, tokenizer, CAPPED | changes if name == "qwen35" else changes)
    cases = []
    for text, sizes in prompts_of(name):
        inputs = process(processor, text, sizes)
        rows = rows_of(name, model, inputs, changes.get("downsample_mode"))
        case = {"tokens": tokenizer.encode(text), "sizes": sizes, "count": len(rows) // 4}
        case["rows"] = digest(rows)
        if sizes[0] in RESIZED:
            case["patches"] = digest_of_patches(patches_of(name, inputs))
        cases.append(case)
    return {"model": name, "changes": changes, "cases": cases}


def write_logits(name: str, model: Any, tokenizer: Any, mode: str | None = None) -> None:
    image, changes = IMAGE_TEXT[name], {"downsample_mode": mode} if mode else {}
    text = f"The old oak{image} stood at{image}{image}the edge of the village"
    inputs = process(make_processor(name, tokenizer, changes), text, SEEN)
    result = model(**inputs, **changes)
    np.savez(
        OUT / f"{name}{mode or ''}.npz",
        tokens=np.array(tokenizer.encode(text), np.int32),
        sizes=np.array(SEEN, np.int32),
        embeddings=torch.cat(list(result.image_outputs.pooler_output)).numpy()[:, ::2],
        logits=result.logits[0, -LAST_ROWS:].numpy(),
    )


def convert(converter: Path, name: str, out: str, *flags: str) -> None:
    program = ADOPT_MINICPM + ADOPT_MINICPM_TOWER + CONVERT
    subprocess.run(
        [sys.executable, "-c", program, converter, OUT / name, "--outfile", OUT / out, *flags],
        env=os.environ | {"PYTHONPATH": f"{converter.parent}:{converter.parent / 'gguf-py'}"},
        check=True,
    )


def main() -> None:
    converter = begin(OUT)
    prepared = []
    for name in MODELS:
        tokenizer = write_tokenizer(name)
        model = write_model(name, tokenizer)
        write_logits(name, model, tokenizer)
        if name == "minicpm":
            write_logits(name, model, tokenizer, "4x")
        prepared += [prepare_all(name, model, tokenizer, changes) for changes in VARIANTS[name]]
        without_mtp = ["--no-mtp"] if name in ("qwen35", "minicpm") else []
        convert(converter, name, f"{name}.gguf", "--outtype", "bf16", *without_mtp)
        kind = "bf16" if name == "minicpm" else "f16"
        convert(converter, name, f"mmproj-{name}.gguf", "--outtype", kind, "--mmproj")
    (OUT / "prepared.json").write_text(json.dumps(prepared, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()

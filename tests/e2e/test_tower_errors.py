"""A wrong, damaged or mismatched vision tower is refused, with the file and the cause named."""

import json
import random

import gguf
import numpy as np
import pytest
from family_files import MODELS, copy_model, edit_safetensors
from model_files import REFUSED, TYPES, edit_json
from tower_files import TOWERS, VISION, VisionDriver, edit_mmproj, with_processor

PLACEHOLDER = 400


@pytest.fixture
def vision(drivers):
    return VisionDriver(drivers)


@pytest.mark.parametrize(
    ("model", "mmproj", "cause"),
    [
        ("qwen35.gguf", None, "needs an mmproj file"),
        ("qwen35.gguf", "absent.gguf", "No such file"),
        ("qwen35.gguf", "qwen35.gguf", 'not an mmproj file: its architecture is "qwen35"'),
        ("qwen35.gguf", "qwen35/config.json", "not a GGUF"),
        ("qwen35.gguf", "mmproj-muse.gguf", "is for Muse Glimmer, not for a qwen35 model"),
        ("muse.gguf", "mmproj-qwen35.gguf", "is for Qwen3.5, not for a muse-glimmer model"),
        ("qwen35.gguf", "mmproj-minicpm.gguf", "the model has no token for <slice>"),
        ("minicpm.gguf", "mmproj-qwen35.gguf", "<slice> is another family's"),
        ("smolvlm.gguf", "mmproj-qwen35.gguf", "is for Qwen3.5, not for a llama model"),
        (MODELS.parent / "tiny" / "llama", "mmproj-smolvlm.gguf", "has no token for <image>"),
        (MODELS / "nanbeige", None, "has no vision tower"),
    ],
)
def test_a_wrong_file(vision, model, mmproj, cause):
    message = vision.refusal(VISION / model, mmproj and VISION / mmproj)
    assert cause in message and (mmproj or "") in message


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        ("qwen35", {"projector_type": "gemma3"}, '"gemma3" is not supported (known: qwen3vl'),
        ("qwen35", {"vision.is_deepstack_layers": [False, True]}, "deepstack"),
        ("qwen35", {"vision.block_count": None}, "clip.vision.block_count is missing"),
        ("qwen35", {"vision.block_count": 3}, "blk.2.ln1.weight is missing"),
        ("qwen35", {"vision.block_count": 1}, "lies beyond the model's 1 layers"),
        ("qwen35", {"vision.embedding_length": 64}, "is not a whole number of"),
        ("qwen35", {"vision.feed_forward_length": 64}, "is 44 x 48, but the config calls for 64"),
        ("qwen35", {"vision.attention.head_count": 8}, "width 48 cannot have 8 heads"),
        ("qwen35", {"vision.patch_size": 14}, "v.patch_embd.weight is 2304 x 16"),
        ("qwen35", {"vision.spatial_merge_size": 3}, "spatial_merge_size other than 2"),
        ("muse", {"vision.image_std": [0.5, 0.0, 0.5]}, "image_std must be three numbers"),
        ("muse", {"vision.image_mean": [0.5]}, "image_mean must be three numbers"),
        ("minicpm", {"vision.wa_layer_indexes": [3]}, "merges after layer 3, but has only 3"),
        ("minicpm", {"vision.projector.scale_factor": 3}, "must be 2 or 4"),
        ("minicpm", {"vision.max_slice_nums": 1000}, "it must be from 1 to 63"),
        (
            "smolvlm",
            {"vision.projector.scale_factor": 4},
            "6 x 6 patches of 6 pixels, merged 4 x 4",
        ),
        ("smolvlm", {"vision.projector.scale_factor": 2}, "the config calls for 64 x 128"),
        ("smolvlm", {"vision.preproc_image_size": 241}, "makes 7 tiles a side; the limit is 6"),
    ],
)
def test_bad_metadata(vision, tmp_path, name, keys, cause):
    mmproj = edit_mmproj(name, tmp_path, keys)
    message = vision.refusal(VISION / f"{name}.gguf", mmproj)
    assert cause in message and str(mmproj) in message


def zeros(*shape):
    return np.zeros(shape, np.float32), TYPES.F32


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"mm.2.weight": zeros(80, 192)}, "hidden size is 80, but this one's is 64"),
        ({"v.patch_embd.weight.1": None}, "v.patch_embd.weight.1 is missing"),
        ({"v.position_embd.weight": zeros(35, 48)}, "v.position_embd.weight is 35 x 48"),
        ({"v.position_embd.weight": zeros(36, 40)}, "v.position_embd.weight is 36 x 40"),
        ({"v.blk.0.attn_qkv.bias": zeros(100)}, "v.blk.0.attn_qkv.bias is not a whole number"),
        ({"v.class_embd": zeros(48)}, "v.class_embd is not part of a qwen3vl_merger model"),
        ({"v.blk.0.attn_q.bias": zeros(48)}, "blk.0.attn_q.bias is stored twice"),
    ],
)
def test_bad_tensors(vision, tmp_path, changes, cause):
    def change(tensors):
        tensors.update(changes)
        for name in [name for name, value in changes.items() if value is None]:
            del tensors[name]

    mmproj = edit_mmproj("qwen35", tmp_path, change=change)
    assert cause in vision.refusal(VISION / "qwen35.gguf", mmproj)


def test_an_mmproj_that_is_cut_off(vision, tmp_path):
    (tmp_path / "cut.gguf").write_bytes((VISION / "mmproj-muse.gguf").read_bytes()[:-100])
    assert "cut.gguf is cut off" in vision.refusal(VISION / "muse.gguf", tmp_path / "cut.gguf")


@pytest.mark.parametrize("name", TOWERS)
def test_a_damaged_header_is_refused_or_runs(vision, tmp_path, name):
    source, dice = VISION / f"mmproj-{name}.gguf", random.Random(name)
    header, prompt = gguf.GGUFReader(source).data_offset, {"tokens": [400], "sizes": [(40, 30)]}
    outcomes = set()
    for _ in range(8):
        data = bytearray(source.read_bytes())
        data[dice.randrange(header)] ^= 1 << dice.randrange(8)
        (tmp_path / "damaged.gguf").write_bytes(data)
        done = vision.run(VISION / name, tmp_path / "damaged.gguf", "logits", [prompt])
        assert done.returncode in (0, REFUSED), done.stderr
        outcomes.add(done.returncode)
    assert REFUSED in outcomes


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("qwen35", {"hidden_act": "relu"}, 'hidden_act "relu" is not supported'),
        ("qwen35", {"deepstack_visual_indexes": [0]}, "deepstack"),
        ("qwen35", {"depth": -1}, "vision_config.depth is -1"),
        ("minicpm", {"window_kernel_size": [3, 3]}, "window_kernel_size other than [2, 2]"),
        ("muse", {"layer_types": ["full_attention"]}, "for each of 5 layers"),
    ],
)
def test_a_bad_vision_config(vision, tmp_path, name, changes, cause):
    folder = copy_model(VISION / name, tmp_path)
    config = json.loads((folder / "config.json").read_text())["vision_config"]
    edit_json(folder / "config.json", vision_config=config | changes)
    message = vision.refusal(folder)
    assert cause in message and "model/config.json" in message


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("qwen35", {"patch_size": 14}, "preprocessor_config.json: patch_size is 14, but"),
        ("qwen35", {"do_normalize": False}, "do_normalize false is not supported"),
        ("minicpm", {"downsample_mode": "9x"}, '"9x" is not supported (known: 16x, 4x)'),
        ("muse", {"resample": 0}, "/processor_config.json: resample 0 is not supported"),
        ("smolvlm", {"max_image_size": {"longest_edge": 64}}, "tiles of 64 pixels do not fit"),
    ],
)
def test_bad_settings_for_the_processor(vision, tmp_path, name, changes, cause):
    assert cause in vision.refusal(with_processor(name, tmp_path, **changes))


def test_a_folder_whose_tower_was_dropped(vision, tmp_path):
    def drop(tensors):
        for name in [name for name in tensors if "visual" in name]:
            del tensors[name]

    folder = copy_model(VISION / "qwen35", tmp_path)
    edit_safetensors(folder, drop)
    assert "the weights of its vision tower were left out" in vision.refusal(folder)


@pytest.mark.parametrize(
    ("places", "sizes", "cause"),
    [
        (1, [(201, 1)], "201 x 1 pixels is too thin"),
        (1, [(0, 0)], "too thin"),
        (2, [(9, 9)], "has <|image_pad|> 2 times"),
        (16, [(9000, 9000)] * 16, "the prompt has more than 65536 tokens"),
    ],
)
def test_a_prompt_that_cannot_be_laid_out(vision, places, sizes, cause):
    prompt = {"tokens": [5, *[PLACEHOLDER] * places], "sizes": sizes}
    assert cause in vision.refusal(VISION / "qwen35", None, [prompt])


def test_settings_that_make_too_many_patches(vision, tmp_path):
    folder = with_processor("minicpm", tmp_path, scale_resolution=4000)
    prompt = {"tokens": [PLACEHOLDER], "sizes": [(9, 9)]}
    assert "more than 16384 patches" in vision.refusal(folder, None, [prompt])


def test_a_tensor_that_no_step_reads(vision, tmp_path):
    def add(tensors):
        tensors["v.position_embd.bias"] = zeros(32)

    mmproj = edit_mmproj("smolvlm", tmp_path, change=add)
    assert "position_embd.bias has no place" in vision.refusal(VISION / "smolvlm.gguf", mmproj)

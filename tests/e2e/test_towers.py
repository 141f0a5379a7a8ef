"""Vision towers, from pixels to logits. tests/tools/make_vision_models.py stored transformers'."""

import json
import re

import gguf
import numpy as np
import pytest
from family_files import copy_model, edit_safetensors
from model_files import TYPES, edit_json
from tower_files import PICTURES, TOWERS, VISION, VisionDriver, edit_mmproj, with_processor

PREPROCESSED = json.loads((VISION / "prepared.json").read_text())
EACH_PROCESSOR = pytest.mark.parametrize(
    "golden", PREPROCESSED, ids=lambda golden: "-".join([golden["model"], *golden["changes"]])
)


@pytest.fixture
def vision(drivers):
    return VisionDriver(drivers)


def assert_close(errors, tolerance=5e-5):
    """Both spread over about 1. The decoder keeps its keys and values as F16."""
    embeddings, logits = errors
    assert embeddings.max() < tolerance and logits.max() < 0.005


def assert_same_rows(values, cases):
    for case in cases:
        rows, values = np.split(values[1:], [4 * values[0] + 1])
        assert (len(rows) // 4, PICTURES["digest"](rows)) == (case["count"], case["rows"]), case
    assert len(values) == 0


@EACH_PROCESSOR
def test_tokens_and_positions_match_transformers(vision, tmp_path, golden):
    model = with_processor(golden["model"], tmp_path, **golden["changes"])
    assert_same_rows(vision.output(model, None, "layout", golden["cases"]), golden["cases"])


@EACH_PROCESSOR
def test_patches_match_transformers_to_the_bit(vision, tmp_path, golden):
    model = with_processor(golden["model"], tmp_path, **golden["changes"])
    cases = [case for case in golden["cases"] if "patches" in case]
    width = 3 * {"qwen35": 16, "smolvlm": 6}.get(golden["model"], 14) ** 2
    values = vision.output(model, None, "patches", cases)
    for case in cases:
        patches, values = np.split(values[1:], [values[0] * width])
        assert PICTURES["digest_of_patches"](patches.reshape(-1, width)) == case["patches"], case
    assert len(cases) > 5 and len(values) == 0


@pytest.mark.parametrize("name", ["qwen35", "muse", "smolvlm"])
def test_an_mmproj_has_its_processors_limits_on_size(vision, name):
    (cases,) = (
        each["cases"] for each in PREPROCESSED if each["model"] == name and not each["changes"]
    )
    model, mmproj = VISION / f"{name}.gguf", VISION / f"mmproj-{name}.gguf"
    assert_same_rows(vision.output(model, mmproj, "layout", cases), cases)


@pytest.mark.parametrize("name", TOWERS)
def test_logits_from_safetensors_match_transformers(vision, name):
    assert_close(vision.errors(name, VISION / name))


@pytest.mark.parametrize("name", TOWERS)
def test_logits_from_an_mmproj_match_transformers(vision, name):
    errors = vision.errors(name, VISION / f"{name}.gguf", VISION / f"mmproj-{name}.gguf")
    # The converter sums the frames of Muse Glimmer's kernel, and rounds that to F16.
    assert_close(errors, 0.002 if name == "muse" else 5e-5)


@pytest.mark.parametrize("name", TOWERS)
def test_logits_on_vulkan_match_transformers(vision, use_lavapipe, name):
    use_lavapipe()
    assert_close(vision.errors(name, VISION / name))


def test_minicpm_with_one_merge(vision, tmp_path):
    folder = with_processor("minicpm", tmp_path, downsample_mode="4x")
    assert_close(vision.errors("minicpm4x", folder))
    mmproj = edit_mmproj("minicpm", tmp_path, {"vision.projector.scale_factor": 2})
    assert_close(vision.errors("minicpm4x", VISION / "minicpm", mmproj))


def test_an_older_mmproj_of_smolvlm(vision, tmp_path):
    """It has no size for images, and the names of each feed-forward block's matrices swapped."""

    def swap(tensors):
        for up in [name for name in tensors if "ffn_up" in name]:
            down = up.replace("ffn_up", "ffn_down")
            tensors[up], tensors[down] = tensors[down], tensors[up]

    mmproj = edit_mmproj("smolvlm", tmp_path, {"vision.preproc_image_size": None}, swap)
    assert_close(vision.errors("smolvlm", VISION / "smolvlm.gguf", mmproj))


def test_smolvlm_under_its_second_model_type(vision, tmp_path):
    folder = copy_model(VISION / "smolvlm", tmp_path)
    edit_json(folder / "config.json", model_type="smolvlm")
    assert_close(vision.errors("smolvlm", folder))


def test_the_text_model_of_smolvlm_has_32_heads_unless_it_says(vision, tmp_path):
    folder = copy_model(VISION / "smolvlm", tmp_path)
    text = json.loads((folder / "config.json").read_text())["text_config"]
    del text["num_attention_heads"]
    edit_json(folder / "config.json", text_config=text)
    assert "is 64 x 64, but the config calls for 512 x 64" in vision.refusal(folder)


def test_a_quantised_mmproj_stays_near(vision, tmp_path):
    def quantise(tensors):
        for name, (data, _) in tensors.items():
            if data.ndim == 2:
                tensors[name] = gguf.quantize(data.astype(np.float32), TYPES.Q8_0), TYPES.Q8_0

    mmproj = edit_mmproj("muse", tmp_path, change=quantise)
    for errors in vision.errors("muse", VISION / "muse.gguf", mmproj):
        assert 0.002 < np.median(errors) < 0.05


def as_mlx_stores_it(tensors):
    """mlx-vlm renames a tower, and puts a convolution's channels last."""
    for name in [name for name in tensors if not re.search("(language|text)_model", name)]:
        entry = tensors.pop(name)
        if len(entry["shape"]) > 3 and "patch_embed" in name:
            kernel = np.frombuffer(entry["bytes"], np.uint16).reshape(entry["shape"])
            kernel = np.moveaxis(kernel, 1, -1)
            entry |= {"shape": kernel.shape, "bytes": kernel.tobytes()}
        name = name.removeprefix("model.").replace("visual.", "vision_tower.")
        tensors[name.replace("vision_tower.vit_merger.", "vit_merger.")] = entry


@pytest.mark.parametrize("name", TOWERS)
def test_a_tower_in_the_layout_of_mlx(vision, tmp_path, name):
    folder = copy_model(VISION / name, tmp_path)
    edit_safetensors(folder, as_mlx_stores_it)
    assert_close(vision.errors(name, folder))


def nest_in_the_text_model(tensors):
    """As save_pretrained does in transformers 5.5.0, and so in many fine-tunes."""
    for name in list(tensors):
        nested = name.replace("model.language_model.", "model." + 3 * "language_model.")
        tensors[nested.replace("model.visual.", "model.language_model.visual.")] = tensors.pop(name)
    assert any(name.startswith("model.language_model.visual.") for name in tensors)


def test_a_tower_that_was_saved_inside_the_text_model(vision, tmp_path):
    folder = copy_model(VISION / "qwen35", tmp_path)
    edit_safetensors(folder, nest_in_the_text_model)
    assert_close(vision.errors("qwen35", folder))


def pack_tower(tensors):
    """Its matrices and its table of positions, as 8 bits in groups of 32."""
    for name, entry in list(tensors.items()):
        shape = entry["shape"]
        if not name.startswith("vision") or len(shape) != 2 or shape[1] % 32:
            continue
        groups = gguf.dequantize(np.frombuffer(entry["bytes"], np.uint8), TYPES.BF16).reshape(
            -1, 32
        )
        biases = groups.min(1, keepdims=True)
        scales = np.ptp(groups, 1, keepdims=True) / np.float32(255)
        codes = np.rint((groups - biases) / scales).astype(np.uint8)
        entry |= {"dtype": "U32", "shape": [shape[0], shape[1] // 4], "bytes": codes.tobytes()}
        for field, values in (("scales", scales), ("biases", biases)):
            part = {"dtype": "F32", "shape": [shape[0], shape[1] // 32], "bytes": values.tobytes()}
            tensors[name.removesuffix("weight") + field] = part


def test_a_tower_packed_by_mlx_stays_near(vision, tmp_path):
    folder = copy_model(VISION / "muse", tmp_path)
    edit_safetensors(folder, as_mlx_stores_it)
    edit_safetensors(folder, pack_tower)
    edit_json(folder / "config.json", quantization={"bits": 8, "group_size": 32})
    for errors in vision.errors("muse", folder):
        assert 0.002 < np.median(errors) < 0.05

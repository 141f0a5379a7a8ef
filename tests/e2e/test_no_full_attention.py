"""Models with no full-attention layer, whose pages hold no KV. All they keep is in the state."""

import os
import random

import pytest
from caching import ask, cold, entries, message, prompts, serve_with_cache
from drafter_files import pair
from family_files import MODELS, copy_model, edit_safetensors, edit_text_config
from serving import Server

LAYERS, WINDOW = 4, 24  # of the tiny Muse Glimmer


def all_sliding(scratch):
    model = copy_model(MODELS / "muse", scratch)
    edit_text_config(
        model, layer_types=["sliding_attention"] * LAYERS, layer_rope_theta=[500.0] * LAYERS
    )
    return model


def all_recurrent(scratch):
    def drop_attention(tensors):
        for name in [name for name in tensors if ".layers.1." in name]:
            del tensors[name]

    changes = {"num_hidden_layers": 1, "layer_types": ["linear_attention"]}
    model = copy_model(MODELS / "qwen35-text", scratch, **changes)
    edit_safetensors(model, drop_attention)
    return model


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "home" / "prompts"


def check_caches(bough, folder, model, draft, *options, env=None):
    """Drafts, snapshots in memory and snapshots on disk change no bit of a reply."""
    asked = prompts(1)[:3]

    def serve(draft):
        return serve_with_cache(bough, folder, model, "--draft", draft, *options, env=env)

    with serve("off") as server:
        expected = [cold(server, prompt, 2 * WINDOW) for prompt in asked]
    with serve(draft) as server:
        replies, cached = zip(*[ask(server, prompt, 2 * WINDOW) for prompt in asked], strict=True)
        assert list(replies) == expected
        assert cached[0] == 0 and all(cached[i] >= len(asked[i - 1]) - 4 for i in (1, 2))
    with serve(draft) as server:
        reply, cached = ask(server, asked[2], 2 * WINDOW)
        assert reply == expected[2] and cached >= len(asked[2]) - 4


@pytest.mark.parametrize("make", [all_sliding, all_recurrent])
def test_the_caches_keep_only_snapshots(bough, folder, tmp_path, make):
    check_caches(bough, folder, make(tmp_path), "lookup")
    assert {path.suffix for path in entries(folder)} == {".state"}


def test_with_a_drafter_that_has_pages(bough, folder, tmp_path):
    check_caches(bough, folder, all_sliding(tmp_path), pair("assistant")[1])


def test_a_reply_depends_only_on_what_the_windows_reach(bough, tmp_path):
    """RoPE is relative, so tokens out of reach can be cut off. The long prompt wraps the ring."""
    prompt, reach = message(random.Random(1), 1400), LAYERS * (WINDOW - 1) + 1
    with Server(bough, all_sliding(tmp_path)) as server:
        assert "0 B per token" in server.log
        whole, cut, too_short = (
            ask(server, prompt[-length:], 1, temperature=0)[0]["logprobs"]["top_logprobs"][0]
            for length in (len(prompt), reach, WINDOW)
        )
    assert cut == pytest.approx(whole, abs=0.01) and too_short != pytest.approx(whole, abs=0.01)


def test_on_vulkan(bough, lavapipe, folder, tmp_path):
    env = os.environ | lavapipe(4)
    check_caches(bough, folder, all_sliding(tmp_path), "lookup", "--device", "vulkan:0", env=env)

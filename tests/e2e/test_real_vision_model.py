"""A real model reads the text in a picture. It needs a download of 1.8 GB."""

import pytest
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from image_files import saved, user_turn
from PIL import Image, ImageDraw, ImageFont
from serving import Server

QWEN = "Qwen/Qwen3.5-0.8B"
LINES = ["HARBOUR 4172", "velvet otter"]


@pytest.fixture
def qwen():
    try:
        hf_hub_download(QWEN, "config.json")
    except (HfHubHTTPError, LocalEntryNotFoundError) as failure:
        reason = str(failure.__cause__ or failure).strip().splitlines()[0]
        pytest.skip(f"the hub does not give {QWEN}: {reason}")
    return snapshot_download(QWEN, allow_patterns=["*.json", "*.jinja", "*.safetensors"])


def test_qwen_reads_a_sign(release, qwen):
    sign, font = Image.new("RGB", (520, 200), "white"), ImageFont.load_default(56)
    ImageDraw.Draw(sign).multiline_text((30, 30), "\n".join(LINES), "black", font, spacing=16)
    messages = [user_turn(saved(sign), "Write out the text in this image.")]
    with Server(release, qwen, "--ctx", 1024, "--draft", "off") as server:
        reply = server.client.chat.completions.create(
            model="any", messages=messages, temperature=0, max_tokens=60
        )
    text = reply.choices[0].message.content.lower()
    assert all(line.lower() in text for line in LINES), text

"""Image files for tests, and chats that hold them."""

import base64
import io
import struct
import zlib

import numpy as np
from PIL import Image

CHAT = "/v1/chat/completions"


def picture(seed=0, size=(70, 45), mode="RGB"):
    """Smooth patches of colour, with no symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 7, len(mode)), dtype=np.uint8)
    return Image.frombytes(mode, (7, 5), coarse.tobytes()).resize(size, Image.Resampling.BICUBIC)


def saved(image, kind="PNG", **settings):
    out = io.BytesIO()
    image.save(out, kind, **settings)
    return out.getvalue()


def encoded(contents):
    return base64.b64encode(contents).decode()


def data_url(contents):
    return "data:image/png;base64," + encoded(contents)


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png_file(size, depth, colours, lines, interlaced=False, before=b"", after=b""):
    """What Pillow cannot write. `before` and `after` are chunks around the pixels."""
    header = struct.pack(">IIBBBBB", *size, depth, colours, 0, 0, interlaced)
    pixels = png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + line for line in lines)))
    chunks = png_chunk(b"IHDR", header) + before + pixels + after + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def image_part(contents):
    return {"type": "image_url", "image_url": {"url": data_url(contents)}}


def image_block(contents):
    source = {"type": "base64", "media_type": "image/png", "data": encoded(contents)}
    return {"type": "image", "source": source}


def input_image(contents):
    return {"type": "input_image", "image_url": data_url(contents), "detail": "auto"}


def user_turn(*items):
    """Bytes are an image."""
    content = [
        image_part(item) if isinstance(item, bytes) else {"type": "text", "text": item}
        for item in items
    ]
    return {"role": "user", "content": content}


def ask(server, messages, **fields):
    """The reply with its logprobs to the last digit, and the usage."""
    usual = {"max_tokens": 8, "temperature": 0, "ignore_eos": True, "logprobs": True}
    reply = server.post(CHAT, messages=messages, **usual | fields)
    return reply["choices"][0], reply["usage"]

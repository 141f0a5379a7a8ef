"""What make_vision_models.py and the tests of vision towers must do alike."""

import hashlib

import numpy as np
from numpy.typing import NDArray


def draw(width: int, height: int) -> NDArray[np.uint8]:
    """Ramps, noise, and black and white squares that make a filter overshoot. Integers only."""
    y, x, channel = np.indices((height, width, 3), np.int64, sparse=True)
    noise = (x * 7919 + y * 104729 + channel * 1299709) ** 2 % 65521 % 48
    ramps = (x * (channel + 1) * 300 // width + y * (3 - channel) * 170 // height) % 208
    square = (x * 7 // width + 3 * (y * 5 // height) + width) % 8
    return np.where(square < 2, square * 255, ramps + noise).astype(np.uint8)


def digest(values: NDArray[np.generic]) -> str:
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]


def digest_of_patches(patches: NDArray[np.float32]) -> str:
    """Whatever their order, which is each engine's own."""
    return digest(np.array(sorted(map(digest, patches)), "S"))

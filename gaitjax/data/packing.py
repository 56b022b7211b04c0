"""`images.pack` and `images.unpack` on the host, where a walk of a new length needs no new program."""

import numpy as np

from gaitjax.images.bits import FRAMES_PER_WORD


def unpacked(words: np.ndarray) -> np.ndarray:
    """One frame for each bit."""
    time_last = np.ascontiguousarray(np.moveaxis(words, 0, -1), "<u4").view(np.uint8)
    return np.moveaxis(np.unpackbits(time_last, axis=-1, bitorder="little"), -1, 0).view(bool)


def packed(bits: np.ndarray) -> np.ndarray:
    """The last word is filled with blank frames."""
    padded = np.pad(bits, [(0, -len(bits) % FRAMES_PER_WORD)] + [(0, 0)] * (bits.ndim - 1))
    packed = np.packbits(np.moveaxis(padded, 0, -1), axis=-1, bitorder="little")
    return np.ascontiguousarray(np.moveaxis(np.ascontiguousarray(packed).view("<u4"), -1, 0))

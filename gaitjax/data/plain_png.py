"""PNGs as the datasets have them: 8-bit grey, and small on disk. kornia-rs decodes them in a third of Pillow's time."""

import os
import re

import kornia_rs
import numpy as np
from jaxtyping import UInt8

from gaitjax.data import tree
from gaitjax.data.catalog import MOST_PIXELS

_HEADER = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR(....)(....)\x08\0\0\0\0", re.DOTALL)
_MOST_BYTES = 1 << 16


def read(file: str | tree.File) -> UInt8[np.ndarray, "height width"] | None:
    """None for a file of any other kind, or a damaged one: `Image.open` is the judge of those."""
    content = file.getvalue() if isinstance(file, tree.Held) else _first_bytes(file)
    if not (header := _HEADER.match(content)) or b"acTL" in content:  # which marks an animation
        return None
    width, height = map(int.from_bytes, header.groups())
    if width * height > MOST_PIXELS:
        return None
    try:
        return kornia_rs.io.decode_image_png_u8(content, (height, width), "mono")[..., 0]
    except Exception:  # it raises no narrower kind
        return None


def _first_bytes(file: str | os.DirEntry) -> bytes:
    descriptor = os.open(file, os.O_RDONLY)
    try:
        return os.read(descriptor, _MOST_BYTES)
    finally:
        os.close(descriptor)

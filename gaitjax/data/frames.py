"""Reading a walk's files as binary masks, each at its place in time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, UInt8
from PIL import Image

from gaitjax.data import pickles, tree
from gaitjax.data.catalog import Reason, Skip, Walk
from gaitjax.errors import InputError

MOST_FRAMES = 5000
MOST_PIXELS = 4096 * 4096
_LONGEST_GAP = 64  # longer than a gait cycle, so a longer gap would change nothing
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM")
_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)

Mask: TypeAlias = Bool[np.ndarray, "height width"]


def read_masks(walk: Walk, skipped: list[Skip]) -> Iterator[Mask | None]:
    """Each frame in turn, or None where one is missing or unreadable. Unreadable files join `skipped`."""
    if walk.storage == "pickle":
        frames = pickles.read_walk(walk.path)
        _check_length(len(frames))
        lightest = frames.max(initial=0)
        yield from frames > (lightest / 2 if frames.dtype.kind == "f" else lightest // 2)
        return
    _check_length(walk.files)
    files = tree.files_in(walk.path, tree.IMAGE_SUFFIXES)
    for entry, missing in zip(files, _missing_before([entry.name for entry in files]), strict=True):
        yield from [None] * missing
        try:
            mask = to_mask(_read_levels(entry.path))
        except _UNREADABLE as error:
            skipped.append(Skip(entry.path, Reason.unreadable_frame.name, 1, _brief(error)))
            mask = None
        yield mask


def read_gei(path: str, size: int) -> UInt8[np.ndarray, "size size"]:
    """A ready-made GEI, scaled to `size` rows and centred as an aligned frame is."""
    try:
        levels = _read_levels(path)
    except _UNREADABLE as error:
        raise InputError(_brief(error)) from None
    image = Image.fromarray((levels >> 8 if levels.max() > 255 else levels).astype(np.uint8))
    side = image.height
    square = image.crop(((image.width - side) // 2, 0, (image.width - side) // 2 + side, side))
    return np.asarray(square.resize((size, size), Image.Resampling.BILINEAR))


def to_mask(levels: np.ndarray) -> Mask:
    """Cut halfway between the darkest and lightest level. The background is whatever fills the frame's corners."""
    darkest, lightest = int(levels.min()), int(levels.max())
    mask = levels > (darkest + lightest) // 2
    sample, quarter = levels[::4, ::4], (lightest - darkest) / 4
    if np.count_nonzero((sample > darkest + quarter) & (sample < lightest - quarter)) > 0.15 * sample.size:
        raise InputError("mostly grey, as a photograph is, and not a silhouette")
    light_corners = mask[[0, 0, -1, -1], [0, -1, 0, -1]].sum()
    return ~mask if light_corners >= 3 and mask.mean() > 0.5 else mask


def _read_levels(path: str) -> np.ndarray:
    """One number a pixel, from whichever channel holds the picture."""
    with Image.open(path, formats=_FORMATS) as image:
        if image.width * image.height > MOST_PIXELS:
            raise InputError(f"{image.width}x{image.height} is over the limit of {MOST_PIXELS:,} pixels")
        if image.mode in ("1", "L", "I", "I;16", "I;16B"):
            return np.asarray(image.convert("L") if image.mode == "1" else image)
        red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
    return alpha if alpha.min() < alpha.max() else np.maximum(np.maximum(red, green), blue)


def _missing_before(names: list[str]) -> list[int]:
    """How many frames the numbering skips before each file. Numbering in tens or milliseconds skips none."""
    numbers = [re.findall(r"\d{1,15}", Path(name).stem) for name in names]
    if len(names) < 2 or not all(numbers):
        return [0] * len(names)
    steps = np.diff([int(found[-1]) for found in numbers])
    usual = np.quantile(steps[steps > 0], 0.25, method="lower") if (steps > 0).any() else 1
    return [0, *(np.round(steps / usual) - 1).clip(0, _LONGEST_GAP).astype(int).tolist()]


def _check_length(frames: int) -> None:
    if frames > MOST_FRAMES:
        raise InputError(f"{frames:,} frames, over the limit of {MOST_FRAMES:,} a walk")


def _brief(error: Exception) -> str:
    return "damaged, or not an image" if isinstance(error, Image.UnidentifiedImageError) else str(error)

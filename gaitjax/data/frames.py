"""Reading a walk's files as binary masks, each at its place in time."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, UInt8
from PIL import Image

from gaitjax.data import pickles, plain_png, tree
from gaitjax.data.appearance import DEEP_MODES, FORMATS, MOST_GREY, UNREADABLE
from gaitjax.data.catalog import MOST_PIXELS, Reason, Skip, Walk
from gaitjax.errors import InputError

MOST_FRAMES = 5000
_LONGEST_GAP = 64  # longer than a gait cycle, so a longer gap would change nothing
_MOST_FILES_A_FRAME = 5
_NUMBERS = re.compile(r"(\d+)")

type Mask = Bool[np.ndarray, "height width"]


def read_masks(walk: Walk, skipped: list[Skip], held: tree.HeldFiles = None) -> Iterator[Mask | None]:
    """Each frame in turn, or None where one is missing or unreadable. Unreadable files join `skipped`."""
    if walk.storage == "pickle":
        pickled = pickles.read_walk(walk.path, held)
        _check_length(pickled.shape[0])
        _check_size(*pickled.shape[1:])
        frames = np.frombuffer(pickled.buffer, pickled.dtype).reshape(pickled.stored).transpose(pickled.axes)
        yield from _on_dark(_lighter_half(frames, 0, frames.max().item()))
        return
    files = _one_a_frame(tree.files_in(walk.path, tree.IMAGE_SUFFIXES, held), skipped)
    gaps = _missing_before([entry.name for entry in files])
    _check_length(len(files) + sum(gaps))
    for entry, missing in zip(files, gaps, strict=True):
        yield from [None] * missing
        try:
            mask = to_mask(_read_levels(entry))
        except UNREADABLE as error:
            skipped.append(Skip(entry.path, Reason.unreadable_frame.name, 1, brief(error)))
            mask = None
        yield mask


def read_gei(file: str | tree.File, size: int) -> UInt8[np.ndarray, "size size"]:
    """A ready-made GEI, scaled to `size` rows and centred as an aligned frame is."""
    try:
        levels = _read_levels(file)
    except UNREADABLE as error:
        raise InputError(brief(error)) from None
    white = 65535 if levels.max() > 255 else 1 if levels.dtype.kind == "f" and levels.max() <= 1 else 255
    image = Image.fromarray(np.rint(levels * (255 / white)).clip(0, 255).astype(np.uint8))
    side = image.height
    square = image.crop(((image.width - side) // 2, 0, (image.width - side) // 2 + side, side))
    return np.asarray(square.resize((size, size), Image.Resampling.BILINEAR))


def spread_evenly(most: int, length: int) -> np.ndarray:
    """Up to `most` places among `length`: the middles of equal stretches, since a walk's ends may cut the body.

    >>> spread_evenly(3, 12).tolist(), spread_evenly(3, 2).tolist(), spread_evenly(3, 0).tolist()
    ([2, 6, 10], [0, 1], [])
    """
    count = min(most, length)
    return (2 * np.arange(count) + 1) * length // (2 * count or 1)


def to_mask(levels: np.ndarray) -> Mask:
    """Cut halfway between the darkest and lightest level. The background is whatever fills the frame's border."""
    if levels.dtype == np.uint8 and (levels + 1).max() <= 1:  # only 0 and 255, as most masks are
        return _on_dark(levels > 0)
    darkest, lightest = levels.min().item(), levels.max().item()
    sample, quarter = levels[::4, ::4], (lightest - darkest) / 4
    if np.count_nonzero((sample > darkest + quarter) & (sample < lightest - quarter)) > MOST_GREY * sample.size:
        raise InputError("mostly grey, as a photograph is, and not a silhouette")
    return _on_dark(_lighter_half(levels, darkest, lightest))


def _on_dark(light: Bool[np.ndarray, "*time height width"]) -> Bool[np.ndarray, "*time height width"]:
    border = light.reshape(*light.shape[:-2], -1).take(_border(*light.shape[-2:]), axis=-1)
    return ~light if 2 * np.count_nonzero(border) > border.size else light


@lru_cache(64)
def _border(height: int, width: int) -> np.ndarray:
    rows, columns = np.arange(height) * width, np.arange(width)
    return np.concatenate([columns, columns + rows[-1], rows, rows + columns[-1]])


def _lighter_half(levels: np.ndarray, darkest: float, lightest: float) -> np.ndarray:
    # Comparing whole numbers with a fraction would convert every pixel to a float.
    return levels > ((darkest + lightest) / 2 if levels.dtype.kind == "f" else (darkest + lightest) // 2)


@contextmanager
def open_frame(file: str | tree.File) -> Iterator[Image.Image]:
    """One picture of a known format and a bearable size, not yet decoded."""
    with Image.open(file, formats=FORMATS) as image:
        _check_size(image.height, image.width)
        if image.format != "MPO" and getattr(image, "is_animated", False):  # a camera's MPO only adds a preview
            raise InputError("several pictures in one file, where a frame is one")
        yield image


def _read_levels(file: str | tree.File) -> np.ndarray:
    """One number a pixel: the opacity where it varies, and otherwise the brightness."""
    if (levels := plain_png.read(file)) is not None:
        return levels
    with open_frame(file) as image:
        if image.mode in ("L", *DEEP_MODES):
            return np.asarray(image)
        if not image.has_transparency_data:
            return np.asarray(image.convert("L"))
        brightness, opacity = map(np.asarray, image.convert("LA").split())
    return opacity if opacity.min() < opacity.max() else brightness


def _one_a_frame(files: list[tree.File], skipped: list[Skip]) -> list[tree.File]:
    """Without `5 (1).png`, `Copy of 5.png` and `5.jpg`, if there is a `5.png`. They join `skipped`."""
    stems = [file.name.rpartition(".")[0] for file in files]
    present, by_frame = set(stems), defaultdict(list)
    for stem, file in zip(stems, files, strict=True):
        # Each language has its own words for a copy, but all put them before or after the whole name.
        shorter = (part for cut in re.finditer(r"[ (]", stem) for part in (stem[: cut.start()], stem[cut.end() :]))
        by_frame[next(filter(present.__contains__, shorter), stem)].append(file)
    spare = set()
    for group in by_frame.values():
        if 1 < len(group) <= _MOST_FILES_A_FRAME:  # more are a series, as a browser numbers its downloads of one name
            group.sort(key=lambda file: (file.name.lower().endswith((".jpg", ".jpeg")), len(file.name)))
            spare.update(group[1:])
    skipped += [Skip(file.path, Reason.second_file.name) for file in files if file in spare]
    return [file for file in files if file not in spare]


def _missing_before(names: list[str]) -> list[int]:
    """How many frames the numbering skips before each file. Numbering in tens or milliseconds skips none."""
    split = [_NUMBERS.split(name.rpartition(".")[0].lower()) for name in names]
    steps = np.array([_step(*pair) for pair in pairwise(split)], float)
    if not len(growing := steps[steps > 0]):
        return [0] * len(names)
    usual = np.sort(growing)[(len(growing) - 1) // 4]
    return [0, *(np.round(steps / usual) - 1).clip(0, _LONGEST_GAP).astype(int).tolist()]


def _step(before: list[str], after: list[str]) -> int:
    """By how much the last number that changes grows from one name to the next, or 0 if the names are not alike."""
    if before[::2] != after[::2]:
        return 0
    changes = [int(new) - int(old) for old, new in zip(before[1::2], after[1::2], strict=True) if new != old]
    return next(filter(None, reversed(changes)), 0)


def _check_length(frames: int) -> None:
    if frames > MOST_FRAMES:
        raise InputError(f"{frames:,} frames, over the limit of {MOST_FRAMES:,} a walk")


def _check_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise InputError(f"{width}x{height} is over the limit of {MOST_PIXELS:,} pixels")


def brief(error: Exception) -> str:
    """Why an image cannot be read, without its path."""
    return "damaged, or not an image" if isinstance(error, Image.UnidentifiedImageError) else str(error)

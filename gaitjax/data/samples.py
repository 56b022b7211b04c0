"""Records to what a model takes: an energy image or a packed clip for each walk, or a few of its frames."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8, UInt32
from PIL import Image

from gaitjax.data.energy import Recipe, energy_images
from gaitjax.data.records import Record
from gaitjax.images.bits import FRAMES_PER_WORD


class Samples(NamedTuple):
    """One row a walk or a frame. `walks` numbers the walk that each row comes from, and never falls."""

    x: np.ndarray
    walks: Int[np.ndarray, " rows"]


def walk_of_each_row(frames: Sequence[int], recipe: Recipe) -> Int[np.ndarray, " rows"]:
    """`Samples.walks`, for walks that have this many usable frames."""
    return np.repeat(np.arange(len(frames)), np.minimum(frames, recipe.frames if recipe.by_frame else 1))


def samples(
    records: Iterable[Record], frames: Sequence[int], recipe: Recipe, factors: np.ndarray | None = None
) -> Samples:
    """`frames` counts each record's usable frames. `factors` is as in `energy_images`."""
    walks = walk_of_each_row(frames, recipe)
    if not recipe.by_frame and recipe.kind != "clip":
        return Samples(energy_images(records, len(frames), recipe, factors).images, walks)
    x, filled = np.empty(0), 0
    for record in records:
        rows = chosen_frames(record, recipe) if recipe.by_frame else _clip(record, recipe)[None]
        if not filled:
            x = np.empty((len(walks), *rows.shape[1:]), rows.dtype)
        x[filled : filled + len(rows)] = rows
        filled += len(rows)
    return Samples(x, walks)


def chosen_frames(record: Record, recipe: Recipe) -> UInt8[np.ndarray, "frames height width ..."]:
    """Up to `recipe.frames` usable frames, spread evenly over the walk, and none of them twice."""
    count = min(recipe.frames, record.frames)
    places = (2 * np.arange(count) + 1) * record.frames // (2 * count)
    if recipe.kind == "rgb":
        frames = record.pixels[places]
    else:
        words, bits = np.divmod(_usable(record)[places], FRAMES_PER_WORD)
        frames = (record.pixels[words] >> bits.astype(np.uint32)[:, None, None] & 1).astype(np.uint8) * np.uint8(255)
    if recipe.size not in (0, frames.shape[1]):
        size = recipe.size, recipe.size
        frames = np.array([Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR) for frame in frames])
    return frames[:, :, recipe.columns(frames.shape[2])]


def _clip(record: Record, recipe: Recipe) -> UInt32[np.ndarray, "words height width"]:
    """The stretch of `recipe.frames` with the most usable frames, still packed. The others are blank."""
    length = -(-recipe.frames // FRAMES_PER_WORD)
    start = int(np.convolve(np.bitwise_count(record.valid), np.ones(min(length, len(record.valid))), "valid").argmax())
    words = (record.pixels & record.valid[:, None, None])[start : start + length]
    return np.pad(words[:, :, recipe.columns(words.shape[2])], ((0, length - len(words)), (0, 0), (0, 0)))


def _usable(record: Record) -> np.ndarray:
    return np.flatnonzero(np.unpackbits(record.valid.astype("<u4").view(np.uint8), bitorder="little"))

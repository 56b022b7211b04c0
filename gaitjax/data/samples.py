"""Records to the rows that a model takes: one for each walk, or for some of its cycles or frames."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Int, UInt, UInt8, UInt32
from PIL import Image

from gaitjax.data.energy import Recipe, energy_images
from gaitjax.data.frames import spread_evenly
from gaitjax.data.packing import unpacked
from gaitjax.data.records import Record
from gaitjax.images.bits import FRAMES_PER_WORD

_USUAL_CYCLE = 28  # frames, for a walk whose own period was not found


def walk_of_each_row(frames: Sequence[int], recipe: Recipe) -> Int[np.ndarray, " rows"]:
    """The walk behind each row of `samples`, for walks that have this many usable frames."""
    most = {"walks": 1, "cycles": recipe.cycles, "frames": recipe.frames}[recipe.unit]
    return np.repeat(np.arange(len(frames)), np.minimum(frames, most))


def samples(
    records: Iterable[Record], frames: Sequence[int], recipe: Recipe, factors: np.ndarray | None = None
) -> UInt[np.ndarray, "rows ..."]:
    """`frames` counts each record's usable frames. `factors` has one for each, as in `energy_images`."""
    walks = walk_of_each_row(frames, recipe)
    if recipe.unit != "frames" and recipe.kind != "clips":
        if recipe.unit == "cycles":
            records = (cycle for record in records for cycle in _cycles(record, recipe.cycles))
        scale = None if factors is None else np.asarray(factors)[walks]
        return energy_images(records, len(walks), recipe, scale).images
    x, filled = np.empty(0, np.uint8), 0
    for record in records:
        rows = _clip(record, recipe)[None] if recipe.kind == "clips" else _frames(record, recipe)
        if not filled:
            x = np.empty((len(walks), *rows.shape[1:]), rows.dtype)
        x[filled : filled + len(rows)] = rows
        filled += len(rows)
    return x


def rows_of(walks: Sequence[Record], recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """A model's input for some records, and the record behind each of its rows."""
    frames = [record.frames for record in walks]
    return samples(walks, frames, recipe), walk_of_each_row(frames, recipe)


def _frames(record: Record, recipe: Recipe) -> UInt8[np.ndarray, "frames height width ..."]:
    """Up to `recipe.frames` usable frames, spread evenly over the walk, and none of them twice."""
    places = spread_evenly(recipe.frames, record.frames)
    if recipe.kind == "rgb":
        frames = record.pixels[places]
    else:
        words, bits = np.divmod(np.flatnonzero(unpacked(record.valid))[places], FRAMES_PER_WORD)
        frames = (record.pixels[words] >> bits.astype(np.uint32)[:, None, None] & 1).astype(np.uint8) * np.uint8(255)
    if recipe.size not in (0, frames.shape[1]):
        size = recipe.size, recipe.size
        frames = np.array([Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR) for frame in frames])
    return frames[:, :, recipe.columns(frames.shape[2])]


def _clip(record: Record, recipe: Recipe) -> UInt32[np.ndarray, "words height width"]:
    """The middle usable frames. A walk that has too few goes on by repeating its last whole cycles."""
    usable, pixels = np.flatnonzero(unpacked(record.valid)), record.pixels[:, :, recipe.columns(record.pixels.shape[2])]
    usable = usable[max(0, len(usable) - recipe.frames) // 2 :][: recipe.frames]
    repeated = len(usable) % record.period if 0 < record.period <= len(usable) else 0
    sources = np.concatenate([usable, np.resize(usable[repeated:], recipe.frames - len(usable))])
    (words, bits), (to_words, to_bits) = (np.divmod(at, FRAMES_PER_WORD) for at in (sources, np.arange(len(sources))))
    # Frames that follow one another within a word, before and after, move together in one shift.
    starts = np.flatnonzero((np.diff(sources, prepend=-2) != 1) | (bits == 0) | (to_bits == 0))
    clip = np.zeros((recipe.frames // FRAMES_PER_WORD, *pixels.shape[1:]), np.uint32)
    for at, count in zip(starts, np.diff(starts, append=len(sources)).tolist(), strict=True):
        clip[to_words[at]] |= (pixels[words[at]] >> int(bits[at]) & (1 << count) - 1) << int(to_bits[at])
    return clip


def _cycles(record: Record, count: int) -> Iterator[Record]:
    """Stretches of one period's worth of usable frames, from the walk's first to its last. They may overlap."""
    usable, length = unpacked(record.valid), record.period or _USUAL_CYCLE
    place = np.cumsum(usable) - 1
    starts = np.linspace(0, max(0, record.frames - length), min(count, record.frames)).astype(int)
    for start in starts:
        valid = np.packbits(usable & (place >= start) & (place < start + length), bitorder="little").view("<u4")
        first, last = np.flatnonzero(valid)[[0, -1]]
        yield Record(record.pixels[first : last + 1], valid[first : last + 1], 0)

"""One walk's files to one record: aligned silhouettes packed 32 to a word, a ready-made GEI, or a few RGB frames."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gaitjax.data import aligning, frames, tree
from gaitjax.data.catalog import COLOUR, Reason, Skip, Walk
from gaitjax.data.packing import packed, unpacked
from gaitjax.data.timing import nearest_frames
from gaitjax.errors import InputError
from gaitjax.images.cycle import packed_period
from gaitjax.traces import kept_jit

_PERIOD_WORDS = 4  # about five cycles
_period = kept_jit(packed_period)


class Record(NamedTuple):
    """`pixels` is (words, size, size) uint32 under the packed mask `valid`, or a GEI: (1, size, size) uint8.

    In colour it is (frames, size, size, 3) uint8, with a 1 in `valid` for each frame.
    """

    pixels: np.ndarray
    valid: np.ndarray
    period: int

    @property
    def frames(self) -> int:
        """How many frames are usable. A GEI counts as one."""
        return int(np.bitwise_count(self.valid).sum())

    @property
    def is_sequence(self) -> bool:
        """Whether it holds silhouettes in time, and is neither a GEI nor in colour."""
        return self.pixels.dtype == np.uint32


def prepare(walk: Walk, size: int, held: tree.HeldFiles = None) -> tuple[Record | None, list[Skip]]:
    """The walk's record, unless nothing in it is usable, and what was left out."""
    skipped: list[Skip] = []
    try:
        if walk.storage == "gei":
            gei = frames.read_gei(held[0] if held else walk.path, size)
            record = Record(gei[None], np.array([gei.any()], np.uint32), 0)
        elif walk.storage in COLOUR:
            from gaitjax.data import footage  # which imports the simulator

            pixels = footage.read_colour(walk, size, skipped, held)
            record = Record(pixels, np.ones(len(pixels), np.uint32), 0)
        else:
            record, counts = _aligned(_masks(walk, skipped, held), size)
            skipped += [Skip(walk.path, reason.name, count) for reason, count in counts.items() if count]
    except (InputError, OSError) as error:
        return None, [Skip(walk.path, Reason.unreadable_walk.name, 1, str(error))]
    if record.frames:
        return record, skipped
    reason = Reason.nobody_moves if walk.storage in COLOUR else Reason.no_frames
    return None, [*skipped, Skip(walk.path, reason.name)]


def _masks(walk: Walk, skipped: list[Skip], held: tree.HeldFiles) -> Iterable[np.ndarray | None]:
    if walk.storage != "simulated":
        return frames.read_masks(walk, skipped, held)
    from gaitjax.data import simulated  # here, because its SciPy would add a fifth to the time of an `identify`

    return simulated.render(walk)


def from_masks(masks: Iterable[np.ndarray | None], size: int) -> Record:
    """The record of a camera's frames, with None for each that is missing. It may have no usable frame."""
    return _aligned(masks, size)[0]


def mirrored(record: Record) -> Record:
    """What the same walk in the other direction would have given."""
    pixels = np.ascontiguousarray(record.pixels[:, :, ::-1])
    return _with_period(pixels, record.valid) if record.is_sequence else record._replace(pixels=pixels)


def retimed(record: Record, step: float) -> Record:
    """The nearest frame to every `step` frames: what a camera of another frame rate would have given."""
    shown, valid = unpacked(record.pixels), unpacked(record.valid)
    first, last = np.flatnonzero(valid)[[0, -1]]
    chosen = first + nearest_frames(last - first + 1, step)
    return _with_period(packed(shown[chosen]), packed(valid[chosen]))


def _aligned(masks: Iterable[np.ndarray | None], size: int) -> tuple[Record, dict[Reason, int]]:
    pixels, valid, left_out = aligning.aligned(masks, size)
    return _with_period(pixels, valid), left_out


def _with_period(pixels: np.ndarray, valid: np.ndarray) -> Record:
    missing = max(0, _PERIOD_WORDS - len(pixels))
    coarse = np.pad(pixels[:_PERIOD_WORDS, ::2, ::2], ((0, missing), (0, 0), (0, 0)))
    return Record(pixels, valid, int(_period(coarse, np.pad(valid[:_PERIOD_WORDS], (0, missing)))))

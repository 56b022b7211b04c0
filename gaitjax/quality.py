"""What can be measured of one walk without a model: its rhythm, and whether it is fit to be judged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from gaitjax.data.packing import unpacked
from gaitjax.data.records import Record
from gaitjax.data.timing import FRAME_RATE

ONE_STEP, ONE_CYCLE = 10, 18
"""The fewest frames in which a quick walker takes a step, and two, at the rate to which every walk is brought."""

# A pair holds the limit for a poor walk, then for an unusable one.
_LEAST_UNBROKEN = 0.8, 0.4  # usable frames that follow another
_MOST_CHANGE = 0.4, 0.6  # pixels that change from frame to frame, over the body's. Walking gives 0.05 to 0.35
_LEAST_MOTION = 0.06  # the same between any two frames. Even seen from the front, walking gives 0.12
_MOST_FILL = 0.45  # of the square on the body's height. People fill about a fifth
_LEAST_SWING = 0.08  # the deviation of the distance between the feet, over the height, seen from the side


class Quality(NamedTuple):
    """`quality` is "good", "poor" or "unusable", and `reason` says why it is not good.

    A cycle is two steps, and `cadence` is in steps a minute. What could not be measured is None.
    """

    quality: str
    reason: str | None = None
    cycles: float | None = None
    cycle_seconds: float | None = None
    cadence: float | None = None


def assess(records: Sequence[Record], fewest_frames: int) -> Quality:
    """Judge a walk from its record and that of its mirror image, or from none if nothing could be read."""
    if not records:
        return Quality("unusable", "no usable frame. The whole body must be in the picture, clear of its edges.")
    record = records[0]
    if record.frames < fewest_frames:
        return Quality("unusable", f"too few usable frames ({record.frames} of {fewest_frames}). Film a longer walk.")
    if not record.is_sequence:
        return Quality("good")
    frames, valid = unpacked(record.pixels), unpacked(record.valid)
    if fault := _fault(frames, valid, severe=True):
        return Quality("unusable", fault)
    fault = _fault(frames, valid, severe=False)
    if not (periods := [each.period for each in records if each.period]):
        return Quality("poor", fault or "no gait cycle was found. Film two cycles or more of steady walking.")
    period = sum(periods) / len(periods)
    period *= 2 if _is_one_step(frames, valid, period) else 1
    if record.frames < period:
        fault = fault or "less than one gait cycle. Film a longer walk."
    seconds = period / FRAME_RATE
    measures = round(record.frames / period, 1), round(seconds, 2), round(120 / seconds, 1)
    return Quality("poor" if fault else "good", fault, *measures)


def _fault(frames: Bool[np.ndarray, "time size size"], valid: Bool[np.ndarray, " time"], severe: bool) -> str | None:
    following, energy = valid[1:] & valid[:-1], frames[valid].mean(axis=0)
    if following.sum() < _LEAST_UNBROKEN[severe] * (valid.sum() - 1):
        return "broken by missing frames. Keep the walker in view, against a background that they stand out from."
    # The mean, because a slow camera's frames are repeated and most pairs then do not differ.
    if (frames[1:] ^ frames[:-1])[following].sum() > _MOST_CHANGE[severe] * following.sum() * energy.sum():
        return "broken: the silhouette leaps from frame to frame. Film against a plainer, steadier background."
    if energy.mean() > _MOST_FILL:
        return "not the shape of one upright person. Film one walker at a time."
    if (2 * energy * (1 - energy)).sum() < _LEAST_MOTION * energy.sum():
        return "the limbs do not move. Film someone walking."
    return None


def _is_one_step(frames: Bool[np.ndarray, "time size size"], valid: Bool[np.ndarray, " time"], period: float) -> bool:
    """From the side both steps look alike, so a slow walker's step passes for a cycle.

    Half a cycle after the feet are furthest apart they are so again. Half a step after, they are together.
    """
    size, half = frames.shape[1], round(period / 2)
    columns = frames[:, 3 * size // 4 :].any(axis=1)
    apart = 1 - (columns.argmax(axis=1) + columns[:, ::-1].argmax(axis=1)) / size
    swing, paired = apart - apart[valid].mean(), valid[half:] & valid[:-half]
    variance = swing[valid].var()
    return bool(variance > _LEAST_SWING**2 and (swing[half:] @ (swing[:-half] * paired)) < -variance * paired.sum() / 2)

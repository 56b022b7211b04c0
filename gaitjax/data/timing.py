"""The one frame rate at which walks are stored and judged, and how another is brought to it. Needs no JAX."""

import numpy as np
from jaxtyping import Int

from gaitjax.errors import InputError

FRAME_RATE = 25.0
"""Frames a second of CASIA-B, OU-MVLP and the simulator."""

_SLOWEST, _FASTEST = 5, 1000


def nearest_frames(count: int, step: float) -> Int[np.ndarray, " chosen"]:
    """Of `count` frames, the nearest to every `step` frames.

    >>> nearest_frames(7, 30 / 25).tolist(), nearest_frames(3, 0.5).tolist()
    ([0, 1, 2, 4, 5, 6], [0, 1, 1, 2, 2])
    """
    return (np.arange(0, count - 0.5, step) + 0.5).astype(int)


def check_rate(rate: float, source: str) -> None:
    """`source` names the rate in the message."""
    if not _SLOWEST <= rate <= _FASTEST:
        raise InputError(f"{source} is {rate:g}. Gait needs from {_SLOWEST} to {_FASTEST} frames a second.")

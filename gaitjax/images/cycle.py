"""The length of the gait cycle, from how a walk resembles itself a while later."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int

from gaitjax.images.energy import Frames, Valid, gei

_FEWEST_PAIRS = 6
_WEAKEST_PEAK = 0.1


def gait_period(frames: Frames, valid: Valid = None, *, shortest: int = 18, longest: int = 42) -> Int[Array, ""]:
    """Frames in one cycle (two steps) of aligned silhouettes, or 0 where none can be found.

    The period is the first strong peak of the autocorrelation. Seen from the side a walk also repeats
    after one step, so `shortest` must be longer than a step: the defaults suit 25 to 30 frames a second.
    """
    frames = jnp.asarray(frames, jnp.float32)
    valid = jnp.ones(len(frames), bool) if valid is None else jnp.asarray(valid, bool)
    motion = jnp.where(valid[:, None, None], frames - gei(frames, valid), 0).reshape(len(frames), -1)
    products = jnp.matmul(motion, motion.T, precision="highest")

    lags = jnp.arange(shortest - 1, longest + 2)
    time = jnp.arange(len(frames))
    later = (time + lags[:, None]).clip(max=len(frames) - 1)
    paired = valid & valid[later] & (time + lags[:, None] < len(frames))
    power = jnp.diag(products)
    shared = (2 * products[time, later] * paired).sum(axis=1)
    correlation = shared / jnp.maximum(((power + power[later]) * paired).sum(axis=1), 1e-9)

    measured = paired.sum(axis=1) >= _FEWEST_PAIRS
    middle = correlation[1:-1]
    peaks = measured[:-2] & measured[2:] & (middle > correlation[:-2]) & (middle >= correlation[2:])
    peaks &= (middle >= _WEAKEST_PEAK) & (middle >= 0.85 * jnp.where(peaks, middle, 0).max())
    return jnp.where(peaks.any(), shortest + peaks.argmax(), 0)


def whole_cycles(valid: Bool[ArrayLike, " time"], period: Int[ArrayLike, ""]) -> Bool[Array, " time"]:
    """`valid` narrowed to the middle stretch of whole cycles, or as it is when `period` is 0 or too long.

    >>> whole_cycles(jnp.ones(8, bool), 3).astype(int).tolist()
    [0, 1, 1, 1, 1, 1, 1, 0]
    """
    valid = jnp.asarray(valid, bool)
    time = jnp.arange(len(valid))
    first = valid.argmax()
    span = jnp.where(valid, time + 1, 0).max() - first
    spare = jnp.where((period > 0) & (span >= period), span % jnp.maximum(period, 1), 0)
    start = first + spare // 2
    return valid & (time >= start) & (time < start + span - spare)

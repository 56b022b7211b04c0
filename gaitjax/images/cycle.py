"""The length of the gait cycle, from how a walk resembles itself a while later."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int, UInt32

from gaitjax.images.bits import FRAMES_PER_WORD, pack, unpack, window
from gaitjax.images.energy import Frames, Valid, gei, packed_energies

_SHORTEST, _LONGEST = 18, 42
_FEWEST_PAIRS = 6
_WEAKEST_PEAK = 0.1


def gait_period(
    frames: Frames, valid: Valid = None, *, shortest: int = _SHORTEST, longest: int = _LONGEST
) -> Int[Array, ""]:
    """Frames in one cycle (two steps) of aligned silhouettes, or 0 where none can be found.

    The period is the first strong peak of the autocorrelation. Seen from the side a walk also repeats
    after one step, so `shortest` must be longer than a step: the defaults suit 25 to 30 frames a second.
    """
    frames = jnp.asarray(frames, jnp.float32)
    valid = jnp.ones(len(frames), bool) if valid is None else jnp.asarray(valid, bool)
    motion = jnp.where(valid[:, None, None], frames - gei(frames, valid), 0).reshape(len(frames), -1)
    products = jnp.matmul(motion, motion.T, precision="highest")

    lags = jnp.arange(shortest - 1, longest + 2)
    later, paired = _pairs(valid, lags)
    power, shared = jnp.diag(products), products[jnp.arange(len(frames)), later]
    total = ((power + power[later]) * paired).sum(axis=1)
    return _first_peak(2 * (shared * paired).sum(axis=1), total, paired, shortest)


def packed_period(words: UInt32[Array, "words height width"], valid: UInt32[Array, " words"]) -> Int[Array, ""]:
    """`gait_period` of frames and a mask that went through `pack`, by counting the bits in which two frames differ."""
    lags, pixels = np.arange(_SHORTEST - 1, _LONGEST + 2), words.reshape(len(words), -1)
    later, paired = _pairs(unpack(valid), lags)
    power = jnp.square(unpack(pixels) - packed_energies(words, valid).gei.ravel()).sum(axis=1)
    total = ((power + power[later]) * paired).sum(axis=1)

    padded = jnp.pad(pixels, ((0, int(lags[-1]) // FRAMES_PER_WORD + 1), (0, 0)))
    starts = lags[:, None] + FRAMES_PER_WORD * np.arange(len(words))
    shifted = jax.vmap(jax.vmap(partial(window, padded)))(starts)
    differing = jax.lax.population_count((pixels ^ shifted) & jax.vmap(pack)(paired)[..., None]).sum(axis=(1, 2))
    return _first_peak(total - differing, total, paired, _SHORTEST)


def _pairs(valid: Bool[Array, " time"], lags: ArrayLike) -> tuple[Int[Array, "lags time"], Bool[Array, "lags time"]]:
    """The frame that comes each lag after each frame, and whether both are there."""
    later = jnp.arange(len(valid)) + jnp.asarray(lags)[:, None]
    inside = later.clip(max=len(valid) - 1)
    return inside, valid & valid[inside] & (later < len(valid))


def _first_peak(shared: Array, total: Array, paired: Bool[Array, "lags time"], shortest: int) -> Int[Array, ""]:
    correlation, measured = shared / jnp.maximum(total, 1e-9), paired.sum(axis=1) >= _FEWEST_PAIRS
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

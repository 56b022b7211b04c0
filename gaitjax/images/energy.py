"""Energy images: one picture that sums up a walk."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, UInt32

type Frames = Float[ArrayLike, "time height width"]
type Valid = Bool[ArrayLike, " time"] | None
type Image = Float[Array, "height width"]


class Energies(NamedTuple):
    """The three summaries over time from which the other images follow."""

    gei: Image
    afdei: Image
    gei_max: Image


def gei(frames: Frames, valid: Valid = None) -> Image:
    """Gait energy image: the share of the walk for which each pixel is body."""
    frames, valid = _masked(frames, valid)
    return frames.sum(axis=0) / jnp.maximum(valid.sum(), 1)


def frame_differences(frames: Frames, valid: Valid = None) -> tuple[Float[Array, "steps height width"], Array]:
    """|B(t) - B(t - 1)|, and which differences are valid: none is taken across a frame that is missing."""
    frames, valid = _masked(frames, valid)
    return _masked(jnp.abs(jnp.diff(frames, axis=0)), valid[1:] & valid[:-1])


def afdei(frames: Frames, valid: Valid = None) -> Image:
    """Accumulated frame difference energy image: how often each pixel changes from one frame to the next."""
    return gei(*frame_differences(frames, valid))


def gei_max(frames: Frames, valid: Valid = None) -> Image:
    """The pixels that the body covers at any time."""
    return _masked(frames, valid)[0].max(axis=0)


def sobel_edge(image: Float[ArrayLike, "height width"]) -> Image:
    """The length of the 3x3 Sobel gradient, clipped to [0, 1]. Borders are mirrored, as in OpenCV."""
    padded = jnp.pad(jnp.asarray(image, jnp.float32), 1, mode="reflect")
    smooth, slope = padded[:-2] + 2 * padded[1:-1] + padded[2:], padded[2:] - padded[:-2]
    across = smooth[:, 2:] - smooth[:, :-2]
    down = slope[:, :-2] + 2 * slope[:, 1:-1] + slope[:, 2:]
    return jnp.sqrt(jnp.minimum(across**2 + down**2, 1))


def combine(energies: Energies) -> Image:
    """max((GEI + edge of GEI-Max) / 2, AFDEI)."""
    return jnp.maximum((energies.gei + sobel_edge(energies.gei_max)) / 2, energies.afdei)


def cei(frames: Frames, valid: Valid = None) -> Image:
    """Combined energy image: shape, outline and motion in one picture."""
    return combine(Energies(gei(frames, valid), afdei(frames, valid), gei_max(frames, valid)))


def channels(energies: Energies) -> Float[Array, "height width 3"]:
    """Shape, motion and spread as the colours of one picture: GEI, sqrt(AFDEI) and 2 sqrt(GEI (1 - GEI))."""
    spread = 2 * jnp.sqrt(jnp.maximum(energies.gei * (1 - energies.gei), 0))
    return jnp.stack([energies.gei, jnp.sqrt(energies.afdei), spread], axis=-1)


def packed_energies(words: UInt32[Array, "words height width"], valid: UInt32[Array, " words"]) -> Energies:
    """`gei`, `afdei` and `gei_max` of frames and a mask that went through `pack`, by counting bits."""

    def earlier(packed: Array, index: int) -> Array:
        """A word in which each frame's place holds the frame before it."""
        return packed[index] << 1 | packed[index - 1] >> 31 if index else packed[0] << 1

    count = jax.lax.population_count
    indices = range(len(words))
    pairs = [valid[i] & earlier(valid, i) for i in indices]
    body = jnp.asarray(sum(count(words[i] & valid[i]) for i in indices), jnp.int32)
    changes = jnp.asarray(sum(count((words[i] ^ earlier(words, i)) & pairs[i]) for i in indices), jnp.int32)
    return Energies(
        body / jnp.maximum(count(valid).sum(), 1),
        changes / jnp.maximum(sum(map(count, pairs)), 1),
        (body > 0).astype(jnp.float32),
    )


def _masked(frames: Frames, valid: Valid) -> tuple[Float[Array, "time height width"], Bool[Array, " time"]]:
    frames = jnp.asarray(frames, jnp.float32)
    valid = jnp.ones(len(frames), bool) if valid is None else jnp.asarray(valid, bool)
    chex.assert_shape(frames, (len(valid), None, None))
    return jnp.where(valid[:, None, None], frames, 0), valid

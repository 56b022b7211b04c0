"""Networks that map a walk to one vector for each horizontal strip of the body."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, UInt, UInt32

from gaitjax.errors import InputError
from gaitjax.images.bits import FRAMES_PER_WORD, window

type Parts = Float[Array, "batch strips width"]

CELL = 4
"""The pixels, each way, that become one in the last map of a trunk."""


class Trunk(nnx.Module):
    """Takes clips (batch, words, height, width) or, if it can, 8-bit GEIs. In training a clip is one word."""

    output_shape: tuple[int, int]

    def excerpt(self, key: Array, clip: UInt32[Array, "words height width"]) -> UInt32[Array, "height width"]:
        """The 32 frames of a clip to train on: consecutive ones, from anywhere."""
        return window(clip, jax.random.randint(key, (), 0, FRAMES_PER_WORD * (len(clip) - 1) + 1))

    def __call__(self, x: UInt[Array, "batch ..."], *, training: bool) -> Parts:
        raise NotImplementedError


TrunkModel = Callable[[tuple[int, ...], nnx.Rngs], Trunk]
"""Builds a trunk from the shape of one example, and random keys."""


class PerStrip(nnx.Module):
    """Pools each strip of a map by mean plus maximum, and gives it a linear map of its own."""

    def __init__(self, strips: int, channels: int, width: int, rngs: nnx.Rngs) -> None:
        draw = jax.nn.initializers.lecun_normal(batch_axis=0)
        self.kernel = nnx.Param(draw(rngs.params(), (strips, channels, width)))

    def __call__(self, maps: Float[Array, "batch rows columns channels"]) -> Parts:
        strips = maps.reshape(len(maps), len(self.kernel), -1, maps.shape[3])
        return jnp.einsum("bsc,scw->bsw", strips.mean(axis=2) + strips.max(axis=2), self.kernel[...])


def unit_length(x: Array, axis: int = -1) -> Array:
    """Vectors scaled to length 1, with a finite gradient at zero."""
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis=axis, keepdims=True) + 1e-8)


def check_fit(shape: tuple[int, ...], strips: int) -> None:
    """The last map has whole cells, and its rows divide into the strips."""
    height, width = shape[-2:]
    if height % (CELL * strips) or width % CELL:
        raise InputError(
            f"{strips} strips need a height that is a multiple of {CELL * strips}, and a width that is a "
            f"multiple of {CELL}, not {height}x{width}. Change data.size, images.width or the model's strips."
        )

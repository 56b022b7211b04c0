"""A linear layer on every frame of packed pixels, and its maximum over the frames, in a form to suit the device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

from gaitjax.images.bits import FRAMES_PER_WORD
from gaitjax.models import sharding
from gaitjax.models.convolution import cpu_forms_wanted, in_network_precision

type Words = UInt32[Array, "batch ... pixels"]
type Kernel = Float[Array, "pixels channels"]
type Responses = Float[Array, "batch ... channels"]

_TIME_BITS = np.uint32(FRAMES_PER_WORD - 1)
_NOT_ZERO = 1e-30
_CELLS_IN_CACHE = 64
_TERMS_IN_A_SUM = 16  # with fewer, XLA does not vectorise the sum, and is ten times slower


def frames_of(words: Words, times: tuple[int, ...]) -> Float[Array, "time batch ... pixels"]:
    """The frames at `times`, as 0 and 1."""
    masks = np.uint32(1) << np.array(times, np.uint32)
    return jnp.where(words & masks.reshape(-1, *[1] * words.ndim), np.float32(1), np.float32(0))


def strongest_frame(words: Words, kernel: Kernel, times: tuple[int, ...]) -> Responses:
    """The maximum of `frame @ kernel` over the frames at `times`."""
    if not cpu_forms_wanted():
        return in_network_precision(jnp.matmul, frames_of(words, times), kernel).max(axis=0)

    def of_share(kernel: Kernel, words: Words) -> Responses:
        return _by_winners(times, words.reshape(-1, words.shape[-1]), kernel).reshape(*words.shape[:-1], -1)

    return sharding.on_each_device(of_share, kernel, words)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _by_winners(times: tuple[int, ...], words: Words, kernel: Kernel) -> Responses:
    """Only the winning frame has a gradient, so it is all that is remembered."""
    return _with_winners(times, words, kernel)[0]


def _with_winners(times: tuple[int, ...], words: Words, kernel: Kernel) -> tuple[Responses, tuple[Words, Array]]:
    def of_chunk(words: Words) -> Array:
        # Each response carries its time in its last five bits, so one maximum finds both.
        # A response of zero must not stay one: stamped, it would be subnormal, and be flushed to zero.
        responses = (frames_of(words, times).reshape(-1, len(kernel)) @ kernel + _NOT_ZERO).view(jnp.uint32)
        stamps = np.array(times, np.uint32)[:, None, None]
        stamped = responses.reshape(len(times), len(words), -1) & ~_TIME_BITS | stamps
        return stamped.view(jnp.float32).max(axis=0).view(jnp.uint32)

    best = jax.lax.map(of_chunk, _in_groups(words, _CELLS_IN_CACHE)).reshape(-1, kernel.shape[1])[: len(words)]
    return (best & ~_TIME_BITS).view(jnp.float32), (words, 1 << (best & _TIME_BITS))


def _kernel_gradient(times: tuple[int, ...], saved: tuple[Words, Array], gradient: Responses) -> tuple[None, Kernel]:
    def added(total: Array, group: list[Array]) -> tuple[Array, None]:
        terms = (jnp.where(word[:, None] & winner, slope, 0) for word, winner, slope in zip(*group, strict=True))
        return total + sum(terms), None

    groups = [_in_groups(array, _TERMS_IN_A_SUM) for array in (*saved, gradient)]
    return None, jax.lax.scan(added, jnp.zeros((saved[0].shape[1], gradient.shape[1])), groups)[0]


_by_winners.defvjp(_with_winners, _kernel_gradient)


def _in_groups(rows: Array, size: int) -> Array:
    return jnp.pad(rows, ((0, -len(rows) % size), (0, 0))).reshape(-1, size, rows.shape[1])

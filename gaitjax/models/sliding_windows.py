"""Depthwise convolution and max pooling for a CPU, as arithmetic on shifted copies of an image."""

from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gaitjax.models.winograd import Images
from gaitjax.numerics.fusion import unfused


def pad(x: Images, rows: tuple[int, int], columns: tuple[int, int], value: float = 0) -> Images:
    """Add pixels before and after the rows and the columns. A negative count crops."""
    return jax.lax.pad(x, np.array(value, x.dtype), [(0, 0, 0), (*rows, 0), (*columns, 0), (0, 0, 0)])


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
@jax.jit(static_argnums=(2, 3))
def depthwise(x: Images, kernel: Float[Array, "size size channels"], stride: int, padding: int) -> Images:
    """Convolve each channel with its own kernel."""
    shifts = _shifts(pad(x, (padding, padding), (padding, padding)), len(kernel), stride)
    return reduce(jnp.add, map(jnp.multiply, shifts, kernel.reshape(-1, kernel.shape[2])))


@jax.jit(static_argnums=(0, 1))
def _depthwise_gradients(stride: int, padding: int, saved: tuple[Images, Array], gradient: Images) -> tuple:
    x, kernel = saved
    size, (_, rows, columns, _) = len(kernel), gradient.shape

    def along_rows(i: int, padded: Images, gradient: Images) -> Array:
        """Row `i` of the kernel's gradient, summed over columns. XLA vectorises only a sum that is written out."""
        band = padded[:, i : i + stride * (rows - 1) + 1 : stride]
        products = (band[:, :, stride * j : stride * j + size] * gradient[:, :, j : j + 1] for j in range(columns))
        return reduce(jnp.add, products)

    padded = pad(x, (padding, padding), (padding, padding))
    for_kernel = [unfused(partial(along_rows, i), padded, gradient).sum(axis=(0, 1)) for i in range(size)]
    return _spread(jnp.multiply, kernel, [gradient], stride, padding, x.shape), jnp.stack(for_kernel)


depthwise.defvjp(lambda x, kernel, *options: (depthwise(x, kernel, *options), (x, kernel)), _depthwise_gradients)


def maximum(x: Images, size: int, stride: int) -> Images:
    """The largest value in each window. Its gradient goes to the first pixel that has that value."""
    return _maximum(x, size, stride, x.shape)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _maximum(x: Images, size: int, stride: int, shape: tuple[int, ...]) -> Images:
    return reduce(jnp.maximum, _shifts(x, size, stride))


def _maximum_and_winner(x: Images, size: int, stride: int, shape: tuple[int, ...]) -> tuple[Images, Array]:
    """Places in a window count from 1, because 0 stands for a pixel outside it."""
    largest = _maximum(x, size, stride, shape)
    winner = jnp.ones(largest.shape, np.min_scalar_type(size * size))
    for place, shifted in reversed(list(enumerate(_shifts(x, size, stride), start=1))):
        winner = jnp.where(shifted == largest, place, winner)
    return largest, winner


def _maximum_gradient(size: int, stride: int, shape: tuple[int, ...], winner: Array, gradient: Images) -> tuple:
    def if_won(place: Array, winner: Array, gradient: Array) -> Array:
        return jnp.where(winner == place, gradient, 0)

    places = jnp.arange(1, size * size + 1, dtype=winner.dtype).reshape(size, size, 1)
    return (_spread(if_won, places, [winner, gradient], stride, 0, shape),)


_maximum.defvjp(_maximum_and_winner, _maximum_gradient)


def _shifts(x: Images, size: int, stride: int) -> list[Images]:
    """For each place in the window, row by row, the pixel at that place in every window."""
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    return [x[:, i : i + height : stride, j : j + width : stride] for i, j in np.ndindex(size, size)]


def _spread(
    share: Callable[..., Array], taps: Array, outputs: list[Images], stride: int, padding: int, shape: tuple[int, ...]
) -> Images:
    """For each input pixel, the sum of `share(its tap, *outputs)` over the windows near it, with 0 for no tap.

    The pixels of a `stride` by `stride` square lie near the same windows, so they are computed together.
    """
    batch, height, width, channels = shape
    rows, columns, ahead = (-(-length // stride) for length in (height, width, padding))
    lead = ahead * stride - padding
    reach = -(-(lead + len(taps)) // stride)
    spare = (lead, reach * stride - lead - len(taps))
    taps = pad(taps[None], spare, spare).reshape(reach, stride, reach, stride, -1)
    edges = [(reach - 1 - ahead, ahead + cells - outputs[0].shape[axis]) for axis, cells in ((1, rows), (2, columns))]
    shifts = zip(*(_shifts(pad(output, *edges), reach, 1)[::-1] for output in outputs), strict=True)  # type: ignore[arg-type]
    shares = (
        share(taps[i, :, j][:, None], *(output[:, :, None, :, None] for output in shifted))
        for (i, j), shifted in zip(np.ndindex(reach, reach), shifts, strict=True)
    )
    return reduce(jnp.add, shares).reshape(batch, rows * stride, columns * stride, channels)[:, :height, :width]

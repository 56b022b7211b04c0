"""A stack of 3x3 convolutions, each followed by a 2x2 maximum and a leaky ReLU.

Pooling before the activation gives the same result as after it, on a quarter of the values. XLA's own
gradients of convolution and pooling are slow on a CPU, so there the stack runs in a form with its own.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int8

from gaitjax.models import sharding, winograd
from gaitjax.models.convolution import cpu_forms_wanted, in_network_precision
from gaitjax.models.winograd import Images
from gaitjax.numerics.fusion import where_equal

Layer = tuple[Float[Array, "3 3 inputs outputs"], Float[Array, " outputs"]]

_WINOGRAD_FROM_CHANNELS = 16  # below this its transforms cost more than its products save
_IMAGES_IN_CACHE = 2


def pooled_convolutions(layers: Sequence[Layer], x: Images, slope: float) -> Images:
    """Run the stack in the form that suits the device."""
    if cpu_forms_wanted():
        return sharding.on_each_device(partial(cpu_form, slope=slope), layers, x)
    return plain_form(layers, x, slope)


def plain_form(layers: Sequence[Layer], x: Images, slope: float) -> Images:
    """The definition, and the fastest form on an accelerator."""
    for kernel, bias in layers:
        x = in_network_precision(_convolve, x, kernel)
        pooled = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        x = jax.nn.leaky_relu(pooled + bias, slope)
    return x


def cpu_form(layers: Sequence[Layer], x: Images, slope: float) -> Images:
    """The same values, a few images at a time so that every layer's work stays in the core's cache."""
    prepared = []
    for kernel, bias in layers:
        if kernel.shape[2] >= _WINOGRAD_FROM_CHANNELS:
            kernel = winograd.transform_kernel(kernel)
        # The kernel that carries gradients backward is made here, once, and not for every few images.
        prepared.append((kernel, (kernel if kernel.ndim == 3 else kernel[::-1, ::-1]).mT, bias))

    def stack(images: Images) -> Images:
        for layer in prepared:
            images = _block(slope, images, *layer)
        return images

    together = _IMAGES_IN_CACHE if len(x) % _IMAGES_IN_CACHE == 0 else 1
    y = jax.lax.map(stack, x.reshape(-1, together, *x.shape[1:]))
    return y.reshape(len(x), *y.shape[2:])


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _block(slope: float, x: Images, kernel: Array, backward_kernel: Array, bias: Array) -> Images:
    return _forward(slope, x, kernel, backward_kernel, bias)[0]


def _forward(slope: float, x: Images, kernel: Array, backward_kernel: Array, bias: Array) -> tuple[Images, tuple]:
    a, b, c, d = winograd.windows(x, kernel) if kernel.ndim == 3 else _windows(x, kernel)
    largest = jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))
    winner = jnp.where(a == largest, 0, jnp.where(b == largest, 1, jnp.where(c == largest, 2, 3))).astype(jnp.int8)
    y = jax.nn.leaky_relu(largest + bias, slope)
    return y, (x, backward_kernel, winner, y)


def _backward(slope: float, saved: tuple, gradient: Images) -> tuple[Images, Array, None, Array]:
    x, backward_kernel, winner, y = saved
    gradient = jnp.where(y >= 0, gradient, slope * gradient)
    gradients = winograd.gradients if backward_kernel.ndim == 3 else _gradients
    # Whole rows are summed first, because a sum over 16 channels alone does not vectorise.
    by_column = gradient.reshape(-1, y.shape[2] * y.shape[3]).sum(axis=0)
    return *gradients(x, backward_kernel, winner, gradient), None, by_column.reshape(y.shape[2:]).sum(axis=0)


_block.defvjp(_forward, _backward)


def _windows(x: Images, kernel: Array) -> list[Images]:
    """The convolution's four outputs in each pooling window, row by row."""
    batch, height, width, channels = x.shape
    if channels == 1:  # nine products a value are too few for a matrix product to pay
        tile = winograd.tiles(x)
        taps = list(np.ndindex(3, 3))
        return [jnp.asarray(sum(tile[i + u][j + v] * kernel[u, v] for u, v in taps)) for i, j in np.ndindex(2, 2)]
    y = _convolve(x, kernel)[:, : height // 2 * 2, : width // 2 * 2].reshape(batch, height // 2, 2, width // 2, 2, -1)
    return [y[:, :, i, :, j] for i, j in np.ndindex(2, 2)]


def _gradients(x: Images, backward_kernel: Array, winner: Int8[Array, "..."], gradient: Images) -> tuple[Images, Array]:
    """For a layer of few inputs. That is usually the first, and then XLA drops the gradient for its input."""
    batch, rows, columns, outputs = winner.shape
    by_place = where_equal(winner, jnp.arange(4, dtype=jnp.int8).reshape(4, 1, 1, 1, 1), gradient)
    spread = by_place.reshape(2, 2, *winner.shape).transpose(2, 3, 0, 4, 1, 5).reshape(batch, 2 * rows, 2 * columns, -1)
    for_input = _convolve(spread, backward_kernel, [(1, 1 + length % 2) for length in x.shape[1:3]])
    tiles = jnp.moveaxis(jnp.array(winograd.tiles(x)), -1, 2).reshape(4, 4, x.shape[3], -1)
    patches = jnp.stack([tiles[i : i + 3, j : j + 3].reshape(9 * x.shape[3], -1) for i, j in np.ndindex(2, 2)])
    return for_input, (patches @ by_place.reshape(4, -1, outputs)).sum(axis=0).reshape(3, 3, -1, outputs)


def _convolve(x: Array, kernel: Array, padding: str | Sequence[tuple[int, int]] = "SAME") -> Array:
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))

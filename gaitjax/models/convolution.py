"""Convolution and max pooling of (batch, height, width, channels) images, in the form that suits the device.

On a CPU, XLA is fast at matrix products, forward convolutions and sums of shifted arrays, and slow at depthwise
convolutions and at its own gradients. So there everything is made of the first three.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gaitjax.models import sharding, sliding_windows, winograd_tiles
from gaitjax.models.sliding_windows import pad
from gaitjax.models.winograd import Images

type Kernel = Float[Array, "size size inputs outputs"]
type Edges = tuple[int, int]

_PIXELS_IN_CACHE = 6400
_NARROW_OUTPUTS = 16  # XLA's fastest convolution needs more than this
_NARROW_INPUTS = 4  # too few for a strided convolution to fill the vector registers
_convolution = partial(jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))

plain_forms = jax.make_user_context(default_value=False)
"""Within `with plain_forms(True):` a CPU too gets the definitions, which suit any device and any size of batch."""


def convolve(
    x: Images, kernel: Kernel, *, stride: int = 1, padding: int | None = None, depthwise: bool = False
) -> Images:
    """Pad every side with `padding` zeros, half the kernel by default. A depthwise kernel has one input."""
    options = stride, len(kernel) // 2 if padding is None else padding, depthwise
    if not cpu_forms_wanted():
        return in_network_precision(lambda x, kernel: plain_convolution(x, kernel, *options), x, kernel)
    return _on_each_device(lambda kernel, x: _cpu_convolution(x, kernel, *options), kernel, x)


def max_pool(x: Images, size: int = 2, *, stride: int = 2, ceil: bool = False) -> Images:
    """The maximum of each window. With `ceil`, a last window may hang over the edge."""
    if ceil:
        x = pad(x, (0, (size - x.shape[1]) % stride), (0, (size - x.shape[2]) % stride), -np.inf)
    if cpu_forms_wanted():
        return sliding_windows.maximum(x, size, stride)
    return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, size, size, 1), (1, stride, stride, 1), "VALID")


def in_chunks(
    function: Callable[[Any, Images], Array], weights: Any, x: Images, pixels: int = _PIXELS_IN_CACHE
) -> Array:
    """`function(weights, x)`, for a function that treats each image alone.

    A CPU takes as many images at a time as have at most `pixels` pixels, so that the work stays in its cache.
    """

    def loop(weights: Any, x: Images) -> Array:
        most = max(1, pixels // (x.shape[1] * x.shape[2]))
        if len(x) <= most:
            return function(weights, x)
        together = max(count for count in range(1, most + 1) if len(x) % count == 0)
        y = jax.lax.map(partial(function, weights), x.reshape(-1, together, *x.shape[1:]))
        return y.reshape(len(x), *y.shape[2:])

    return _on_each_device(loop, weights, x) if cpu_forms_wanted() else function(weights, x)


def plain_convolution(x: Images, kernel: Kernel, stride: int, padding: int, depthwise: bool = False) -> Images:
    """The definition, and the fastest form on an accelerator."""
    groups = x.shape[3] if depthwise else 1
    return _convolution(x, kernel, (stride, stride), [(padding, padding)] * 2, feature_group_count=groups)


def cpu_forms_wanted() -> bool:
    """Whether what is being traced will run on this CPU alone."""
    return _on_cpu() and not plain_forms.value


def in_network_precision(multiply: Callable[[Array, Array], Array], x: Array, kernel: Array) -> Array:
    """bfloat16 on an accelerator, unless JAX was asked for a precision. Weights and all else stay in float32."""
    if _on_cpu() or jax.config.jax_default_matmul_precision:  # type: ignore[attr-defined]
        return multiply(x, kernel)
    return multiply(x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)).astype(x.dtype)


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _on_each_device(function: Callable[[Any, Array], Array], weights: Any, x: Array) -> Array:
    shared_already = sharding.AXIS in jax.sharding.get_abstract_mesh().manual_axes
    return function(weights, x) if shared_already else sharding.on_each_device(function, weights, x)


@jax.jit(static_argnums=(2, 3, 4))
def _cpu_convolution(x: Images, kernel: Kernel, stride: int, padding: int, depthwise: bool) -> Images:
    if depthwise:
        return sliding_windows.depthwise(x, kernel[:, :, 0], stride, padding)
    if len(kernel) == 1 and not padding:
        x = x[:, ::stride, ::stride]
        return _product(x.reshape(-1, x.shape[3]), kernel[0, 0]).reshape(*x.shape[:3], kernel.shape[3])
    if min(x.shape[1:3]) < len(kernel):  # XLA is a hundred times slower on a map narrower than the kernel
        return _from_patches(x, kernel, padding)[:, ::stride, ::stride]
    if stride > 1 and x.shape[3] > _NARROW_INPUTS:
        return _strided(x, kernel, stride, padding)
    if stride > 1:
        x, kernel, padding = *_without_stride(x, kernel, stride, padding), 0
    if kernel.shape[3] <= _NARROW_OUTPUTS:
        return _in_pairs(x, kernel, padding)
    if tile := winograd_tiles.best_tile(x.shape, kernel.shape, padding):
        return winograd_tiles.convolve(x, kernel, padding, tile)
    return _direct(x, kernel, (padding, padding))


def _without_stride(x: Images, kernel: Kernel, stride: int, padding: int) -> tuple[Images, Kernel]:
    """The same convolution at stride 1 with no padding: each `stride` by `stride` square becomes one pixel."""

    def fold(images: Images, before: int, rows: int, columns: int) -> Images:
        batch, height, width, channels = images.shape
        images = pad(images, (before, stride * rows - before - height), (before, stride * columns - before - width))
        squares = images.reshape(batch, rows, stride, columns, stride * channels).swapaxes(2, 3)
        return squares.reshape(batch, rows, columns, -1)

    size = -(-len(kernel) // stride)
    rows, columns = ((length + 2 * padding - len(kernel)) // stride + size for length in x.shape[1:3])
    folded = fold(kernel.reshape(1, *kernel.shape[:2], -1), 0, size, size)
    return fold(x, padding, rows, columns), folded.reshape(size, size, -1, kernel.shape[3])


def _from_patches(x: Images, kernel: Kernel, padding: int) -> Images:
    """The same convolution at stride 1, as one matrix product."""
    x = pad(x, (padding, padding), (padding, padding))
    rows, columns = (length - len(kernel) + 1 for length in x.shape[1:3])
    patches = jnp.concatenate([x[:, i : i + rows, j : j + columns] for i, j in np.ndindex(kernel.shape[:2])], axis=3)
    y = _product(patches.reshape(-1, patches.shape[3]), kernel.reshape(-1, kernel.shape[3]))
    return y.reshape(len(x), rows, columns, -1)


def _in_pairs(x: Images, kernel: Kernel, padding: int) -> Images:
    """The same convolution with twice the channels: two pixels side by side become one."""
    size, _, inputs, outputs = kernel.shape
    cells, columns = size // 2 + 1, x.shape[2] + 2 * padding - size + 1
    x = pad(x, (0, 0), (padding, columns + columns % 2 + 2 * (cells - 1) - padding - x.shape[2]))
    both = [jnp.pad(kernel, ((0, 0), (left, 2 * cells - size - left), (0, 0), (0, 0))) for left in range(2)]
    paired = jnp.concatenate(both, axis=3).reshape(size, cells, 2 * inputs, 2 * outputs)
    y = _direct(x.reshape(*x.shape[:2], -1, 2 * inputs), paired, (padding, 0))
    return y.reshape(*y.shape[:2], -1, outputs)[:, :, :columns]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _direct(x: Images, kernel: Array, padding: tuple[int, int]) -> Images:
    """Stride 1, with the padding of rows and of columns."""
    return _convolution(x, kernel, (1, 1), [(side, side) for side in padding])


def _direct_gradients(padding: tuple[int, int], saved: tuple[Images, Array], gradient: Images) -> tuple[Images, Array]:
    x, kernel = saved
    back = kernel.shape[0] - 1 - padding[0], kernel.shape[1] - 1 - padding[1]
    return _direct(gradient, kernel[::-1, ::-1].mT, back), _for_kernel(
        x, gradient, 1, [(side, side) for side in padding]
    )


_direct.defvjp(lambda x, kernel, padding: (_direct(x, kernel, padding), (x, kernel)), _direct_gradients)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _strided(x: Images, kernel: Kernel, stride: int, padding: int) -> Images:
    return plain_convolution(x, kernel, stride, padding)


def _strided_gradients(stride: int, padding: int, saved: tuple[Images, Kernel], gradient: Images) -> tuple:
    x, kernel = saved
    _, backward = jax.vjp(lambda x: _direct(*_without_stride(x, kernel, stride, padding), (0, 0)), x)
    edges = [(padding, padding - (length + 2 * padding - len(kernel)) % stride) for length in x.shape[1:3]]
    return *backward(gradient), _for_kernel(x, gradient, stride, edges)


_strided.defvjp(lambda x, kernel, *options: (_strided(x, kernel, *options), (x, kernel)), _strided_gradients)


def _for_kernel(x: Images, gradient: Images, stride: int, edges: Sequence[Edges]) -> Array:
    """A kernel's gradient is a forward convolution in which images and channels change places."""
    images, kernel = x.transpose(3, 1, 2, 0), gradient.transpose(1, 2, 0, 3)
    return _convolution(images, kernel, (1, 1), edges, rhs_dilation=(stride, stride)).transpose(1, 2, 0, 3)


@jax.custom_vjp
def _product(x: Float[Array, "pixels inputs"], kernel: Float[Array, "inputs outputs"]) -> Array:
    return x @ kernel


def _product_gradients(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """The fast matrix product needs its left side transposed in memory, which is cheaper for the narrower one."""
    x, kernel = saved
    copy = jax.lax.optimization_barrier  # keeps XLA from folding the transposition into a slower product
    narrow_input = x.shape[1] <= gradient.shape[1]
    return gradient @ kernel.T, copy(x.T) @ gradient if narrow_input else copy(copy(gradient.T) @ x).T


_product.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _product_gradients)

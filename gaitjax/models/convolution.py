"""Convolution and max pooling of (batch, height, width, channels) images, in the form that suits the device."""

from typing import TypeAlias

import jax
import numpy as np
from jaxtyping import Array, Float

from gaitjax.models.winograd import Images

Kernel: TypeAlias = Float[Array, "size size inputs outputs"]


def convolve(
    x: Images, kernel: Kernel, *, stride: int = 1, padding: int | None = None, depthwise: bool = False
) -> Images:
    """Pad every side with `padding` zeros, half the kernel by default. A depthwise kernel has one input."""
    padding = len(kernel) // 2 if padding is None else padding
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(padding, padding)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] if depthwise else 1,
    )


def max_pool(x: Images, size: int = 2, *, stride: int = 2, ceil: bool = False) -> Images:
    """The maximum of each window. With `ceil`, a last window may hang over the edge."""
    overhang = [(0, (size - length) % stride if ceil else 0) for length in x.shape[1:3]]
    window, strides = (1, size, size, 1), (1, stride, stride, 1)
    return jax.lax.reduce_window(x, -np.inf, jax.lax.max, window, strides, [(0, 0), *overhang, (0, 0)])

"""The layers that the backbones share. One with weights knows their names in the publisher's file."""

from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from gaitjax.models import convolution, sharding

Function = Callable[[Array], Array]
_NORM_EPSILON = 1e-5


class Tensors(Protocol):
    """A PyTorch state dict."""

    def __call__(self, key: str, *shape: int) -> np.ndarray:
        """The tensor of that name, which must have that shape."""


@jax.custom_vjp
def silu(x: Array) -> Array:
    """`jax.nn.silu` in one pass, keeping only its input for the gradient."""
    return x / 2 * (1 + jnp.tanh(x / 2))


def _silu_gradient(x: Array, gradient: Array) -> tuple[Array]:
    gate = (1 + jnp.tanh(x / 2)) / 2
    return (gradient * gate * (1 + x * (1 - gate)),)


silu.defvjp(lambda x: (silu(x), x), _silu_gradient)


@jax.custom_vjp
def relu6(x: Array) -> Array:
    """`jax.nn.relu6`, keeping one mask for the gradient where that keeps two."""
    return jax.nn.relu6(x)


relu6.defvjp(lambda x: (relu6(x), (x > 0) & (x < 6)), lambda passed, gradient: (jnp.where(passed, gradient, 0),))


def identity(x: Array) -> Array:
    return x


class Layer(nnx.Module):
    """A function of one array."""

    def __call__(self, x: Array) -> Array:
        raise NotImplementedError


class Chain(Layer):
    """Layers in turn, with the input added to the result if `residual`."""

    def __init__(self, *layers: Layer, residual: bool = False) -> None:
        self.layers, self.residual = nnx.List(layers), residual

    def __call__(self, x: Array) -> Array:
        y = x
        for layer in self.layers:
            y = layer(y)
        return x + y if self.residual else y


class Convolution(Layer):
    """Convolution, bias and activation. `norm` names a batch norm, whose statistics stay frozen.

    The norm's scale is kept apart from the kernel. It spans orders of magnitude, and Adam's steps are of one size.
    """

    def __init__(
        self,
        source: str,
        inputs: int,
        outputs: int,
        size: int,
        activation: Function,
        rngs: nnx.Rngs,
        *,
        stride: int = 1,
        padding: int | None = None,
        depthwise: bool = False,
        norm: str = "",
    ) -> None:
        self.source, self.norm, self.activation = source, norm, activation
        self.stride, self.padding, self.depthwise = stride, padding, depthwise
        shape = (size, size, 1 if depthwise else inputs, outputs)
        self.kernel = nnx.Param(nnx.initializers.he_uniform()(rngs.params(), shape))
        self.bias = nnx.Param(jnp.zeros(outputs))
        if norm:
            self.scale = nnx.Param(jnp.ones(outputs))

    def __call__(self, x: Array) -> Array:
        kernel = self.kernel[...]
        if self.norm:  # XLA sums the scale's gradient faster over a matrix
            kernel = (kernel.reshape(-1, kernel.shape[3]) * self.scale[...]).reshape(kernel.shape)
        y = convolution.convolve(x, kernel, stride=self.stride, padding=self.padding, depthwise=self.depthwise)
        return self.activation(y + self.bias[...])

    def read(self, tensors: Tensors) -> dict[str, np.ndarray]:
        size, _, inputs, outputs = self.kernel.shape
        kernel = tensors(f"{self.source}.weight", outputs, inputs, size, size).transpose(2, 3, 1, 0)
        if not self.norm:
            return {"kernel": kernel, "bias": tensors(f"{self.source}.bias", outputs)}
        gain, shift, mean, variance = (
            tensors(f"{self.norm}.{part}", outputs) for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + _NORM_EPSILON)
        return {"kernel": kernel, "scale": scale, "bias": shift - mean * scale}


class Dense(Layer):
    """A dense layer on vectors, or on maps of shape `sides` that the original pools to `grid` by `grid`.

    Pooling is linear, so where it would enlarge a map it is folded into the kernel, which shrinks.
    """

    def __init__(
        self,
        source: str,
        inputs: int,
        outputs: int,
        activation: Function,
        rngs: nnx.Rngs,
        *,
        sides: tuple[int, int] = (1, 1),
        grid: int = 1,
    ) -> None:
        self.source, self.activation, self.inputs, self.grid = source, activation, inputs, grid
        self.kept = min(sides[0], grid), min(sides[1], grid)
        shape = (self.kept[0] * self.kept[1] * inputs, outputs)
        self.kernel = nnx.Param(nnx.initializers.he_uniform()(rngs.params(), shape))
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Array) -> Array:
        if x.ndim == 4 and x.shape[1:3] != self.kept:
            x = jnp.einsum("bhwc,ih,jw->bijc", x, *map(_adaptive_pooling, x.shape[1:3], self.kept))
        return self.activation(sharding.matmul(x.reshape(len(x), -1), self.kernel[...]) + self.bias[...])

    def read(self, tensors: Tensors) -> dict[str, np.ndarray]:
        outputs = self.kernel.shape[1]
        kernel = tensors(f"{self.source}.weight", outputs, self.inputs * self.grid**2).reshape(-1, self.grid**2)
        if self.kept != (self.grid, self.grid):
            kernel = kernel @ np.kron(*(_adaptive_pooling(side, self.grid) for side in self.kept))
        # PyTorch flattens channels first.
        kernel = kernel.reshape(outputs, self.inputs, -1).transpose(2, 1, 0).reshape(-1, outputs)
        return {"kernel": kernel, "bias": tensors(f"{self.source}.bias", outputs)}


class MaxPool(Layer):
    def __init__(self, size: int, *, ceil: bool = False) -> None:
        self.size, self.ceil = size, ceil

    def __call__(self, x: Array) -> Array:
        return convolution.max_pool(x, self.size, ceil=self.ceil)


class GlobalMean(Layer):
    def __call__(self, x: Array) -> Array:
        return _mean(x)


class Fire(Layer):
    """SqueezeNet's unit: a narrow 1x1 convolution, then a 1x1 and a 3x3 side by side."""

    def __init__(self, source: str, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.squeeze = Convolution(f"{source}.squeeze", inputs, outputs // 8, 1, jax.nn.relu, rngs)
        self.narrow = Convolution(f"{source}.expand1x1", outputs // 8, outputs // 2, 1, jax.nn.relu, rngs)
        self.wide = Convolution(f"{source}.expand3x3", outputs // 8, outputs // 2, 3, jax.nn.relu, rngs)

    def __call__(self, x: Array) -> Array:
        x = self.squeeze(x)
        return jnp.concatenate([self.narrow(x), self.wide(x)], axis=-1)


class Excitation(Layer):
    """EfficientNet's gate on each channel, set by the means of all of them."""

    def __init__(self, source: str, channels: int, hidden: int, rngs: nnx.Rngs) -> None:
        self.gate = Chain(
            Convolution(f"{source}.conv_reduce", channels, hidden, 1, silu, rngs),
            Convolution(f"{source}.conv_expand", hidden, channels, 1, jax.nn.sigmoid, rngs),
        )

    def __call__(self, x: Array) -> Array:
        return x * self.gate(_mean(x)[:, None, None])


def _mean(x: Array) -> Array:
    """Of each channel, as a product: XLA would fuse the activation before a reduction into it, and run both slowly."""
    pixels = x.shape[1] * x.shape[2]
    return (jnp.ones((len(x), 1, pixels)) @ x.reshape(len(x), pixels, -1))[:, 0] / pixels


def _adaptive_pooling(inputs: int, outputs: int) -> np.ndarray:
    """PyTorch's adaptive average pooling along one side, as an (outputs, inputs) matrix."""
    cell, pixel = np.ogrid[:outputs, :inputs]
    inside = (pixel >= cell * inputs // outputs) & (pixel * outputs < (cell + 1) * inputs)
    return (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)

"""Small networks that map one example to a logit for each class."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import jax
from flax import nnx
from jaxtyping import Array, Float

from gaitjax.errors import InputError
from gaitjax.models import sharding
from gaitjax.models.pooled_convolution import pooled_convolutions

Model = Callable[[tuple[int, ...], int, nnx.Rngs], nnx.Module]
"""Builds a network from the shape of one example, the number of classes, and random keys."""

_SLOPE = 0.3  # the age paper leaves its layers at Keras's defaults: this slope, and Glorot initial weights
_GLOROT = jax.nn.initializers.glorot_uniform()


def age_cnn(*, widths: Sequence[int] = (16, 32, 64, 256), hidden: int = 512) -> Model:
    """The CNN of Al Musalhi and Celebi (2024): pooled 3x3 convolutions, then one hidden dense layer."""
    _check_widths(widths=widths, hidden=[hidden])
    return partial(_AgeCNN, widths, hidden)


def perceptron(*, hidden: Sequence[int] = (10,)) -> Model:
    """Dense ReLU layers. The fusion papers' narrow, two- and three-layer networks have one to three of 10."""
    _check_widths(hidden=hidden)
    return partial(_Perceptron, hidden)


def _check_widths(**settings: Sequence[int]) -> None:
    for name, widths in settings.items():
        if not widths or min(widths) < 1:
            raise InputError(f"The model's {name} is {list(widths)}. Give each layer a width of at least 1.")


class _AgeCNN(nnx.Module):
    def __init__(
        self, widths: Sequence[int], hidden: int, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs
    ) -> None:
        shrink = 2 ** len(widths)
        if len(shape) != 2 or min(shape) < shrink:
            raise InputError(f"This CNN takes images of at least {shrink}x{shrink}, not {shape}. Raise images.size.")
        self.convolutions = nnx.List(
            [nnx.Conv(*sizes, (3, 3), kernel_init=_GLOROT, rngs=rngs) for sizes in pairwise((1, *widths))]
        )
        features = (shape[0] // shrink) * (shape[1] // shrink) * widths[-1]
        self.hidden = nnx.Linear(features, hidden, kernel_init=_GLOROT, rngs=rngs)
        self.output = nnx.Linear(hidden, classes, kernel_init=_GLOROT, rngs=rngs)

    def __call__(self, images: Float[Array, "batch height width"]) -> Float[Array, "batch classes"]:
        features = pooled_convolutions(list(map(_weights, self.convolutions)), images[..., None], _SLOPE)
        kernel, bias = _weights(self.hidden)
        return self.output(jax.nn.leaky_relu(sharding.matmul(features.reshape(len(images), -1), kernel) + bias, _SLOPE))


class _Perceptron(nnx.Module):
    def __init__(self, hidden: Sequence[int], shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        sizes = pairwise((math.prod(shape), *hidden, classes))
        self.layers = nnx.List([nnx.Linear(*size, kernel_init=_GLOROT, rngs=rngs) for size in sizes])

    def __call__(self, x: Float[Array, "batch ..."]) -> Float[Array, "batch classes"]:
        x = self.layers[0](x.reshape(len(x), -1))
        for layer in self.layers[1:]:
            x = layer(jax.nn.relu(x))
        return x


def _weights(layer: nnx.Conv | nnx.Linear) -> tuple[Array, Array]:
    assert layer.bias is not None
    return layer.kernel[...], layer.bias[...]

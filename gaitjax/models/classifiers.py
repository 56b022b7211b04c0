"""Small networks that map one example to a logit for each class."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import jax
from flax import nnx
from jaxtyping import Array, Float

from gaitjax.errors import InputError
from gaitjax.images import stretch
from gaitjax.models import sharding
from gaitjax.models.convolution import convolve, max_pool
from gaitjax.models.functional import Weights
from gaitjax.models.pooled_convolution import pooled_convolutions


class Classifier(nnx.Module):
    """Features, and then one dense layer. No gradient reaches the first `frozen` blocks."""

    output: nnx.Linear
    frozen: int = 0

    def features(self, x: Float[Array, "batch ..."], key: Array | None = None) -> Float[Array, "batch features"]:
        """`key` is given in training alone, for dropout."""
        raise NotImplementedError

    def published(self) -> Weights:
        """The weights of any members that do not start at random."""
        return {}

    def __call__(self, x: Float[Array, "batch ..."], key: Array | None = None) -> Float[Array, "batch classes"]:
        return self.output(self.features(x, key))


Model = Callable[[tuple[int, ...], int, nnx.Rngs], Classifier]
"""Builds a network from the shape of one example, the number of classes, and random keys."""

_SLOPE = 0.3  # the age paper leaves its layers at Keras's defaults: this slope, and Glorot initial weights
_GLOROT = jax.nn.initializers.glorot_uniform()
_HE = jax.nn.initializers.he_uniform()


def age_cnn(*, widths: Sequence[int] = (16, 32, 64, 256), hidden: int = 512) -> Model:
    """The CNN of Al Musalhi and Celebi (2024): pooled 3x3 convolutions, then one hidden dense layer."""
    check_widths(widths=widths, hidden=[hidden])
    return partial(_AgeCNN, widths, hidden)


def silhouette_cnn(
    *,
    widths: Sequence[int] = (32, 64, 128, 256),
    depth: int = 3,
    hidden: Sequence[int] = (800, 800),
    dropout: float = 0.25,
) -> Model:
    """The CNN of Sayed (2018): stretched frames, blocks of `depth` 3x3 convolutions and a pool, then dense layers."""
    check_widths(widths=widths, depth=[depth], hidden=hidden)
    if not 0 <= dropout < 1:
        raise InputError(f"The model's dropout is {dropout}. Give a share from 0 up to, but under, 1.")
    return partial(_SilhouetteCNN, widths, depth, hidden, dropout)


def perceptron(*, hidden: Sequence[int] = (10,)) -> Model:
    """Dense ReLU layers. The fusion papers' narrow, two- and three-layer networks have one to three of 10."""
    check_widths(hidden=hidden)
    return partial(_Perceptron, hidden)


def check_widths(**settings: Sequence[int]) -> None:
    for name, widths in settings.items():
        if not widths or min(widths) < 1:
            raise InputError(f"The model's {name} is {list(widths)}. Give each layer a width of at least 1.")


def _pooled_area(shape: tuple[int, ...], pools: int) -> int:
    shrink = 2**pools
    if len(shape) < 2 or min(shape[:2]) < shrink:
        raise InputError(f"This CNN takes images of at least {shrink}x{shrink}, not {shape}. Raise images.size.")
    return (shape[0] // shrink) * (shape[1] // shrink)


class _AgeCNN(Classifier):
    def __init__(
        self, widths: Sequence[int], hidden: int, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs
    ) -> None:
        features, channels = _pooled_area(shape, len(widths)) * widths[-1], (math.prod(shape[2:]), *widths)
        self.convolutions = nnx.List(
            [nnx.Conv(*sizes, (3, 3), kernel_init=_GLOROT, rngs=rngs) for sizes in pairwise(channels)]
        )
        self.hidden = nnx.Linear(features, hidden, kernel_init=_GLOROT, rngs=rngs)
        self.output = nnx.Linear(hidden, classes, kernel_init=_GLOROT, rngs=rngs)

    def features(self, x: Float[Array, "batch ..."], key: Array | None = None) -> Float[Array, "batch features"]:
        x = pooled_convolutions(list(map(_weights, self.convolutions)), x.reshape(*x.shape[:3], -1), _SLOPE)
        kernel, bias = _weights(self.hidden)
        return jax.nn.leaky_relu(sharding.matmul(x.reshape(len(x), -1), kernel) + bias, _SLOPE)


class _SilhouetteCNN(Classifier):
    def __init__(
        self,
        widths: Sequence[int],
        depth: int,
        hidden: Sequence[int],
        dropout: float,
        shape: tuple[int, ...],
        classes: int,
        rngs: nnx.Rngs,
    ) -> None:
        self.depth, self.dropout = depth, dropout
        channels = pairwise([math.prod(shape[2:]), *(width for width in widths for _ in range(depth))])
        self.convolutions = nnx.List([nnx.Conv(*sizes, (3, 3), kernel_init=_HE, rngs=rngs) for sizes in channels])
        sizes = pairwise((_pooled_area(shape, len(widths)) * widths[-1], *hidden))
        self.hidden = nnx.List([nnx.Linear(*size, kernel_init=_HE, rngs=rngs) for size in sizes])
        self.output = nnx.Linear(hidden[-1], classes, kernel_init=jax.nn.initializers.zeros, rngs=rngs)

    def features(self, x: Float[Array, "batch ..."], key: Array | None = None) -> Float[Array, "batch features"]:
        def blocks(layers: list[tuple[Array, Array]], x: Array) -> Array:
            for count, (kernel, bias) in enumerate(layers, start=1):
                x = convolve(x, kernel)
                x = jax.nn.relu((x if count % self.depth else max_pool(x)) + bias)
            return x.reshape(len(x), -1)

        x = jax.vmap(stretch)(x.reshape(*x.shape[:3], -1))
        x = sharding.on_each_device(blocks, list(map(_weights, self.convolutions)), x)
        for index, layer in enumerate(self.hidden):
            x = jax.nn.relu(layer(x))
            if key is not None:
                x *= jax.random.bernoulli(jax.random.fold_in(key, index), 1 - self.dropout, x.shape) / (
                    1 - self.dropout
                )
        return x


class _Perceptron(Classifier):
    def __init__(self, hidden: Sequence[int], shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        sizes = pairwise((math.prod(shape), *hidden))
        self.hidden = nnx.List([nnx.Linear(*size, kernel_init=_GLOROT, rngs=rngs) for size in sizes])
        self.output = nnx.Linear(hidden[-1], classes, kernel_init=_GLOROT, rngs=rngs)

    def features(self, x: Float[Array, "batch ..."], key: Array | None = None) -> Float[Array, "batch features"]:
        x = x.reshape(len(x), -1)
        for layer in self.hidden:
            x = jax.nn.relu(layer(x))
        return x


def _weights(layer: nnx.Conv | nnx.Linear) -> tuple[Array, Array]:
    assert layer.bias is not None
    return layer.kernel[...], layer.bias[...]

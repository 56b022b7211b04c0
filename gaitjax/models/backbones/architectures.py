"""The six networks as lists of blocks, each block a list of layers. With `classify` they end in ImageNet's logits."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from flax import nnx
from jax.nn import relu

from gaitjax.models.backbones.layers import (
    Chain,
    Convolution,
    Dense,
    Excitation,
    Fire,
    Function,
    GlobalMean,
    Layer,
    MaxPool,
    identity,
    relu6,
    silu,
)

Blocks = Sequence[Sequence[Layer]]
_CLASSES = 1000

# The channels, units, first stride and kernel size of each stage.
_MOBILENET = ((16, 1, 1, 3), (24, 2, 2, 3), (32, 3, 2, 3), (64, 4, 2, 3), (96, 3, 1, 3), (160, 3, 2, 3), (320, 1, 1, 3))
_EFFICIENTNET = (
    (16, 1, 1, 3),
    (24, 2, 2, 3),
    (40, 2, 2, 5),
    (80, 3, 2, 3),
    (112, 3, 1, 5),
    (192, 4, 2, 5),
    (320, 1, 1, 3),
)


class Architecture(NamedTuple):
    blocks: Callable[[tuple[int, int], nnx.Rngs, bool], Blocks]
    width: int
    least_side: int


def _alexnet(shape: tuple[int, int], rngs: nnx.Rngs, classify: bool) -> Blocks:
    height, width = ((side - 31) // 32 for side in shape)
    return [
        [Convolution("features.0", 3, 64, 11, relu, rngs, stride=4, padding=2), MaxPool(3)],
        [Convolution("features.3", 64, 192, 5, relu, rngs), MaxPool(3)],
        [Convolution("features.6", 192, 384, 3, relu, rngs)],
        [Convolution("features.8", 384, 256, 3, relu, rngs)],
        [Convolution("features.10", 256, 256, 3, relu, rngs), MaxPool(3)],
        [Dense("classifier.1", 256, 4096, relu, rngs, sides=(height, width), grid=6)],
        [Dense("classifier.4", 4096, 4096, relu, rngs)],
        *([[Dense("classifier.6", 4096, _CLASSES, identity, rngs)]] if classify else []),
    ]


def _vgg(depths: tuple[int, ...], shape: tuple[int, int], rngs: nnx.Rngs, classify: bool) -> Blocks:
    blocks: list[list[Layer]] = []
    index, inputs = 0, 3
    for depth, outputs in zip(depths, (64, 128, 256, 512, 512), strict=True):
        layers = [
            Convolution(f"features.{index + 2 * place}", outputs if place else inputs, outputs, 3, relu, rngs)
            for place in range(depth)
        ]
        blocks.append([*layers, MaxPool(2)])
        index, inputs = index + 2 * depth + 1, outputs
    return [
        *blocks,
        [Dense("classifier.0", 512, 4096, relu, rngs, sides=(shape[0] // 32, shape[1] // 32), grid=7)],
        [Dense("classifier.3", 4096, 4096, relu, rngs)],
        *([[Dense("classifier.6", 4096, _CLASSES, identity, rngs)]] if classify else []),
    ]


def _squeezenet(shape: tuple[int, int], rngs: nnx.Rngs, classify: bool) -> Blocks:
    """Version 1.1."""

    def fires(index: int, inputs: int, outputs: int) -> list[Layer]:
        return [
            Fire(f"features.{index}", inputs, outputs, rngs),
            Fire(f"features.{index + 1}", outputs, outputs, rngs),
        ]

    classifier = [Convolution("classifier.1", 512, _CLASSES, 1, relu, rngs)] if classify else []
    return [
        [Convolution("features.0", 3, 64, 3, relu, rngs, stride=2, padding=0), MaxPool(3, ceil=True)],
        [*fires(3, 64, 128), MaxPool(3, ceil=True)],
        [*fires(6, 128, 256), MaxPool(3, ceil=True)],
        fires(9, 256, 384),
        [*fires(11, 384, 512), *classifier, GlobalMean()],
    ]


def _inverted_residuals(
    stages: tuple[tuple[int, int, int, int], ...],
    activation: Function,
    excite: bool,
    shape: tuple[int, int],
    rngs: nnx.Rngs,
    classify: bool,
) -> Blocks:
    """MobileNetV2 and EfficientNet, which differ only in their stages, activation and gates."""

    def unit(source: str, inputs: int, outputs: int, stride: int, size: int, expand: bool) -> Layer:
        hidden, norms = 6 * inputs if expand else inputs, (f"{source}.bn{count}" for count in (1, 2, 3))

        def normed(name: str, *sizes: int, activation: Function = activation, stride: int = 1) -> Layer:
            options = {"stride": stride, "depthwise": name == "conv_dw", "norm": next(norms)}
            return Convolution(f"{source}.{name}", *sizes, activation, rngs, **options)  # type: ignore

        return Chain(
            *([normed("conv_pw", inputs, hidden, 1)] if expand else []),
            normed("conv_dw", hidden, hidden, size, stride=stride),
            *([Excitation(f"{source}.se", hidden, inputs // 4, rngs)] if excite else []),
            normed("conv_pwl" if expand else "conv_pw", hidden, outputs, 1, activation=identity),
            residual=stride == 1 and inputs == outputs,
        )

    blocks: list[list[Layer]] = [[Convolution("conv_stem", 3, 32, 3, activation, rngs, stride=2, norm="bn1")]]
    inputs = 32
    for stage, (outputs, units, stride, size) in enumerate(stages):
        first = unit(f"blocks.{stage}.0", inputs, outputs, stride, size, stage > 0)
        blocks.append([first, *(unit(f"blocks.{stage}.{i}", outputs, outputs, 1, size, True) for i in range(1, units))])
        inputs = outputs
    return [
        *blocks,
        [Convolution("conv_head", inputs, 1280, 1, activation, rngs, norm="bn2"), GlobalMean()],
        *([[Dense("classifier", 1280, _CLASSES, identity, rngs)]] if classify else []),
    ]


ARCHITECTURES = {
    "alexnet": Architecture(_alexnet, 4096, 63),
    "vgg16": Architecture(partial(_vgg, (2, 2, 3, 3, 3)), 4096, 32),
    "vgg19": Architecture(partial(_vgg, (2, 2, 4, 4, 4)), 4096, 32),
    "squeezenet": Architecture(_squeezenet, 512, 17),
    "mobilenet_v2": Architecture(partial(_inverted_residuals, _MOBILENET, relu6, False), 1280, 1),
    "efficientnet_b0": Architecture(partial(_inverted_residuals, _EFFICIENTNET, silu, True), 1280, 1),
}
NAMES = tuple(ARCHITECTURES)

"""A backbone as an NNX module that can run any stretch of its blocks."""

import numpy as np
from flax import nnx
from jaxtyping import Array

from gaitjax.errors import InputError
from gaitjax.models.backbones.architectures import ARCHITECTURES, NAMES
from gaitjax.models.backbones.layers import Chain, Dense
from gaitjax.models.convolution import in_chunks

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class Backbone(nnx.Module):
    """`blocks` turn RGB images of one shape into vectors of length `width`, or with `classify` into ImageNet logits."""

    def __init__(self, name: str, shape: tuple[int, int], rngs: nnx.Rngs, *, classify: bool = False) -> None:
        if name not in NAMES:
            raise InputError(f"There is no backbone named {name!r}. Choose from {', '.join(NAMES)}.")
        blocks, self.width, least = ARCHITECTURES[name]
        if min(shape) < least:
            raise InputError(
                f"{name} needs images of at least {least}x{least}, not {shape[0]}x{shape[1]}. Enlarge them."
            )
        self.shape = tuple(shape)
        self.blocks = nnx.List([Chain(*layers) for layers in blocks(shape, rngs, classify)])

    def __call__(self, x: Array, start: int = 0, stop: int | None = None) -> Array:
        """Run `blocks[start:stop]`. Block 0 takes (batch, height, width, 3) values in [0, 1], and normalises them."""
        chosen = range(len(self.blocks))[start:stop]
        if 0 in chosen:
            if x.shape[1:] != (*self.shape, 3):
                raise InputError(f"This backbone was built for images of shape {(*self.shape, 3)}, not {x.shape[1:]}.")
            x = (x - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
        for index in chosen:
            block = self.blocks[index]
            x = block(x) if isinstance(block.layers[0], Dense) else in_chunks(Chain.__call__, block, x)
        return x


def backbone(name: str, shape: tuple[int, int], rngs: nnx.Rngs) -> Backbone:
    """The network for images of `shape` (height, width), with random weights. `pretrained` gives the published ones."""
    return Backbone(name, shape, rngs)

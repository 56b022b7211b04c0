"""An ImageNet backbone under a new last layer, to be fine-tuned."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from gaitjax.errors import InputError
from gaitjax.models import backbones
from gaitjax.models.classifiers import Classifier, Model
from gaitjax.models.functional import Weights


def pretrained(*, name: str, substitute: str = "", weights: str = "", height: int = 224, frozen: int = 0) -> Model:
    """The backbone `name`, or `substitute` in its place, from its publisher's weights or the file `weights`.

    Images are scaled to `height` rows, keeping their shape. The first `frozen` blocks keep their weights.
    """
    if unknown := {name, substitute or name} - set(backbones.NAMES):
        raise InputError(f"There is no backbone named {unknown.pop()!r}. Choose from {', '.join(backbones.NAMES)}.")
    if height < 1 or frozen < 0:
        raise InputError(f"{name} needs a height of at least 1, and frozen counts blocks from 0.")
    return partial(_Transfer, substitute or name, weights, height, frozen)


class _Transfer(Classifier):
    def __init__(
        self, name: str, file: str, height: int, frozen: int, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs
    ) -> None:
        if len(shape) not in (2, 3) or shape[2:] not in ((), (3,)):
            raise InputError(f"{name} takes grey or three-channel images, not inputs of shape {shape}.")
        self.name, self.file, self.frozen = name, file, frozen
        self.size = height, round(height * shape[1] / shape[0])
        self.backbone = backbones.backbone(name, self.size, rngs)
        if frozen > len(self.backbone.blocks):
            raise InputError(f"{name} has {len(self.backbone.blocks)} blocks, so {frozen} cannot be frozen.")
        # From zeros, the first steps cannot shake the backbone with the gradient of a random classifier.
        self.output = nnx.Linear(self.backbone.width, classes, kernel_init=jax.nn.initializers.zeros, rngs=rngs)

    def published(self) -> Weights:
        return {"backbone": backbones.pretrained(self.name, self.size, self.file)}

    def features(self, x: Float[Array, "batch ..."], key: Array | None = None) -> Float[Array, "batch features"]:
        x = x.reshape(*x.shape[:3], -1)
        x = jax.image.resize(x, (len(x), *self.size, x.shape[3]), "bilinear")
        x = jnp.broadcast_to(x, (*x.shape[:3], 3))
        if self.frozen:
            x = jax.lax.stop_gradient(self.backbone(x, 0, self.frozen))
        return self.backbone(x, self.frozen) if self.frozen < len(self.backbone.blocks) else x

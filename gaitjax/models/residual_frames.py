"""GaitBase (Fan et al. 2023), the field's reference: a ResNet on every frame, and the maximum over frames."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, UInt

from gaitjax.errors import InputError
from gaitjax.images.bits import FRAMES_PER_WORD, pack
from gaitjax.models.classifiers import check_widths
from gaitjax.models.convolution import convolve
from gaitjax.models.trunk import Parts, PerStrip, Trunk, TrunkModel, check_fit
from gaitjax.models.winograd import Images

_STRIDES = (1, 2, 2, 1)


def gaitbase(
    *, widths: Sequence[int] = (64, 128, 256, 512), strips: int = 16, width: int = 256, frames: int = 30, every: int = 1
) -> TrunkModel:
    """It trains on `frames` drawn at random from a clip, and afterwards takes one in `every` of them all."""
    check_widths(widths=widths, strips=[strips], width=[width], frames=[frames], every=[every])
    if len(widths) != len(_STRIDES) or max(frames, every) > FRAMES_PER_WORD:
        raise InputError(f"GaitBase takes {len(_STRIDES)} widths, and frames and every go up to {FRAMES_PER_WORD}.")
    return partial(_GaitBase, widths, strips, width, frames, every)


class _NormalisedConvolution(nnx.Module):
    def __init__(self, size: int, inputs: int, outputs: int, stride: int, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(jax.nn.initializers.glorot_uniform()(rngs.params(), (size, size, inputs, outputs)))
        self.norm = nnx.BatchNorm(outputs, momentum=0, rngs=rngs)  # holds the statistics of its last batch
        self.stride = stride

    def __call__(self, x: Images, training: bool) -> Images:
        return self.norm(convolve(x, self.kernel[...], stride=self.stride), use_running_average=not training)


class _Block(nnx.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, rngs: nnx.Rngs) -> None:
        self.first = _NormalisedConvolution(3, inputs, outputs, stride, rngs)
        self.second = _NormalisedConvolution(3, outputs, outputs, 1, rngs)
        changes = stride > 1 or inputs != outputs
        self.shortcut = _NormalisedConvolution(1, inputs, outputs, stride, rngs) if changes else None

    def __call__(self, x: Images, training: bool) -> Images:
        change = self.second(jax.nn.relu(self.first(x, training)), training)
        return jax.nn.relu(change + (self.shortcut(x, training) if self.shortcut else x))


class _GaitBase(Trunk):
    def __init__(
        self, widths: Sequence[int], strips: int, width: int, frames: int, every: int, shape: tuple, rngs: nnx.Rngs
    ) -> None:
        if len(shape) != 3:
            raise InputError("GaitBase needs frames, and this data holds only GEIs. Use models.strip_net.")
        check_fit(shape, strips)
        self.stem = _NormalisedConvolution(3, 1, widths[0], 1, rngs)
        sizes = zip((widths[0], *widths[:-1]), widths, _STRIDES, strict=True)
        self.blocks = nnx.List([_Block(*size, rngs) for size in sizes])
        self.strips = PerStrip(strips, widths[-1], width, rngs)
        self.frames, self.every, self.output_shape = frames, every, (strips, width)

    def excerpt(self, key: Array, clip: UInt[Array, "words height width"]) -> UInt[Array, "height width"]:
        times = jax.random.permutation(key, len(clip) * FRAMES_PER_WORD)[: self.frames].astype(jnp.uint32)
        return pack(clip[times // FRAMES_PER_WORD] >> times[:, None, None] % FRAMES_PER_WORD & 1)[0]

    def __call__(self, x: UInt[Array, "batch words height width"], *, training: bool) -> Parts:
        def maps(frames: Array) -> Images:
            y = jax.nn.relu(self.stem((frames & 1).astype(jnp.float32)[..., None], training))
            for block in self.blocks:
                y = block(y, training)
            return y

        if training:
            bits = np.arange(self.frames, dtype=np.uint32)
            found = maps((x >> bits[:, None, None]).reshape(-1, *x.shape[2:]))
            return self.strips(found.reshape(len(x), -1, *found.shape[1:]).max(axis=1))

        # One frame of each walk at a time, so that memory does not grow with the clip.
        def with_frame(largest: Images, time: Array) -> tuple[Images, None]:
            return jnp.maximum(largest, maps(x[:, time // FRAMES_PER_WORD] >> time % FRAMES_PER_WORD)), None

        times = np.arange(self.every, x.shape[1] * FRAMES_PER_WORD, self.every, dtype=np.uint32)
        return self.strips(jax.lax.scan(with_frame, maps(x[:, 0]), times)[0])

"""`images.align`, a word of frames at a time, so that a long walk needs neither memory nor a program of its own."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gaitjax.data.catalog import Reason
from gaitjax.data.packing import packed
from gaitjax.images import alignment
from gaitjax.images.bits import FRAMES_PER_WORD
from gaitjax.traces import kept_jit

_FEWEST_WORDS = 4
_CANVAS_STEP = 64
_BITS = list(np.uint8(1) << np.arange(8, dtype=np.uint8))
_ACROSS = np.array([[edge in ("left", "right", "centre")] for edge in alignment.Boxes._fields], np.int32)


class _Word(NamedTuple):
    """32 frames within a window. `shift` takes the window's `edges` to the camera's. `shapes` is None for a gap."""

    shapes: list[tuple[int, ...] | None]
    shift: np.ndarray
    pixels: jax.Array
    body: jax.Array
    edges: jax.Array


def aligned(masks: Iterable[np.ndarray | None], size: int) -> tuple[np.ndarray, np.ndarray, dict[Reason, int]]:
    """Packed frames, their packed mask, and how many were left out for each reason. None is a missing frame."""
    words = []
    for stack, group in _stacks(masks):
        window, starts = _narrowed(stack)
        words.append(_Word(group, _ACROSS * starts.astype(np.int32), *_locate(window)))
    shapes = [shape for word in words for shape in word.shapes]
    sizes = Counter(filter(None, shapes))
    if not sizes:
        return np.zeros((0, size, size), np.uint32), np.zeros(0, np.uint32), {}
    # Frames of many sizes were cropped around the body. A few of an odd size are not from this camera.
    [((height, width), count)] = sizes.most_common(1)
    cropped = 2 * count <= sizes.total()
    read = np.array([shape is not None for shape in shapes])
    alike = read if cropped else np.array([shape == (height, width) for shape in shapes])
    # Lengths are rounded up to a power of two, so that a few programs serve every walk.
    spare = FRAMES_PER_WORD * (max(_FEWEST_WORDS, 1 << (len(words) - 1).bit_length()) - len(words))
    blank = np.zeros((len(_ACROSS), spare), np.int32)
    edges = np.hstack([*(np.asarray(word.edges) + word.shift for word in words), blank])
    camera = np.int32(height), np.int32(width), np.bool(cropped)
    settled, valid, untouched = map(np.asarray, _settle(edges, np.pad(alike, (0, spare)), *camera))

    packed_valid = packed(valid)
    if untouched and all(word.pixels.shape == (height, width) for word in words):
        pixels = [_rescale(word.pixels, kept, size=size) for word, kept in zip(words, packed_valid, strict=False)]
    else:
        pixels = [
            _crop(word.pixels if untouched else word.body, boxes - word.shift, size=size)
            for word, boxes in zip(words, settled, strict=False)
        ]

    used = np.flatnonzero(packed_valid)
    kept = slice(used[0], used[-1] + 1) if len(used) else slice(0)
    shown = (edges[1] > edges[0])[: len(read)]
    left_out = {
        Reason.blank_frame: read & ~shown,
        Reason.cut_frame: alike & shown & ~valid[: len(read)],
        Reason.odd_size: read & shown & ~alike,
    }
    return np.stack(pixels)[kept], packed_valid[kept], {reason: int(which.sum()) for reason, which in left_out.items()}


def _stacks(masks: Iterable[np.ndarray | None]) -> Iterator[tuple[np.ndarray, list[tuple[int, ...] | None]]]:
    """32 frames at a time, eight to a byte, and the shape of each that was read."""
    masks, canvas = iter(masks), (_CANVAS_STEP, _CANVAS_STEP)
    while True:
        stack, shapes = None, []
        for time, mask in enumerate(islice(masks, FRAMES_PER_WORD)):  # each is packed while it is in the cache
            shapes.append(None if mask is None else mask.shape)
            if mask is None:
                continue
            if stack is None:
                stack = np.zeros((FRAMES_PER_WORD // 8, *(canvas := mask.shape)), np.uint8)
            elif mask.shape != canvas:  # rounded up, so that a few programs serve frames of every size
                canvas = tuple(-(-np.maximum(canvas, mask.shape) // _CANVAS_STEP) * _CANVAS_STEP)
                if canvas != stack.shape[1:]:
                    stack = np.pad(stack, [(0, 0), *((0, more) for more in np.subtract(canvas, stack.shape[1:]))])
            height, width = mask.shape
            stack[time // 8, :height, :width] |= np.asarray(mask, bool).view(np.uint8) * _BITS[time % 8]
        if not shapes:
            return
        stack = np.zeros((FRAMES_PER_WORD // 8, *canvas), np.uint8) if stack is None else stack
        yield stack, shapes + [None] * (FRAMES_PER_WORD - len(shapes))


def _narrowed(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A camera's frames are mostly blank. If a window holds all else, just that, and where it starts in each frame."""
    planes, height, width = stack.shape
    narrow = -(-height // (2 * _CANVAS_STEP)) * _CANVAS_STEP
    if 2 * narrow <= width:
        used = stack.max(axis=1) > 0
        starts = used.argmax(axis=1).clip(max=width - narrow)
        if not any(columns[start + narrow :].any() for columns, start in zip(used, starts, strict=True)):
            return np.stack([stack[at, :, start : start + narrow] for at, start in enumerate(starts)]), starts.repeat(8)
    return stack, np.zeros(8 * planes, int)


@kept_jit
def _locate(stack: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    word = sum((plane.astype(jnp.uint32) << 8 * at for at, plane in enumerate(stack)), jnp.uint32(0))
    body, boxes = alignment.locate(word)
    return word, body, jnp.stack(boxes)


@kept_jit
def _settle(edges: jax.Array, wanted: jax.Array, height: int, width: int, cropped: bool) -> tuple[jax.Array, ...]:
    boxes, valid, untouched = alignment.settle(alignment.Boxes(*edges), wanted, height, width, cropped)
    return jnp.stack(boxes).reshape(len(boxes), -1, FRAMES_PER_WORD).swapaxes(0, 1), valid, untouched


@kept_jit
def _crop(word: jax.Array, edges: jax.Array, *, size: int) -> jax.Array:
    return alignment.crop(word, alignment.Boxes(*edges), size=size)


_rescale = kept_jit(alignment.rescale)

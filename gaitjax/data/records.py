"""One walk's files to one record: aligned silhouettes packed 32 to a word, a ready-made GEI, or a few RGB frames."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gaitjax.data import frames, tree
from gaitjax.data.catalog import COLOUR, Reason, Skip, Walk
from gaitjax.data.timing import nearest_frames
from gaitjax.errors import InputError
from gaitjax.images import alignment
from gaitjax.images.bits import FRAMES_PER_WORD
from gaitjax.images.cycle import packed_period
from gaitjax.traces import kept_jit

_PERIOD_WORDS = 4  # about five cycles
_CANVAS_STEP = 64
_ACROSS = np.array(alignment.Boxes(top=0, bottom=0, left=1, right=1, centre=1), np.int32)[:, None]  # type: ignore[arg-type]
_BITS = list(np.uint8(1) << np.arange(8, dtype=np.uint8))


class Record(NamedTuple):
    """`pixels` is (words, size, size) uint32 under the packed mask `valid`, or a GEI: (1, size, size) uint8.

    In colour it is (frames, size, size, 3) uint8, with a 1 in `valid` for each frame.
    """

    pixels: np.ndarray
    valid: np.ndarray
    period: int

    @property
    def frames(self) -> int:
        """How many frames are usable. A GEI counts as one."""
        return int(np.bitwise_count(self.valid).sum())

    @property
    def is_sequence(self) -> bool:
        """Whether it holds silhouettes in time, and is neither a GEI nor in colour."""
        return self.pixels.dtype == np.uint32


def prepare(walk: Walk, size: int, held: tree.HeldFiles = None) -> tuple[Record | None, list[Skip]]:
    """The walk's record, unless nothing in it is usable, and what was left out."""
    skipped: list[Skip] = []
    try:
        if walk.storage == "gei":
            gei = frames.read_gei(held[0] if held else walk.path, size)
            record = Record(gei[None], np.array([gei.any()], np.uint32), 0)
        elif walk.storage in COLOUR:
            from gaitjax.data import footage  # which imports the simulator

            pixels = footage.read_colour(walk, size, skipped, held)
            record = Record(pixels, np.ones(len(pixels), np.uint32), 0)
        else:
            record, counts = _aligned(_masks(walk, skipped, held), size)
            skipped += [Skip(walk.path, reason.name, count) for reason, count in counts.items() if count]
    except (InputError, OSError) as error:
        return None, [Skip(walk.path, Reason.unreadable_walk.name, 1, str(error))]
    if record.frames:
        return record, skipped
    reason = Reason.nobody_moves if walk.storage in COLOUR else Reason.no_frames
    return None, [*skipped, Skip(walk.path, reason.name)]


def _masks(walk: Walk, skipped: list[Skip], held: tree.HeldFiles) -> Iterable[np.ndarray | None]:
    if walk.storage != "simulated":
        return frames.read_masks(walk, skipped, held)
    from gaitjax.data import simulated  # here, because its SciPy would add a fifth to the time of an `identify`

    return simulated.render(walk)


def from_masks(masks: Iterable[np.ndarray | None], size: int) -> Record:
    """The record of a camera's frames, with None for each that is missing. It may have no usable frame."""
    return _aligned(masks, size)[0]


def mirrored(record: Record) -> Record:
    """What the same walk in the other direction would have given."""
    pixels = np.ascontiguousarray(record.pixels[:, :, ::-1])
    return _with_period(pixels, record.valid) if record.is_sequence else record._replace(pixels=pixels)


def retimed(record: Record, step: float) -> Record:
    """The nearest frame to every `step` frames: what a camera of another frame rate would have given."""
    shown, valid = unpacked(record.pixels), unpacked(record.valid)
    first, last = np.flatnonzero(valid)[[0, -1]]
    chosen = first + nearest_frames(last - first + 1, step)
    return _with_period(_packed(shown[chosen]), _packed(valid[chosen]))


def unpacked(words: np.ndarray) -> np.ndarray:
    """`images.unpack` on the host, where a walk of a new length needs no new program."""
    time_last = np.ascontiguousarray(np.moveaxis(words, 0, -1), "<u4").view(np.uint8)
    return np.moveaxis(np.unpackbits(time_last, axis=-1, bitorder="little"), -1, 0).view(bool)


def _packed(bits: np.ndarray) -> np.ndarray:
    padded = np.pad(bits, [(0, -len(bits) % FRAMES_PER_WORD)] + [(0, 0)] * (bits.ndim - 1))
    packed = np.packbits(np.moveaxis(padded, 0, -1), axis=-1, bitorder="little")
    return np.ascontiguousarray(np.moveaxis(np.ascontiguousarray(packed).view("<u4"), -1, 0))


def _aligned(masks: Iterable[np.ndarray | None], size: int) -> tuple[Record, dict[Reason, int]]:
    """`images.align`, a word at a time so that a long walk needs neither memory nor a program of its own.

    Returns the record, and how many frames were left out for each reason.
    """
    located = []
    for stack, group in _stacks(masks):
        window, start = _narrowed(stack)
        located.append((group, _ACROSS * start.astype(np.int32), *_locate(window)))
    by_word, shifts, words, bodies, boxes = zip(*located, strict=True) if located else ((),) * 5
    shapes = [shape for group in by_word for shape in group]
    sizes = Counter(filter(None, shapes))
    if not sizes:
        return Record(np.zeros((0, size, size), np.uint32), np.zeros(0, np.uint32), 0), {}
    # Frames of many sizes were cropped around the body. A few of an odd size are not from this camera.
    [((height, width), count)] = sizes.most_common(1)
    cropped = 2 * count <= sizes.total()
    read = np.array([shape is not None for shape in shapes])
    alike = read if cropped else np.array([shape == (height, width) for shape in shapes])
    # Lengths are rounded up to a power of two, so that a few programs serve every walk.
    spare = FRAMES_PER_WORD * (max(_PERIOD_WORDS, 1 << (len(words) - 1).bit_length()) - len(words))
    edges = np.hstack([*map(np.add, map(np.asarray, boxes), shifts), np.zeros((len(_ACROSS), spare), np.int32)])
    camera = np.int32(height), np.int32(width), np.bool(cropped)
    settled, valid, untouched = map(np.asarray, _settle(edges, np.pad(alike, (0, spare)), *camera))
    packed_valid = _packed(valid)
    if untouched and len({word.shape for word in words} | {(height, width)}) == 1:
        pixels = np.stack([_rescale(word, part, size=size) for word, part in zip(words, packed_valid, strict=False)])
    else:
        sources = words if untouched else bodies
        parts = map(np.subtract, settled, shifts)
        pixels = np.stack([_crop(word, part, size=size) for word, part in zip(sources, parts, strict=True)])

    used = np.flatnonzero(packed_valid)
    kept = slice(used[0], used[-1] + 1) if len(used) else slice(0)
    shown = (edges[1] > edges[0])[: len(read)]
    left_out = {
        Reason.blank_frame: read & ~shown,
        Reason.cut_frame: alike & shown & ~valid[: len(read)],
        Reason.odd_size: read & shown & ~alike,
    }
    counts = {reason: int(which.sum()) for reason, which in left_out.items()}
    return _with_period(pixels[kept], packed_valid[kept]), counts


def _with_period(pixels: np.ndarray, valid: np.ndarray) -> Record:
    missing = max(0, _PERIOD_WORDS - len(pixels))
    coarse = np.pad(pixels[:_PERIOD_WORDS, ::2, ::2], ((0, missing), (0, 0), (0, 0)))
    return Record(pixels, valid, int(_period(coarse, np.pad(valid[:_PERIOD_WORDS], (0, missing)))))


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
_period = kept_jit(packed_period)

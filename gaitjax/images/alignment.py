"""From camera frames to silhouettes of one size, scaled to the body's height and centred on its mass.

`align` is the whole of it. Its three steps are public so that a reader can take a long walk 32 frames at a
time: `locate` each word of frames, `settle` the walk, `crop` each word.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import combinations
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt8, UInt32

from gaitjax.images.bits import FRAMES_PER_WORD, binary, pack, unpack
from gaitjax.numerics.fusion import unfused

type Word = UInt32[Array, "height width"]

_BANDS = 16  # XLA vectorises only a sum that is written out, and this is how many terms it has


class Aligned(NamedTuple):
    """Frames stay in their place in time. One that was left out is blank and not `valid`."""

    frames: Bool[Array, "time size size"]
    valid: Bool[Array, " time"]


class Boxes(NamedTuple):
    """The body's extent in each frame, in pixel edges: it fills rows `top` to `bottom - 1`."""

    top: Int[Array, " time"]
    bottom: Int[Array, " time"]
    left: Int[Array, " time"]
    right: Int[Array, " time"]
    centre: Int[Array, " time"]


@partial(jax.jit, static_argnames="size")
def align(
    frames: Float[ArrayLike, "time height width"], valid: Bool[ArrayLike, " time"] | None = None, *, size: int = 64
) -> Aligned:
    """Scale each body to `size` rows, keeping its aspect, and centre the column that halves its mass.

    Stray specks are ignored. A frame is left out if it is blank, if the image's edge cuts the body, or if
    the body's height leaps by a fifth. A walk that is aligned already, as OpenGait's are, is only rescaled.
    """
    frames = binary(frames)
    chex.assert_rank(frames, 3)
    time, height, width = frames.shape
    words = pack(frames)
    bodies, boxes = jax.vmap(locate)(words)
    wanted = unpack(pack(jnp.ones(time, bool) if valid is None else jnp.asarray(valid, bool)))
    boxes, valid, untouched = settle(jax.tree.map(jnp.ravel, boxes), wanted, height, width)
    by_word = jax.tree.map(lambda edge: edge.reshape(len(words), -1), boxes)
    cropped = jax.vmap(partial(crop, size=size))(jnp.where(untouched, words, bodies), by_word)
    return Aligned(unpack(cropped)[:time], valid[:time])


def locate(word: Word) -> tuple[Word, Boxes]:
    """32 frames with everything but the body erased, and where the body is in each."""
    word = _without_specks(word)
    columns = _body_span(_mass(word))
    word &= pack(columns)
    rows = _body_span(_mass(word.T))
    word &= pack(rows).T
    mass = _mass(word)
    below = jnp.cumsum(mass, axis=1)
    # The pixel edge nearest to the halfway point, so that a mirrored frame gives the mirrored result.
    centre = (2 * below - mass < below[:, -1:]).sum(axis=1)
    return word, Boxes(*_ends(rows), *_ends(mass > 0), centre)


def settle(
    boxes: Boxes, wanted: Bool[Array, " time"], height: int, width: int, known_cropped: bool = False
) -> tuple[Boxes, Bool[Array, " time"], Bool[Array, ""]]:
    """The boxes to crop, the frames to keep, and whether the walk was aligned already.

    Bodies touch the edge in frames that were cropped around them, so that is judged over the whole walk.
    """
    present = wanted & (boxes.bottom > boxes.top)

    def mostly(condition: Bool[Array, " time"]) -> Bool[Array, ""]:
        return 2 * (condition & present).sum() > present.sum()

    fills = boxes.bottom - boxes.top >= 0.95 * height
    off_centre = jnp.abs(boxes.centre - width / 2) / height
    cropped = mostly(fills & (off_centre <= 0.12)) | known_cropped
    untouched = mostly(fills & (off_centre <= 0.025)) & jnp.logical_not(known_cropped)
    inside = (boxes.top > 0) & (boxes.bottom < height) & (boxes.left > 0) & (boxes.right < width)
    valid = present & (untouched | (inside | cropped) & _steady(boxes.bottom - boxes.top, present))
    boxes = jax.tree.map(partial(jnp.where, untouched), _whole(height, width), boxes)
    return boxes._replace(bottom=jnp.where(valid, boxes.bottom, boxes.top)), valid, untouched


def crop(word: Word, boxes: Boxes, *, size: int) -> UInt32[Array, "size size"]:
    """Resample each frame's box bilinearly and cut at half intensity. An empty box gives a blank frame."""
    bits = jnp.arange(FRAMES_PER_WORD, dtype=jnp.uint32)[:, None, None]

    def both_rows(word: Word, rows: list[Array]) -> UInt8[Array, "32 size width"]:
        """A bit for each of the two, so that they share the slow gathering of columns."""
        upper, lower = (word.at[row].get(mode="promise_in_bounds") >> bits & 1 for row in rows)
        return (upper | lower << 1).astype(jnp.uint8)

    def at_columns(pairs: Array, columns: Array) -> UInt8[Array, "size size"]:
        return pairs.at[:, columns].get(mode="promise_in_bounds")

    def blended(corners: list[Array], shares: list[list[Array]]) -> Bool[Array, "size size"]:
        return _covered(shares, lambda i, j: corners[j] >> i & 1)

    (rows, columns), shares = unfused(jax.vmap(partial(_samples, width=word.shape[1], size=size)), boxes)
    pairs = unfused(both_rows, word, rows)
    corners = [unfused(jax.vmap(at_columns), pairs, each) for each in columns]
    return pack(unfused(jax.vmap(blended), corners, shares))[0]


def rescale(word: Word, valid: UInt32[Array, ""], *, size: int) -> UInt32[Array, "size size"]:
    """`crop` for a walk that is aligned already. All its frames have one box, and so are resampled at once."""
    (rows, columns), shares = _samples(_whole(*word.shape), word.shape[1], size)
    corners = {(i, j): word[rows[i]][:, columns[j]] for i, j in np.ndindex(2, 2)}
    body = jnp.zeros((size, size), jnp.uint32)
    for lit in (set(some) for count in range(1, 5) for some in combinations(corners, count)):
        enough = _covered(shares, lambda i, j, lit=lit: (i, j) in lit)  # type: ignore[misc]
        body |= jnp.where(enough, reduce(jnp.bitwise_and, map(corners.get, lit), valid), 0)  # type: ignore[arg-type]
    return body


def _whole(height: Any, width: Any) -> Boxes:
    return Boxes(*map(jnp.asarray, (0, height, 0, width, width // 2)))


def _samples(box: Boxes, width: int, size: int) -> tuple[list[list[Array]], list[list[Array]]]:
    """The two rows and the two columns around each pixel of one frame, and their shares."""
    pixel_centres, scale = jnp.arange(size) + 0.5, (box.bottom - box.top) / size
    # Offsets from the box are computed first, so that rounding does not depend on where the body is.
    y, x = pixel_centres * scale - 0.5, (pixel_centres - size / 2) * scale - 0.5
    rows, columns = _neighbours(y, box.top), _neighbours(x, box.centre)
    places = [
        [jnp.clip(row, box.top, box.bottom - 1).clip(0) for row, _ in rows],
        [jnp.clip(column, 0, width - 1) for column, _ in columns],
    ]
    return places, [
        [jnp.where(scale > 0, share, 0) for _, share in rows],
        [jnp.where((column >= 0) & (column < width), share, 0) for column, share in columns],
    ]


def _covered(shares: list[list[Array]], is_body: Callable[[int, int], ArrayLike]) -> Bool[Array, "size size"]:
    """Whether half of each pixel is body, given which of the four around it are."""
    terms = (jnp.where(is_body(i, j), shares[0][i][:, None] * shares[1][j], 0) for i, j in np.ndindex(2, 2))
    return reduce(jnp.add, terms) >= 0.5


def _steady(heights: Int[Array, " time"], present: Bool[Array, " time"]) -> Bool[Array, " time"]:
    """Whether each body is about as tall as in the frames around it. One that is not has lost or gained a part."""
    padded = jnp.pad(jnp.where(present, heights, jnp.nan), 4, constant_values=jnp.nan)
    usual = jnp.nanmedian(jnp.stack([padded[start : start + len(heights)] for start in range(9)]), axis=0)
    return jnp.abs(heights - usual) <= 0.2 * usual


def _neighbours(offset: Array, origin: Array) -> list[tuple[Array, Array]]:
    """The two pixels on either side of each position, with their bilinear shares."""
    before = jnp.floor(offset)
    index = origin + before.astype(jnp.int32)
    return [(index, 1 - (offset - before)), (index + 1, offset - before)]


def _without_specks(word: Word) -> Word:
    """Keep the connected pieces that hold a 3x3 square: erode, then grow back inside the original."""

    def over_neighbours(image: Word, join: Callable[[Word, Word], Word]) -> Word:
        padded = jnp.pad(image, 1)
        rows = join(join(padded[:-2], padded[1:-1]), padded[2:])
        return join(join(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])

    def grow(images: tuple[Word, Word]) -> tuple[Word, Word]:
        return images[1], over_neighbours(images[1], jnp.bitwise_or) & word

    start = jnp.zeros_like(word), over_neighbours(word, jnp.bitwise_and)
    return jax.lax.while_loop(lambda images: jnp.any(images[0] != images[1]), grow, start)[1]


def _mass(word: Word) -> Int[Array, "32 columns"]:
    """Body pixels in each column of each frame. At first the four bytes of a word count four frames at once."""

    def in_bytes(bands: Array) -> UInt32[Array, "8 rows columns"]:
        return reduce(jnp.add, (band >> jnp.arange(8, dtype=jnp.uint32)[:, None, None] & 0x01010101 for band in bands))

    counts = unfused(in_bytes, jnp.pad(word, ((0, -len(word) % _BANDS), (0, 0))).reshape(_BANDS, -1, word.shape[1]))
    by_frame = counts >> jnp.arange(0, 32, 8, dtype=jnp.uint32)[:, None, None, None] & 255
    return by_frame.sum(axis=2, dtype=jnp.int32).reshape(FRAMES_PER_WORD, -1)


def _body_span(mass: Int[Array, "time lines"]) -> Bool[Array, "time lines"]:
    """The lines from the first piece of the body to its last, a piece being a run of lines that are not empty.

    The further a piece lies from the heaviest, the heavier it must be: a head parted from its shoulders
    counts, and a blob of the same size across the room does not.
    """
    time, line = jnp.arange(len(mass))[:, None], jnp.arange(mass.shape[1])
    number = jnp.cumsum(mass == 0, axis=1)  # of the piece
    piece = jnp.zeros((len(mass), len(line) + 1), mass.dtype).at[time, number].add(mass)[time, number]
    heaviest = piece.max(axis=1, keepdims=True)
    first = jnp.where(piece == heaviest, number, len(line)).min(axis=1, keepdims=True)
    start, end = _ends((number == first) & (mass > 0))
    gap = jnp.maximum(start[:, None] - 1 - line, line - end[:, None]).clip(0)
    body_height = jnp.sqrt(5.0 * heaviest)  # a silhouette covers about a fifth of the square on its height
    counts = (mass > 0) & (piece >= heaviest * (0.01 + 0.2 * gap / body_height))
    # One line that counts brings in its whole piece.
    lowest = jnp.where(counts, number, len(line) + 1).min(axis=1, keepdims=True)
    highest = jnp.where(counts, number, -1).max(axis=1, keepdims=True)
    return (number >= lowest) & (number <= highest) & (mass > 0)


def _ends(lines: Bool[Array, "time lines"]) -> tuple[Int[Array, " time"], Int[Array, " time"]]:
    """The first marked line and the one after the last; zeros when none is marked."""
    return lines.argmax(axis=1), jnp.where(lines, jnp.arange(lines.shape[1]) + 1, 0).max(axis=1)

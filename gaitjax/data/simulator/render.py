"""Solids to silhouettes, through a perspective camera.

A solid is convex, so it covers one run of columns on each row. Finding the two ends of that run and setting its bits
32 at a time costs far less than testing every pixel against every solid.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt32

from gaitjax.data.simulator.body import Solid
from gaitjax.data.simulator.noise import HOLES

# Fixed, so that one compiled program serves every walk. Unused solids have no size.
_CHUNK = 16
_SOLIDS = 40
_WORD = 32
_FAR = 1e6


class Camera(NamedTuple):
    """A camera that looks at the point half a stature above the floor."""

    view: float  # degrees around the walker: 0 ahead, 90 on the walker's left
    elevation: float  # degrees above the level
    distance: float  # statures
    scale: Float[np.ndarray, " time"]  # pixels a stature, at that point
    centre: Float[np.ndarray, "time 2"]  # the column and row of that point


class _Ellipse(NamedTuple):
    """The points p with (p - centre)' S^-1 (p - centre) <= 1, where S = [[xx, xy], [xy, yy]]; y points down."""

    x: Array
    y: Array
    xx: Array
    xy: Array
    yy: Array


def render(
    solids: Sequence[Solid],
    holes: Sequence[Solid],
    camera: Camera,
    ragged: Float[np.ndarray, "time 2 height"],
    *,
    width: int,
) -> Bool[np.ndarray, "time height width"]:
    """The union of `solids` less that of `holes`, with left and right edges moved outward by `ragged` statures."""
    frames = len(ragged)
    shapes = np.zeros((frames, HOLES + _SOLIDS, 4, 3), np.float32)
    for index, solid in [*enumerate(holes), *enumerate(solids, HOLES)]:
        for field, value in enumerate(solid):
            shapes[:, index, field] = value
    lens = np.empty((frames, 6), np.float32)
    lens[:, :3] = np.radians(camera.view), np.radians(camera.elevation), camera.distance
    lens[:, 3], lens[:, 4:] = camera.scale, camera.centre
    ragged = ragged.astype(np.float32)

    chunks = np.minimum(np.arange(0, frames, _CHUNK)[:, None] + np.arange(_CHUNK), frames - 1)
    drawn = [draw_chunk(shapes[chunk], lens[chunk], ragged[chunk], width=width) for chunk in chunks]
    words = np.ascontiguousarray(np.concatenate(drawn)[:frames].swapaxes(1, 2), "<u4")
    return np.unpackbits(words.view(np.uint8), axis=-1, count=width, bitorder="little").view(bool)


@partial(jax.jit, static_argnames="width")
def draw_chunk(
    shapes: Float[Array, "chunk solids 4 3"],
    lens: Float[Array, "chunk 6"],
    ragged: Float[Array, "chunk 2 height"],
    *,
    width: int,
) -> UInt32[Array, "chunk words height"]:
    """A few frames, with 32 columns packed in a word."""
    return jax.vmap(partial(_draw_frame, width=width))(shapes, lens, ragged)


def _draw_frame(shapes: Array, lens: Array, ragged: Array, *, width: int) -> UInt32[Array, "words height"]:
    start, end = _project(shapes[:, 0], shapes[:, 1], lens), _project(shapes[:, 2], shapes[:, 3], lens)
    left, right = _runs(start, end, jnp.arange(ragged.shape[-1], dtype=jnp.float32) + 0.5)
    left, right = left - lens[3] * ragged[0], right + lens[3] * ragged[1]

    offsets = jnp.arange(0, width, _WORD, dtype=jnp.float32)[:, None]

    def from_column(edge: Array) -> Array:
        first = jnp.clip(jnp.ceil(edge - 0.5)[:, None] - offsets, 0, _WORD)
        return ~jnp.uint32(0) << first.astype(jnp.uint32)

    bits = from_column(left) & ~from_column(right)
    return jnp.bitwise_or.reduce(bits[HOLES:], axis=0) & ~jnp.bitwise_or.reduce(bits[:HOLES], axis=0)


def _project(centres: Float[Array, "solids 3"], radii: Float[Array, "solids 3"], lens: Array) -> _Ellipse:
    """The outlines of ellipsoids, each taken to lie at the depth of its centre."""
    view, elevation, distance, scale, column, row = lens
    rightward = jnp.stack([-jnp.sin(view), jnp.cos(view), 0.0])
    level = jnp.stack([jnp.cos(view), jnp.sin(view), 0.0])
    up = jnp.array([0, 0, 1], jnp.float32)
    nearer = level * jnp.cos(elevation) + up * jnp.sin(elevation)
    downward = level * jnp.sin(elevation) - up * jnp.cos(elevation)

    def dot(first: Array, second: Array) -> Array:
        return (first * second).sum(axis=-1, keepdims=True)

    centres = centres - 0.5 * up
    zoom = scale * distance / (distance - dot(centres, nearer))
    across, down = zoom * radii * rightward, zoom * radii * downward
    x, y = column + zoom * dot(centres, rightward), row + zoom * dot(centres, downward)
    return _Ellipse(x, y, dot(across, across), dot(across, down), dot(down, down))


def _runs(start: _Ellipse, end: _Ellipse, rows: Array) -> tuple[Array, Array]:
    """Where each row enters and leaves the hull of two ellipses; left > right where it misses."""
    crossings = [_cross_ellipse(start, rows), _cross_ellipse(end, rows)]
    crossings += [_cross_flank(start, end, side, rows) for side in (1, -1)]
    left, right = jnp.float32(_FAR), jnp.float32(-_FAR)
    for hit, enters, leaves in crossings:
        left = jnp.where(hit & (enters < left), enters, left)
        right = jnp.where(hit & (leaves > right), leaves, right)
    return left, right


def _cross_ellipse(ellipse: _Ellipse, rows: Array) -> tuple[Array, Array, Array]:
    inverse = 1 / (ellipse.yy + 1e-9)
    below = rows - ellipse.y
    room = ellipse.yy - below**2
    middle = ellipse.x + below * (ellipse.xy * inverse)
    half = jnp.sqrt(jnp.abs(room * ((ellipse.xx - ellipse.xy**2 * inverse) * inverse)))
    return room > 0, middle - half, middle + half


def _cross_flank(start: _Ellipse, end: _Ellipse, side: int, rows: Array) -> tuple[Array, Array, Array]:
    """A flank joins the points of the two ellipses that lie farthest to one side of the line between their centres."""
    normal_x, normal_y = side * (end.y - start.y), side * (start.x - end.x)

    def farthest(ellipse: _Ellipse) -> tuple[Array, Array]:
        x, y = ellipse.xx * normal_x + ellipse.xy * normal_y, ellipse.xy * normal_x + ellipse.yy * normal_y
        inverse = jax.lax.rsqrt(jnp.abs(x * normal_x + y * normal_y) + 1e-9)
        return ellipse.x + x * inverse, ellipse.y + y * inverse

    (start_x, start_y), (end_x, end_y) = farthest(start), farthest(end)
    slope = (end_x - start_x) / jnp.where(end_y == start_y, 1, end_y - start_y)
    x = start_x + (rows - start_y) * slope
    return (rows > start_y) != (rows > end_y), x, x

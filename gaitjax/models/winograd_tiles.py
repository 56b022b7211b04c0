"""Winograd's convolution with tiles of any size (Lavin and Gray 2016), for wide layers on a CPU.

A 6x6 tile of the input gives 4x4 outputs of a 3x3 convolution with 36 products where 144 were. The transforms are
dense matrix products here, so their evaluation points are free to be those that round least.
"""

from functools import cache, partial, reduce
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gaitjax.models.winograd import Images
from gaitjax.numerics.fusion import unfused

Tile = tuple[int, int]

_POINTS = (0, 1, -1, 1 / 2, -2, 2, -1 / 2)
_LARGEST_TILE = 4
# Measured costs, in multiply-adds: of moving one value through memory, and of preparing one value of a kernel.
_MOVE_COST, _KERNEL_COST = 12, 50


class _Transforms(NamedTuple):
    input: np.ndarray
    kernel: np.ndarray
    output: np.ndarray


def best_tile(shape: tuple[int, ...], kernel_shape: tuple[int, ...], padding: int) -> Tile | None:
    """The height and width of output that one tile should give, or None if a direct convolution costs less."""
    (batch, height, width, _), (size, _, inputs, outputs) = shape, kernel_shape
    rows, columns = (length + 2 * padding - size + 1 for length in (height, width))

    def cost(tile: Tile | None) -> float:
        if tile is None:
            return size * size * inputs * outputs * (batch * rows * columns + _KERNEL_COST / 2)
        places = (tile[0] + size - 1) * (tile[1] + size - 1)
        tiles = batch * -(-rows // tile[0]) * -(-columns // tile[1])
        transforms = tiles * (inputs + outputs) * (places + _MOVE_COST)
        return places * (inputs * outputs * (tiles + _KERNEL_COST) + transforms)

    sides = range(2, min(_LARGEST_TILE, len(_POINTS) + 2 - size) + 1)
    return min([None, *product(sides, sides)], key=cost)


def convolve(x: Images, kernel: Float[Array, "size size inputs outputs"], padding: int, tile: Tile) -> Images:
    """A convolution of stride 1."""
    return _convolve(x, kernel, len(kernel), padding, tile)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def _convolve(x: Images, kernel: Array, size: int, padding: int, tile: Tile) -> Images:
    return _forward(x, kernel, size, padding, tile)[0]


def _forward(x: Images, kernel: Array, size: int, padding: int, tile: Tile) -> tuple[Images, tuple]:
    transforms = _transforms(tile, size)
    height, width = (length + 2 * padding - size + 1 for length in x.shape[1:3])
    grid = -(-height // tile[0]), -(-width // tile[1])
    tiles = _mix(transforms.input, _cut(x, grid, tile, size - 1, padding))
    transformed = _mix(transforms.kernel, kernel.reshape(-1, *kernel.shape[2:]))
    y = _mix(transforms.output, tiles @ transformed)
    return _join(y, (len(x), height, width), grid, tile, 0, 0), (tiles, transformed)


def _backward(size: int, padding: int, tile: Tile, saved: tuple, gradient: Images) -> tuple[Images, Array]:
    (tiles, transformed), transforms = saved, _transforms(tile, size)
    batch, height, width, _ = gradient.shape
    grid, shrink = (-(-height // tile[0]), -(-width // tile[1])), size - 1 - 2 * padding
    spread = _mix(transforms.output.T, _cut(gradient, grid, tile, 0, 0))
    by_tile = _mix(transforms.input.T, spread @ transformed.mT)
    for_input = _join(by_tile, (batch, height + shrink, width + shrink), grid, tile, size - 1, padding)
    for_kernel = _mix(transforms.kernel.T, jax.lax.optimization_barrier(tiles.mT) @ spread)
    return for_input, for_kernel.reshape(size, size, *for_kernel.shape[1:])


_convolve.defvjp(_forward, _backward)


def _cut(x: Images, grid: Tile, tile: Tile, overlap: int, padding: int) -> Float[Array, "places tiles channels"]:
    """Each place of each tile of the padded image."""
    batch, height, width, channels = x.shape
    i, j, image, row, column = np.ogrid[: tile[0] + overlap, : tile[1] + overlap, :batch, : grid[0], : grid[1]]
    row, column = row * tile[0] + i - padding, column * tile[1] + j - padding
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    pixels = np.where(inside, (image * height + row) * width + column, -1)
    return _sum_rows(x.reshape(-1, channels), pixels.reshape(1, i.size * j.size, -1))


def _join(tiles: Array, shape: tuple[int, int, int], grid: Tile, tile: Tile, overlap: int, padding: int) -> Images:
    """The transpose of `_cut`: an image of the tiles, summed where they overlap."""
    reach = [-(-(side + overlap) // side) for side in tile]
    up, left, image, row, column = np.ogrid[: reach[0], : reach[1], : shape[0], : shape[1], : shape[2]]
    (row, i), (column, j) = divmod(row + padding, tile[0]), divmod(column + padding, tile[1])
    row, i, column, j = row - up, i + up * tile[0], column - left, j + left * tile[1]
    sides = tile[0] + overlap, tile[1] + overlap, shape[0], *grid
    inside = (i < sides[0]) & (j < sides[1]) & (row >= 0) & (row < grid[0]) & (column >= 0) & (column < grid[1])
    sources = np.where(inside, np.ravel_multi_index((i, j, image, row, column), sides, mode="clip"), -1)
    return _sum_rows(tiles.reshape(-1, tiles.shape[2]), sources.reshape(-1, *shape))


def _sum_rows(rows: Array, indices: np.ndarray) -> Array:
    """`rows[indices].sum(axis=0)`, where an index of -1 gives zeros."""

    def taken(rows: Array, indices: Array) -> Array:
        terms = (jnp.where(index[..., None] < 0, 0, rows.take(index, 0, mode="clip")) for index in indices)
        return reduce(jnp.add, terms)

    return unfused(taken, rows, indices)


def _mix(matrix: np.ndarray, stack: Array) -> Array:
    return (matrix @ stack.reshape(len(stack), -1)).reshape(len(matrix), *stack.shape[1:])


@cache
def _transforms(tile: Tile, size: int) -> _Transforms:
    """Toom and Cook's construction: evaluate polynomials at some points and at infinity, multiply, and interpolate."""

    def along(outputs: int) -> tuple[np.ndarray, ...]:
        places = outputs + size - 1

        def evaluate(terms: int) -> np.ndarray:
            return np.vstack([np.vander(_POINTS[: places - 1], terms, increasing=True), np.eye(terms)[-1]])

        return np.linalg.inv(evaluate(places)).T, evaluate(size), evaluate(outputs).T

    return _Transforms(*(np.kron(*pair).astype(np.float32) for pair in zip(*map(along, tile), strict=True)))

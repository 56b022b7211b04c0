"""Winograd's F(2x2, 3x3) convolution (Lavin and Gray 2016), which needs 16 products where 36 were.

Each 4x4 tile d of the input gives the 2x2 outputs A' [(G k G') * (B' d B)] A. Those four are exactly one
window of a 2x2 pool, so the outputs are pooled without ever being put back in order.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int8

_B = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]], np.float32)
_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
_A = np.array([[1, 1, 1, 0], [0, 1, -1, -1]], np.float32)

type Images = Float[Array, "batch height width channels"]


def transform_kernel(kernel: Float[Array, "3 3 inputs outputs"]) -> Float[Array, "16 inputs outputs"]:
    """The kernel as `windows` and `gradients` take it."""
    return (np.kron(_G, _G) @ kernel.reshape(9, -1)).reshape(16, *kernel.shape[2:])


def tiles(x: Images) -> list[list[Images]]:
    """Entry [i][j] holds pixel (i, j) of the zero-padded 4x4 tile around each pooling window."""
    batch, height, width, channels = x.shape
    rows, columns = height // 2, width // 2
    padded = jnp.pad(x, ((0, 0), (1, 1 - height % 2), (1, 1 - width % 2), (0, 0)))
    pairs = padded.reshape(batch, rows + 1, 2, columns + 1, 2, channels)
    return [
        [pairs[:, i // 2 : i // 2 + rows, i % 2, j // 2 : j // 2 + columns, j % 2] for j in range(4)] for i in range(4)
    ]


def windows(x: Images, kernel: Float[Array, "16 inputs outputs"]) -> list[Images]:
    """The convolution's four outputs in each pooling window, row by row."""
    products = (_transform_input(x) @ kernel).reshape(4, 4, len(x), x.shape[1] // 2, x.shape[2] // 2, -1)
    return _sandwich(_A, [list(row) for row in products])


def gradients(
    x: Images, transposed: Float[Array, "16 outputs inputs"], winner: Int8[Array, "..."], pooled_gradient: Images
) -> tuple[Images, Float[Array, "16 inputs outputs"]]:
    """Gradients for the input and the transformed kernel, given which of the four outputs won each window."""
    batch, rows, columns, outputs = winner.shape
    winner, gradient = winner.reshape(-1, outputs), pooled_gradient.reshape(-1, outputs)
    signs = np.kron(_A, _A)[:, :, None, None]
    upper, lower = jnp.where(winner == 0, signs[0], signs[1]), jnp.where(winner == 2, signs[2], signs[3])
    spread = gradient * jnp.where(winner < 2, upper, lower)

    by_tile = np.kron(_B, _B).T @ (spread @ transposed).reshape(16, -1)
    quarters = by_tile.reshape(2, 2, 2, 2, batch, rows, columns, -1)
    overlapped = jnp.asarray(
        sum(jnp.pad(quarters[i, :, j], [(0, 0)] * 3 + [(i, 1 - i), (j, 1 - j), (0, 0)]) for i, j in np.ndindex(2, 2))
    )
    padded = overlapped.transpose(2, 3, 0, 4, 1, 5).reshape(batch, 2 * rows + 2, 2 * columns + 2, -1)
    return padded[:, 1 : x.shape[1] + 1, 1 : x.shape[2] + 1], _transform_input(x).mT @ spread


def _transform_input(x: Images) -> Float[Array, "16 tiles channels"]:
    return jnp.stack(_sandwich(_B, tiles(x))).reshape(16, -1, x.shape[-1])


def _sandwich(matrix: np.ndarray, grid: list[list[Array]]) -> list[Array]:
    """The entries of matrix @ grid @ matrix.T, written out so that the matrix's zeros cost nothing."""

    def times(entries: Sequence[Array]) -> list[Array]:
        terms = [[sign * entry for sign, entry in zip(row, entries, strict=True) if sign] for row in matrix]
        return [sum(rest, first) for first, *rest in terms]

    columns = [times(column) for column in zip(*grid, strict=True)]
    return [entry for row in zip(*columns, strict=True) for entry in times(row)]

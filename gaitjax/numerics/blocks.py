"""Work on a few rows at a time, so that memory does not grow with the product of two sizes."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from gaitjax.checks import features, flat_rows
from gaitjax.errors import InputError
from gaitjax.numerics import linalg
from gaitjax.stage import Inputs, State

SUMMED_ROWS = 4096
"""Rows in a block whose products are summed: enough that the product outweighs the sum."""


def block_rows(width: int) -> int:
    """How many rows of this width stay in the CPU's cache, or keep an accelerator busy."""
    return max(512, (2**26 if linalg.accelerated() else 2**20) // width)


def spans(count: int, size: int) -> Iterator[slice]:
    """Slices that cover `count` rows, `size` at a time."""
    if not count:
        raise InputError("Got no rows of features. Give at least one.")
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def in_blocks(function: Callable[[State, Any], Any], state: State, x: Inputs, width: int, widest: int = 1) -> Any:
    """`function(state, rows)` for all of `x`, checked and flattened to `width` float32 columns.

    `widest` is the most values that the function holds for one row. Traced input goes through whole, since
    its length may be symbolic.
    """
    state, x = linalg.placed(state), flat_rows(x, width)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((state, x))):
        return function(state, features(x))
    rows = spans(len(x), block_rows(max(width, widest)))
    return np.concatenate([np.asarray(function(state, linalg.placed(features(x[span])))) for span in rows])


def mean_and_variance(x: np.ndarray) -> tuple[Float[np.ndarray, " features"], Float[np.ndarray, " features"]]:
    """Of each column of flat rows of any type. A constant column has a variance of exactly zero."""
    first = features(x[:1])[0]
    total, squares = np.zeros((2, x.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        for span in spans(len(x), 256):
            shifted = features(x[span]) - first
            total += shifted.sum(axis=0)
            squares += np.einsum("rf,rf->f", shifted, shifted)
    if not squares.sum() < np.finfo(np.float32).max:
        raise InputError("The features are so large that their squares overflow float32. Scale them down.")
    offset = total / len(x)
    return (first + offset).astype(np.float32), np.maximum(squares / len(x) - offset**2, 0).astype(np.float32)


def lower_pairs(pairwise: Callable[[slice, slice], Any], count: int) -> Float[Array, "count count"]:
    """A symmetric matrix from `pairwise(rows, columns)`. Only its lower triangle may be read."""
    if linalg.accelerated():
        return pairwise(slice(None), slice(None))
    matrix = np.zeros((count, count), np.float32)
    for span in spans(count, max(256, count // 12)):
        matrix[span, : span.stop] = pairwise(span, slice(span.stop))
    return matrix

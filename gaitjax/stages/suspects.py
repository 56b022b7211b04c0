"""A guess at which queries the nearest neighbour gets wrong, and why. It orders the work and decides no answer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from gaitjax.stage import Examples

DECOYS = 6
_SUSPECTS_A_MISTAKE = 2
_PAIRS_A_BLOCK = 2**21


class Suspects(NamedTuple):
    """The queries that are wrong or nearly so, and for each its decoys: the nearest references of other classes.

    A decoy is held as its features' terms of q.r - |r|^2 / 2, so that one product scores it under many masks.
    """

    rows: Int[np.ndarray, " suspects"]
    decoys: Float[np.ndarray, "suspects decoys features"]


def find_suspects(
    references: Examples, queries: Examples, weights: Float[np.ndarray, " features"], each: Callable = map
) -> Suspects:
    """Judge by the squared distance that gives the features these weights. `each` maps over blocks of queries."""
    half_norms = np.einsum("rf,rf,f->r", references.x, references.x, weights / 2)

    def judge(rows: slice) -> tuple[np.ndarray, ...]:
        x, alike = queries.x[rows], queries.y[rows, None] == references.y
        # Minus half the squared distance.
        others = (x * weights) @ references.x.T
        others -= half_norms
        others -= (x * x @ weights / 2)[:, None]
        own, others[alike] = others.max(axis=1, where=alike, initial=-np.inf), -np.inf
        with np.errstate(all="ignore"):
            return np.abs(others.max(axis=1) / own), take_largest(others, DECOYS)

    # A quarter of the usual block, so that there are enough to share out.
    judged = each(judge, blocks(len(queries.y), 4 * len(references.y)))
    margins, rivals = map(np.concatenate, zip(*judged, strict=True))
    rows = np.sort(np.argsort(margins)[: int(_SUSPECTS_A_MISTAKE * np.count_nonzero(margins < 1)) + 16])
    decoys = references.x[rivals[rows]]
    return Suspects(rows, decoys * (queries.x[rows, None] - decoys / 2))


def blocks(rows: int, references: int) -> list[slice]:
    """Slices of the rows, each small enough to set against this many references at once."""
    size = max(1, _PAIRS_A_BLOCK // max(1, references))
    return [slice(start, start + size) for start in range(0, rows, size)]


def take_largest(values: Float[np.ndarray, "rows columns"], count: int) -> Int[np.ndarray, "rows count"]:
    """Where each row's largest values were; they are struck out. For a few, passes of argmax beat a partition."""
    places = np.empty((len(values), count), int)
    for place in places.T:
        place[:] = values.argmax(axis=1)
        values[np.arange(len(values)), place] = -np.inf
    return places

"""The k-NN error of feature subsets on a CPU, doing as little of each evaluation as gives the same answer.

`fitness.knn_mistakes` is the plain form. This one calls BLAS from the host, as every shape depends on the data.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg.blas import sgemm

from gaitjax.stage import Examples
from gaitjax.stages.blas import matmul

_TABLE_BYTES = 2**28
_MOST_TABLES = 32
_MOST_PAIRS_A_BLOCK = 2**22
_MOST_ROUNDING = 8
_REORDER_EVERY = 16


class _Table(NamedTuple):
    """q.r - |r|^2 / 2 under a mask, for every query q and reference r: the larger, the nearer."""

    mask: Bool[np.ndarray, " features"]
    nearness: Float[np.ndarray, "queries references"]
    row_of_query: Int[np.ndarray, " queries"]
    half_norms: Float[np.ndarray, " references"]
    energy: float  # Of all that was added or taken away to make it, which is what its rounding error scales with.
    mistakes: int


class IncrementalKnn:
    """A `fitness.Errors` that remembers its work.

    - A mask that was seen before is looked up.
    - Distances add up over columns, so a mask starts from the table of the most similar one and adds the difference.
    - The queries that are most often wrong go first, and a mask is dropped once it is over its ceiling.
    """

    def __init__(self, references: Examples, queries: Examples, neighbours: int) -> None:
        # One row a feature, so that a gather copies whole rows. A last row of ones carries the norms into the product.
        self._references, self._queries = (
            np.ascontiguousarray(np.pad(rows.x, ((0, 0), (0, 1)), constant_values=1).T, np.float32)
            for rows in (references, queries)
        )
        self._half_squares = self._references[:-1] ** 2 / 2
        self._energies = 2 * self._half_squares.mean(axis=1, dtype=float) + np.mean(queries.x**2, axis=0, dtype=float)
        self._reference_labels, self._query_labels, self._neighbours = references.y, queries.y, neighbours
        self._shape = len(queries.y), len(references.y)
        self._capacity = min(_MOST_TABLES, _TABLE_BYTES // (4 * len(queries.y) * len(references.y)))
        self._block = max(1, _MOST_PAIRS_A_BLOCK // len(references.y))
        self._tables: list[_Table] = []
        self._table_masks = np.empty((0, 0), np.uint8)
        self._workspace = np.empty(self._shape if self._capacity else (self._block, len(references.y)), np.float32)
        self._seen: dict[bytes, tuple[int, bool]] = {}
        self._order, self._hardness, self._finished = np.arange(len(queries.y)), np.zeros(len(queries.y)), 0

    def __call__(self, masks: Bool[np.ndarray, "masks features"], ceilings: np.ndarray) -> np.ndarray:
        """Each mask's error rate, or infinity if that was found to be above its ceiling."""
        errors = np.full(len(masks), np.inf)
        # The slack covers the rounding of a float32 ceiling.
        allowed = np.floor(np.clip(ceilings + 1e-6, -1, 1) * self._shape[0]).astype(int)
        half_norms = matmul(masks.astype(np.float32), self._half_squares)
        packed = np.packbits(masks, axis=1)
        for index in np.flatnonzero(allowed >= 0):
            name = packed[index].tobytes()
            mistakes, finished = self._seen.get(name, (0, False))
            if not finished and mistakes <= allowed[index]:
                mistakes, finished = self._seen[name] = self._count(masks[index], half_norms[index], allowed[index])
            if finished:
                errors[index] = mistakes / self._shape[0]
        return errors

    def _count(self, mask: np.ndarray, half_norms: np.ndarray, allowed: int) -> tuple[int, bool]:
        """The mistakes found, and whether every query was tried."""
        parent, energy = self._parent(mask)
        columns = np.append(np.flatnonzero(mask ^ parent.mask if parent else mask), -1)
        references, queries = self._references.take(columns, axis=0), self._queries.take(columns, axis=0)
        references[-1] = -half_norms
        if parent:
            references[-1] += parent.half_norms
            queries[:-1] *= np.where(mask[columns[:-1], None], np.float32(1), np.float32(-1))
        total = self._shape[0]
        wrong, start, mistakes = np.empty(total, bool), 0, 0
        while start < total:
            if mistakes > allowed:
                return mistakes, False
            # Twice the mistakes allowed is usually enough to drop a mask; after that, blocks double.
            stop = min(total, start + min(self._block, max(2 * allowed + 16, start)))
            block = self._order[start:stop]
            nearness = self._workspace[start:stop] if self._capacity else self._workspace[: len(block)]
            if parent:
                parent.nearness.take(parent.row_of_query[block], axis=0, out=nearness, mode="clip")
            sgemm(1, references.T, queries[:, start:stop].T, bool(parent), nearness.T, trans_b=True, overwrite_c=True)
            wrong[block] = found = self._vote(nearness) != self._query_labels[block]
            start, mistakes = stop, mistakes + int(np.count_nonzero(found))
        if self._capacity:
            self._remember(_Table(mask.copy(), self._workspace, np.argsort(self._order), half_norms, energy, mistakes))
        self._learn_hardness(wrong)
        return mistakes, True

    def _parent(self, mask: np.ndarray) -> tuple[_Table | None, float]:
        """The table to start from, if that is less work than starting afresh and nearly as accurate."""
        afresh = float(self._energies[mask].sum())
        if self._tables:
            differences = np.bitwise_count(self._table_masks ^ np.packbits(mask)).sum(axis=1)
            parent = self._tables[differences.argmin()]
            # Every update rounds once more, however few columns it changes.
            energy = parent.energy + self._energies[mask ^ parent.mask].sum() + afresh / 16
            if differences.min() < np.count_nonzero(mask) and energy <= _MOST_ROUNDING * afresh:
                return parent, energy
        return None, afresh

    def _vote(self, nearness: np.ndarray) -> Int[np.ndarray, " queries"]:
        if self._neighbours == 1:
            return self._reference_labels[nearness.argmax(axis=1)]
        # For a few neighbours, repeated passes of argmax beat a partition.
        nearness, rows = nearness.copy(), np.arange(len(nearness))
        support = np.zeros((len(rows), self._reference_labels.max() + 1), np.int32)
        for _ in range(self._neighbours):
            nearest = nearness.argmax(axis=1)
            support[rows, self._reference_labels[nearest]] += 1
            nearness[rows, nearest] = -np.inf
        return support.argmax(axis=1)

    def _remember(self, table: _Table) -> None:
        """Searches stay near their best masks, so the worst table gives up its memory for the next."""
        if len(self._tables) < self._capacity:
            self._workspace = np.empty(self._shape, np.float32)
        else:
            self._workspace = self._tables.pop(int(np.argmax([old.mistakes for old in self._tables]))).nearness
        self._tables.append(table)
        self._table_masks = np.packbits([old.mask for old in self._tables], axis=1)

    def _learn_hardness(self, wrong: Bool[np.ndarray, " queries"]) -> None:
        self._hardness = 0.97 * self._hardness + wrong
        self._finished += 1
        if self._finished % _REORDER_EVERY == 0:
            moved = np.argsort(-self._hardness[self._order], kind="stable")
            self._order, self._queries = self._order[moved], self._queries.take(moved, axis=1)

"""The k-NN error of feature subsets on a CPU, doing as little of each evaluation as gives the same answer.

`fitness.knn_mistakes` is the plain form. This one calls BLAS from the host, as every shape depends on the data.
It works in nearness, q.r - |r|^2 / 2 for a query q and a reference r, which is largest for the nearest r.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from gaitjax.numerics import threads
from gaitjax.stage import Examples
from gaitjax.stages.suspects import DECOYS, blocks, find_suspects, take_largest

_TABLE_BYTES = 2**28
_MOST_TABLES = 32
_NEW_TABLES_A_CALL = 8
_MOST_ROUNDING = 8
_LEAST_PAIRS_A_CLASS = 2**17
_LEAST_PAIRS_FOR_THREADS = 2**19
_NEAR_TIE = 1e-5
_RECENT_MASKS = 32
_REVIEW_EVERY = 128


class _Table(NamedTuple):
    """The nearness of every query to every reference under a mask."""

    mask: Bool[np.ndarray, " features"]
    nearness: Float[np.ndarray, "queries references"]
    half_norms: Float[np.ndarray, " references"]
    energy: float  # Of all that was added or taken away to make it, which is what its rounding error scales with.
    mistakes: int


class _Plan(NamedTuple):
    """How to reach a mask's nearness: from a parent's or from nothing, by adding and removing `columns`."""

    mask: Bool[np.ndarray, " features"]
    parent: _Table | None
    columns: np.ndarray
    half_norms: Float[np.ndarray, " references"]
    energy: float


class _Group(NamedTuple):
    """Some suspects, and the references that they have to be set against."""

    places: np.ndarray  # Among the suspects.
    rows: np.ndarray  # Among all queries.
    query_columns: Float[np.ndarray, "features members"]
    among: slice


class IncrementalKnn:
    """A `fitness.Errors` that remembers its work. The references must be sorted by class.

    - A mask that was seen before is looked up.
    - Nearness adds up over columns, so a mask starts from the table of the most similar one and adds the difference.
    - A mask is first tried on the suspects alone, and dropped if their mistakes put it over its ceiling.
    """

    def __init__(self, references: Examples, queries: Examples, neighbours: int) -> None:
        self._references, self._queries, self._neighbours = references, queries, neighbours
        # One row a feature, so that a gather copies whole rows. A last row of ones carries the norms into the product.
        self._reference_columns, self._query_columns = (
            np.ascontiguousarray(np.pad(rows.x, ((0, 0), (0, 1)), constant_values=1).T, np.float32)
            for rows in (references, queries)
        )
        self._half_squares = references.x**2 / 2
        self._energies = 2 * self._half_squares.mean(axis=0, dtype=float) + np.mean(queries.x**2, axis=0, dtype=float)
        self._pairs = len(queries.y) * len(references.y)
        sizes = np.unique(references.y, return_counts=True)[1]
        self._by_class = (
            neighbours == 1 and self._pairs >= _LEAST_PAIRS_A_CLASS * len(sizes) and sizes.sum() - sizes.max() >= DECOYS
        )
        self._tables: list[_Table] = []
        # The same memory is used throughout, as touching fresh pages can cost more than the product that fills them.
        capacity = min(_MOST_TABLES, _TABLE_BYTES // (4 * self._pairs))
        self._spare = list(np.empty((capacity, len(queries.y), len(references.y)), np.float32))
        self._most_kept = capacity - min(_NEW_TABLES_A_CALL, (capacity + 1) // 2)
        self._seen: dict[bytes, tuple[int, bool]] = {}
        self._recent: deque[np.ndarray] = deque(maxlen=_RECENT_MASKS)
        self._since_review = _REVIEW_EVERY
        self._groups: list[_Group] = []
        self._decoys = np.empty((0, DECOYS, references.x.shape[1]), np.float32)
        self._pool = ThreadPoolExecutor(threads.threads())

    def __call__(self, masks: Bool[np.ndarray, "masks features"], ceilings: np.ndarray) -> np.ndarray:
        """Each mask's error rate, or infinity if that was found to be above its ceiling."""
        total, names = len(self._queries.y), [row.tobytes() for row in np.packbits(masks, axis=1)]
        # The slack covers the rounding of a float32 ceiling.
        allowed = np.floor(np.clip(ceilings + 1e-6, -1, 1) * total).astype(int)
        # Of equal masks, the one with the highest ceiling comes last and stands for all.
        unsettled = {}
        for index in np.argsort(allowed):
            mistakes, finished = self._seen.get(names[index], (0, False))
            if not finished and mistakes <= allowed[index]:
                unsettled[names[index]] = index
        if chosen := list(unsettled.values()):
            # A thread a mask shares out the work between the products too, which BLAS's own threads cannot.
            threaded = len(chosen) > 1 and self._pairs >= _LEAST_PAIRS_FOR_THREADS
            with threads.blas().limit(limits=1 if threaded else None):
                counts = self._count(masks[chosen], allowed[chosen], self._pool.map if threaded else map)
            self._seen.update(zip(unsettled, counts, strict=True))
        found = (self._seen.get(name, (0, False)) for name in names)
        return np.array([mistakes / total if finished else np.inf for mistakes, finished in found])

    def _count(self, masks: np.ndarray, allowed: np.ndarray, each: Callable) -> list[tuple[int, bool]]:
        """For each mask, the mistakes found and whether those are all."""
        if allowed.min() < len(self._queries.y) and self._since_review >= _REVIEW_EVERY:
            self._review(masks, each)
        weights = masks.astype(np.float32)
        half_norms, decoys = each(
            lambda terms: np.tensordot(terms, weights, (-1, 1)).T, (self._half_squares, self._decoys)
        )
        plans = self._plans(masks, half_norms)
        mistakes = np.array(list(each(self._sure_mistakes, plans, allowed, decoys.max(axis=1))))
        finished = mistakes <= allowed
        # Searches stay near their best masks, so the most promising get the spare tables.
        survivors = [index for index in np.argsort(mistakes, kind="stable") if finished[index]]
        room = [self._spare.pop() if self._spare else None for _ in survivors]
        mistakes[survivors] = list(each(self._all_mistakes, [plans[index] for index in survivors], room))
        for index, nearness in zip(survivors, room, strict=True):
            if nearness is not None:
                plan = plans[index]
                self._tables.insert(0, _Table(plan.mask, nearness, plan.half_norms, plan.energy, mistakes[index]))
        self._tables.sort(key=lambda table: table.mistakes)
        while len(self._tables) > self._most_kept:
            self._spare.append(self._tables.pop().nearness)
        self._recent.extend(masks[survivors])
        self._since_review += len(survivors)
        return list(zip(mistakes.tolist(), finished.tolist(), strict=True))

    def _review(self, masks: np.ndarray, each: Callable) -> None:
        """Find the suspects under the mean of the masks that have lately done well."""
        shares = np.mean(self._recent or masks, axis=0, dtype=np.float32)
        rows, decoys = find_suspects(self._references, self._queries, shares, each)
        groups = [(np.arange(len(rows)), slice(0, len(self._references.y)))]
        if self._by_class:
            self._decoys, labels = decoys, self._queries.y[rows]
            groups = [
                (np.flatnonzero(labels == label), slice(*np.searchsorted(self._references.y, [label, label + 1])))
                for label in np.unique(labels)
            ]
        # A small class goes first: it is cheap to search, and often wrong.
        self._groups = [
            _Group(places[block], rows[places[block]], self._query_columns.take(rows[places[block]], axis=1), among)
            for places, among in sorted(groups, key=lambda group: group[1].stop - group[1].start)
            for block in blocks(len(places), among.stop - among.start)
        ]
        self._since_review = 0

    def _plans(self, masks: np.ndarray, half_norms: np.ndarray) -> list[_Plan]:
        """Each starts from the most similar table, if that is less work than starting afresh and nearly as accurate."""
        known = np.packbits([np.zeros_like(masks[0]), *(table.mask for table in self._tables)], axis=1)
        closest = np.bitwise_count(np.packbits(masks, axis=1)[:, None] ^ known).sum(axis=2).argmin(axis=1)
        plans, parents = [], [None, *self._tables]
        for mask, norms, index in zip(masks, half_norms, closest, strict=True):
            parent, changed, energy = parents[index], mask, self._energies @ mask
            # Every update rounds once more, however few columns it changes.
            inherited = parent.energy + self._energies @ (mask ^ parent.mask) + energy / 16 if parent else np.inf
            if parent and inherited <= _MOST_ROUNDING * energy:
                changed, energy = mask ^ parent.mask, inherited
            else:
                parent = None
            plans.append(_Plan(mask, parent, np.append(np.flatnonzero(changed), -1), norms, energy))
        return plans

    def _sure_mistakes(self, plan: _Plan, allowed: int, decoys: Float[np.ndarray, " suspects"]) -> int:
        """A lower bound from the suspects. 1-NN is wrong if a decoy beats the whole of the query's own class."""
        mistakes = 0
        if allowed >= sum(len(group.rows) for group in self._groups):
            return mistakes
        for places, rows, query_columns, among in self._groups:
            nearness = _signed(plan, query_columns).T @ self._changed_references(plan, among)
            if plan.parent:
                nearness += plan.parent.nearness[rows, among]
            if self._by_class:
                # A decoy was rounded differently, so it has to win clearly.
                wrong = decoys[places] > nearness.max(axis=1, initial=-np.inf) + _NEAR_TIE * plan.energy
            else:
                wrong = self._vote(nearness) != self._queries.y[rows]
            if (mistakes := mistakes + int(np.count_nonzero(wrong))) > allowed:
                break
        return mistakes

    def _all_mistakes(self, plan: _Plan, table: np.ndarray | None) -> int:
        queries, references = _signed(plan, self._query_columns).T, self._changed_references(plan, slice(None))
        mistakes = 0
        for rows in blocks(len(queries), references.shape[1]):
            nearness = np.matmul(queries[rows], references, out=None if table is None else table[rows])
            if plan.parent:
                nearness += plan.parent.nearness[rows]
            mistakes += int(np.count_nonzero(self._vote(nearness) != self._queries.y[rows]))
        return mistakes

    def _changed_references(self, plan: _Plan, among: slice) -> Float[np.ndarray, "columns references"]:
        references = self._reference_columns[plan.columns, among]
        references[-1] = (plan.parent.half_norms[among] if plan.parent else 0) - plan.half_norms[among]
        return references

    def _vote(self, nearness: np.ndarray) -> np.ndarray:
        labels = self._references.y
        if self._neighbours == 1:
            return labels[nearness.argmax(axis=1)]
        support = np.zeros((len(nearness), labels[-1] + 1), np.int32)
        for nearest in take_largest(nearness.copy(), self._neighbours).T:
            support[np.arange(len(nearness)), labels[nearest]] += 1
        return support.argmax(axis=1)


def _signed(plan: _Plan, query_columns: np.ndarray) -> Float[np.ndarray, "columns queries"]:
    """The plan's columns, negated where they are to be removed."""
    queries = query_columns[plan.columns]
    queries[:-1] *= np.where(plan.mask[plan.columns[:-1], None], np.float32(1), np.float32(-1))
    return queries

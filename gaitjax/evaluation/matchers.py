"""Ways of measuring how far probes lie from an enrolled gallery."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from gaitjax.checks import check_choice, features
from gaitjax.errors import InputError
from gaitjax.numerics.blocks import mean_and_variance
from gaitjax.numerics.linalg import compiled, inner, namespace, placed, squared_norms, unit_rows
from gaitjax.stage import Examples, Inputs, Stage

METRICS = ("euclidean", "cosine", "parts")

Distances = Callable[[Inputs], Float[np.ndarray, "probes candidates"]]

Matcher = Callable[[Inputs, np.ndarray], tuple[np.ndarray, Distances]]
"""Enrols rows and their subjects. Returns each candidate's subject, and a function from probes to a fresh array."""


@dataclass(frozen=True)
class Enrolled:
    """The distances to a gallery. Unlike a stage, this may be called from several threads at once."""

    metric: str
    centre: np.ndarray
    terms: list[Any]
    copies: np.ndarray | None

    def __call__(self, probes: Inputs) -> np.ndarray:
        found = _distances(placed(features(probes, len(self.centre))), self.centre, self.terms, self.metric)
        found = np.require(found, requirements="W")
        return found if self.copies is None else found[:, self.copies]


def by_distance(metric: str = "euclidean") -> Matcher:
    """Every gallery walk is a candidate.

    "euclidean" gives the squared distance, which ranks alike and needs no root. "cosine" gives 1 - cosine.
    "parts" takes (rows, parts, width) and gives the mean of the parts' Euclidean distances.
    """
    check_choice("metric", metric, METRICS)

    def enrol(gallery: Inputs, subjects: np.ndarray) -> tuple[np.ndarray, Distances]:
        if metric == "parts" and np.ndim(gallery) != 3:
            raise InputError(f"metric='parts' needs (rows, parts, width), not {np.shape(gallery)}. Use 'euclidean'.")
        parts = gallery.shape[1] if metric == "parts" else 1
        rows, copies = _distinct(features(gallery))
        centre = mean_and_variance(rows)[0]
        return subjects, Enrolled(metric, centre, placed(_gallery_terms(rows, centre, metric, parts)), copies)

    return enrol


def by_classifier(stage: Stage, key: jax.Array) -> Matcher:
    """Every enrolled person is a candidate, at minus the score of a classifier fitted on the gallery."""

    def enrol(gallery: Inputs, subjects: np.ndarray) -> tuple[np.ndarray, Distances]:
        people, labels = np.unique(subjects, return_inverse=True)
        if len(people) == 1:
            return people, lambda probes: np.zeros((len(jax.tree.leaves(probes)[0]), 1), np.float32)
        train = Examples(gallery, labels, labels, len(people))
        state = stage.fit(key, train, train.take(slice(0)))
        return people, lambda probes: np.nan_to_num(-np.asarray(stage.apply(state, probes), np.float32), nan=np.nan)

    return enrol


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows without repeats, and how to repeat them: a product may round equal rows differently, undoing a tie."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
    return (rows, None) if len(first) == len(rows) else (rows[first], copies)


def _gallery_terms(rows: np.ndarray, centre: np.ndarray, metric: str, parts: int) -> list[np.ndarray]:
    """For each part, (-2 b, 1, |b|^2): its dot product with a probe's (a, |a|^2, 1) is |a - b|^2, in one pass."""
    if metric == "cosine":
        return [np.column_stack([-unit_rows(rows), np.ones_like(rows[:, 0])])]
    pieces = np.split(rows - centre, parts, axis=1)
    return [np.column_stack([-2 * b, np.ones_like(b[:, 0]), squared_norms(b)]) for b in pieces]


def _inner(a: Any, b: Any) -> Any:
    """NumPy's product, unlike SciPy's, lets other threads run."""
    return a @ b.T if namespace(a, b) is np else inner(a, b)


@compiled("metric")
def _distances(probes: Any, centre: Any, enrolled: list[Any], metric: str) -> Any:
    xp = namespace(probes, enrolled)
    ones = xp.ones_like(probes[:, 0])
    if metric == "cosine":
        return _inner(xp.column_stack([unit_rows(probes), ones]), enrolled[0])
    pieces = zip(xp.split(probes - centre, len(enrolled), axis=1), enrolled, strict=True)
    squares = (_inner(xp.column_stack([a, squared_norms(a), ones]), terms) for a, terms in pieces)
    if metric == "euclidean":
        return next(squares)
    return sum(xp.sqrt(abs(square)) for square in squares) / len(enrolled)

"""Searching a gallery, and deciding from its own walks when the nearest person is near enough.

A walk's `ratio` is its distance from the nearest person, over its mean distance from the next four. Unlike the distance
itself it changes little with the view, the camera and the clothes. To see which ratios strangers reach, each enrolled
person in turn is left out and searched for among the others, so the rate is that of a whole search of this gallery.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from gaitjax.errors import InputError
from gaitjax.evaluation.matchers import by_distance
from gaitjax.numerics.conformal import conformal_quantile, fewest_people

FALSE_ACCEPT_RATE = 0.05

_COHORT = 4
_FEWEST_PEOPLE = _COHORT + 2  # one to leave out, the nearest, and the cohort
_NEAR_SHARE = 2  # times the false-accept rate: the share of strangers that the distance alone lets through
_TRIALS = 400  # walks that are tried as strangers, unless a low rate needs more
_PROBES_AT_ONCE = 256


class Threshold(NamedTuple):
    """A match needs a ratio under `ratio` and a distance under `distance`.

    `hit_rate` is the share of enrolled walks that their person's other walks name, or None if nobody has two.
    """

    ratio: float
    distance: float
    hit_rate: float | None = None

    def accepts(self, distances: Float[np.ndarray, "probes people"]) -> Bool[np.ndarray, " probes"]:
        """Whether each probe's nearest person is near enough."""
        return (_ratios(distances) < self.ratio) & (distances.min(axis=1) < self.distance)


class Search:
    """The distance to a person is that to their nearest walk, with either walk mirrored if that is nearer."""

    def __init__(self, embeddings: Float[np.ndarray, "walks 2 ..."], names: Sequence[str], metric: str) -> None:
        people, owners = np.unique(names, return_inverse=True)
        order = np.argsort(owners, kind="stable")
        self.people: list[str] = people.tolist()
        self._embeddings, self._owners, self._metric = embeddings[order], owners[order], metric
        self._starts = np.flatnonzero(np.diff(self._owners, prepend=-1))
        self._between_rows = by_distance(metric)(_rows(self._embeddings), self._owners.repeat(2))[1]

    def distances(self, probes: Float[np.ndarray, "probes 2 ..."]) -> Float[np.ndarray, "probes people"]:
        """From each probe to each of `people`."""
        return self._by_person(self._to_walks(probes))

    def threshold(self, false_accept_rate: float) -> Threshold | None:
        """The threshold that passes at most this share of strangers, or None if too few people are enrolled."""
        if len(self.people) < people_needed(false_accept_rate):
            return None
        tried = self._trials(max(_TRIALS, math.ceil(4 / false_accept_rate)))
        rows, owners = np.arange(len(tried)), self._owners[tried]
        to_walks = self._to_walks(self._embeddings[tried])
        to_walks[rows, tried] = np.inf
        as_known = self._by_person(to_walks)
        as_strangers = as_known.copy()
        as_strangers[rows, owners] = np.inf

        ratio = _limit(_ratios(as_strangers), owners, false_accept_rate)
        # At a camera from which only a few were enrolled, those few stand out for every stranger. Only the distance
        # guards against that, so it must hold about the stated rate by itself.
        distance = _limit(as_strangers.min(axis=1), owners, min(_NEAR_SHARE * false_accept_rate, 0.5))
        found = Threshold(ratio, distance)

        if not (repeated := np.isfinite(as_known[rows, owners])).any():
            return found
        weights = 1 / np.bincount(owners)[owners]  # one person's walks are alike, so together they count once
        hits = found.accepts(as_known) & (as_known.argmin(axis=1) == owners)
        return found._replace(hit_rate=float(np.average(hits[repeated], weights=weights[repeated])))

    def _trials(self, most: int) -> Int[np.ndarray, " trials"]:
        """A walk of each person, then a second of each, and so on, drawn at random but always alike."""
        draws = np.random.default_rng(0).random(len(self._owners))
        shuffled = np.lexsort((draws, self._owners))
        turns = np.arange(len(draws)) - self._starts[self._owners]
        return shuffled[np.lexsort((draws, turns))[:most]]

    def _to_walks(self, probes: Float[np.ndarray, "probes 2 ..."]) -> Float[np.ndarray, "probes walks"]:
        blocks = []
        for start in range(0, len(probes), _PROBES_AT_ONCE):
            between = self._between_rows(_rows(probes[start : start + _PROBES_AT_ONCE]))
            either = np.minimum(between[::2], between[1::2])
            blocks.append(np.minimum(either[:, ::2], either[:, 1::2]))
        found = np.concatenate(blocks).clip(0)
        return np.sqrt(found) if self._metric == "euclidean" else found  # which `by_distance` leaves squared

    def _by_person(self, to_walks: Float[np.ndarray, "probes walks"]) -> Float[np.ndarray, "probes people"]:
        return np.minimum.reduceat(to_walks, self._starts, axis=1)


def people_needed(false_accept_rate: float) -> int:
    """The fewest enrolled people who can vouch for a rate.

    >>> people_needed(0.1), people_needed(0.05), people_needed(0.01)
    (9, 19, 99)
    """
    if not 1e-6 <= false_accept_rate <= 0.5:
        raise InputError(f"The false-accept rate is {false_accept_rate}. Give a share from 0.000001 to 0.5, as 0.05.")
    return max(_FEWEST_PEOPLE, fewest_people(false_accept_rate))


def lowest_rate(people: int) -> float | None:
    """The lowest rate, in whole thousandths, that so many people can vouch for."""
    return math.ceil(1000 / (people + 1)) / 1000 if people >= _FEWEST_PEOPLE else None


def _limit(values: Float[np.ndarray, " trials"], owners: Int[np.ndarray, " trials"], share: float) -> float:
    """The value that at most `share` of strangers fall under."""
    return -conformal_quantile(-values, owners, 1 - share)


def _ratios(distances: Float[np.ndarray, "probes people"]) -> Float[np.ndarray, " probes"]:
    nearest = np.sort(np.partition(distances, _COHORT, axis=1)[:, : _COHORT + 1], axis=1)
    return nearest[:, 0] / np.maximum(nearest[:, 1:].mean(axis=1), np.finfo(np.float32).tiny)


def _rows(embeddings: np.ndarray) -> np.ndarray:
    return embeddings.reshape(-1, *embeddings.shape[2:])

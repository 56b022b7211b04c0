"""95% intervals that count both what a score owes to the people tested and what it owes to the seed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped
from scipy.special import stdtrit


class Score(NamedTuple):
    """One run's figure, and how far it moves when each test person is left out. NaN stands for unknown."""

    value: float
    people: Shaped[np.ndarray, " people"]
    shifts: Float[np.ndarray, " people"]

    def minus(self, other: "Score") -> "Score":
        """The difference from a run on the same people."""
        return Score(self.value - other.value, self.people, self.shifts - other.shifts)


def score_of(subjects: np.ndarray, values: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> Score:
    """The mean, over groups, of each group's weighted mean of `values`. Every argument has an entry a walk."""
    people, person = np.unique(subjects, return_inverse=True)
    group = np.unique(groups, return_inverse=True)[1]
    (cell_person, cell_group), cell = np.unique([person, group], axis=1, return_inverse=True)
    cell = cell.ravel()
    totals, sizes = np.bincount(group, weights * values), np.bincount(group, weights)
    means = totals / sizes
    rest_total = totals[cell_group] - np.bincount(cell, weights * values)
    rest_size = sizes[cell_group] - np.bincount(cell, weights)
    emptied = rest_size <= 0  # the group had this person alone
    moved = np.where(emptied, 0, rest_total / np.where(emptied, 1, rest_size)) - means[cell_group]
    left = len(means) - np.bincount(cell_person, emptied)
    without = (means.sum() + np.bincount(cell_person, moved)) / np.where(left > 0, left, np.nan)
    return Score(float(means.mean()), people, without - means.mean())


def half_width(by_seed: Sequence[Score]) -> float | None:
    """Of the interval around the mean over seeds, or None if the people's share of it is unknown.

    The people's standard error is the jackknife's. A person is left out of every seed at once, so more seeds on the
    same people do not shrink it. The seeds' is that of their mean. Each is widened by Student's t for its own count,
    and the two add in squares.
    """
    people, owner = np.unique(np.concatenate([score.people for score in by_seed]), return_inverse=True)
    shifts = np.bincount(owner, np.concatenate([score.shifts for score in by_seed])) / len(by_seed)
    if len(people) < 2 or np.isnan(shifts).any():
        return None
    squared = stdtrit(len(people) - 1, 0.975) ** 2 * (len(people) - 1) * shifts.var()
    if (seeds := len(by_seed)) > 1:
        squared += stdtrit(seeds - 1, 0.975) ** 2 * np.var([score.value for score in by_seed], ddof=1) / seeds
    return float(np.sqrt(squared))

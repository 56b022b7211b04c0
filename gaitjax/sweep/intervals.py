"""95% intervals that count both what a score owes to the people tested and what it owes to the seed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped
from scipy.special import stdtrit

from gaitjax.evaluation.intervals import totals_by_person


class Score(NamedTuple):
    """One run's figure, and how far it moves when each test person is left out. NaN stands for unknown."""

    value: float
    people: Shaped[np.ndarray, " people"]
    shifts: Float[np.ndarray, " people"]

    def minus(self, other: "Score") -> "Score":
        """The difference from a run on the same people."""
        return Score(self.value - other.value, self.people, self.shifts - other.shifts)


def score_of(
    subjects: np.ndarray, values: Float[np.ndarray, " rows"], weights: Float[np.ndarray, "rows groups"]
) -> Score:
    """The mean, over groups, of each group's weighted mean of `values`, as `resampled_interval` takes them."""
    people, totals, sizes = totals_by_person(subjects, values, weights)
    whole = np.mean(totals.sum(axis=0) / sizes.sum(axis=0))
    # Masked where a group had this person alone.
    without = np.ma.divide(totals.sum(axis=0) - totals, sizes.sum(axis=0) - sizes).mean(axis=1).filled(np.nan)
    return Score(float(whole), people, without - whole)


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

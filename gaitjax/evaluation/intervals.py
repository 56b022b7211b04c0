"""Confidence intervals by resampling people, since one person's walks are not independent."""

import numpy as np
from jaxtyping import Float

_RESAMPLES = 1000


def totals_by_person(
    subjects: np.ndarray, values: Float[np.ndarray, " rows"], weights: Float[np.ndarray, "rows groups"]
) -> tuple[np.ndarray, Float[np.ndarray, "people groups"], Float[np.ndarray, "people groups"]]:
    """The people, and in each group their sums of weighted values and of weights."""
    people, owner = np.unique(subjects, return_inverse=True)
    totals, sizes = np.zeros((2, len(people), weights.shape[1]))
    np.add.at(totals, owner, weights * values[:, None])
    np.add.at(sizes, owner, weights)
    return people, totals, sizes


def resampled_interval(
    subjects: np.ndarray, values: Float[np.ndarray, " rows"], weights: Float[np.ndarray, "rows groups"], seed: int = 0
) -> list[float]:
    """The 95% interval of the mean, over groups, of each group's weighted mean of `values`.

    One group gives a plain weighted mean, and one group a class gives balanced accuracy.
    """
    people, totals, sizes = totals_by_person(subjects, values, weights)
    generator, estimates = np.random.default_rng(seed), []
    for _ in range(_RESAMPLES):
        times = np.bincount(generator.integers(len(people), size=len(people)), minlength=len(people))
        total, size = times @ totals, times @ sizes
        if size.any():
            estimates.append(np.mean(total[size > 0] / size[size > 0]))
    return np.quantile(estimates, [0.025, 0.975]).tolist()

"""Limits that hold for a new person, set from people who stand in for them: hierarchical conformal prediction."""

import math

import numpy as np

_ROUNDING = 1e-9


def conformal_quantile(scores: np.ndarray, subjects: np.ndarray, coverage: float) -> float:
    """The least score that covers `coverage` of these people and one more. A person's rows share one vote.

    There must be at least `fewest_people(1 - coverage)`.

    >>> conformal_quantile(np.arange(1.0, 20), np.arange(19), 0.9)
    18.0
    """
    _, owner, rows = np.unique(subjects, return_inverse=True, return_counts=True)
    order = np.argsort(scores)
    votes = np.cumsum(1 / rows[owner][order])
    return float(scores[order][votes.searchsorted(coverage * (len(rows) + 1) - _ROUNDING)])


def fewest_people(miss_rate: float) -> int:
    """How many people it takes to vouch for a limit that only this share of new ones break."""
    return math.ceil(1 / miss_rate - 1 - _ROUNDING)

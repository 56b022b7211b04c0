"""Least squares on one-hot targets with a ridge of 1 / C: the fit that KELM and ELM share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from gaitjax import journal
from gaitjax.checks import check_factorised, features
from gaitjax.numerics.blocks import SUMMED_ROWS, spans
from gaitjax.numerics.linalg import lower_scatter, matmul, placed, ridge_path, ridge_solve
from gaitjax.stage import State
from gaitjax.stages.classifier import ClassWeight, Folds, Rows, accuracy, row_weights

RELATIVE_C = np.logspace(-1.5, 3, 10)
"""The values of C tried, over the mean of k(x, x), so that they suit features in any unit."""

DEFAULT_RELATIVE_C = 10.0

LEAST_RIDGE = 2.5e-7
"""Over the trace. A smaller ridge is lost in float32's rounding, so none is proposed."""

REMEDY = "Lower C, or put `standardize` before the classifier."

type Weights = Float[np.ndarray, " rows"] | None


class System(NamedTuple):
    """(gram + I / C) solution = right, and the way from a solution to a stage's state."""

    gram: Float[Array, "size size"]
    right: Float[Array, "size classes"]
    state: Callable[[Float[Array, "size outputs"]], State]


def one_hot(y: np.ndarray, classes: int) -> Float[np.ndarray, "rows classes"]:
    """1 in the column of each row's class."""
    return (y[:, None] == np.arange(classes)).astype(np.float32)


def primal(expand: Callable[[Any], Any], rows: Rows, weights: Weights, state: Callable[[Any], State]) -> System:
    """H' W H and H' W Y for H = expand(x), which is never held whole."""
    gram: Any = 0
    right: Any = 0
    for span in spans(len(rows.y), SUMMED_ROWS):
        hidden, targets = expand(placed(features(rows.x[span]))), one_hot(rows.y[span], rows.classes)
        if weights is not None:
            roots = np.sqrt(weights[span, None])
            hidden, targets = hidden * roots, targets * roots
        gram += lower_scatter(hidden)
        right += matmul(hidden.T, targets)
    return System(gram, right, state)


def fit_ridge(
    build: Callable[..., System],
    scores: Callable[[State, np.ndarray], np.ndarray],
    data: Folds,
    settings: Sequence[dict[str, float]],
    C: float | Sequence[float] | None,
    class_weight: ClassWeight,
) -> State:
    """Choose among `settings` for `build(rows, weights, **setting)` and the values of C, then fit on everything.

    With nothing to choose on, take the middle of each list.
    """
    setting, strength = settings[len(settings) // 2], None if C is None else np.ravel(C)[np.size(C) // 2]
    tuned = data.validation is not None and (len(settings) > 1 or C is None or np.size(C) > 1)
    if tuned:
        trials = [trial for setting in settings for trial in _trials(build, scores, data, setting, C, class_weight)]
        best, _, setting, strength = max(trials, key=lambda trial: trial[:2])
        journal.record(validation_accuracy=best)
    system = build(data.everything, row_weights(data.everything, class_weight, data), **setting)
    if strength is None:
        strength = _absolute(DEFAULT_RELATIVE_C, system, data.everything)[0]
    solution = ridge_solve(system.gram, system.right, np.float32(1 / strength), overwrite=True)
    check_factorised(solution, REMEDY)
    journal.record(C=float(strength), tuned=bool(tuned), **setting)
    return {**system.state(solution), "columns": data.columns}


def _absolute(relative: Any, system: System, rows: Rows) -> np.ndarray:
    mean_diagonal = float(system.gram.diagonal().sum()) / len(rows.y) or 1.0
    check_factorised(mean_diagonal, REMEDY)
    return np.unique(np.minimum(relative, 1 / (LEAST_RIDGE * len(rows.y)))) / mean_diagonal


def _trials(
    build: Callable[..., System], scores: Callable, data: Folds, setting: dict, C: Any, class_weight: ClassWeight
) -> list[tuple[float, float, dict, float]]:
    """Accuracy on the validation rows for each C, and minus the squared error to settle ties."""
    assert data.validation is not None
    x, y, classes = data.validation
    system = build(data.train, row_weights(data.train, class_weight, data), **setting)
    strengths = _absolute(RELATIVE_C, system, data.train) if C is None else np.ravel(C)
    solutions = ridge_path(system.gram, system.right, (1 / strengths).astype(np.float32))
    check_factorised(solutions, REMEDY)
    found = scores(system.state(solutions.reshape(len(solutions), -1)), x).reshape(len(y), len(strengths), classes)
    weights, targets = row_weights(data.validation, class_weight, data), one_hot(y, classes)
    return [
        (accuracy(each, y, weights), -float(np.mean((each - targets) ** 2)), setting, strength)
        for each, strength in zip(found.swapaxes(0, 1), strengths, strict=True)
    ]

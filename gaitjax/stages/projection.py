"""Stages that shift and scale or project one array of features."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from gaitjax import journal
from gaitjax.checks import check_choice, check_classes, check_labels, check_positive, check_share, flat_rows
from gaitjax.errors import InputError
from gaitjax.numerics.blocks import in_blocks, mean_and_variance
from gaitjax.numerics.linalg import matmul
from gaitjax.stage import Examples, Inputs, Stage, State
from gaitjax.stages import canonical

GROUPINGS = ("subject", "class", "subject_class")


def standardize() -> Stage:
    """Give each column a mean of 0 and a variance of 1 on the training rows. A constant column is only shifted."""

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        check_rows(train, 1)
        mean, variance = mean_and_variance(flat_rows(train.x))
        return {"mean": mean, "scale": np.sqrt(np.where(variance > 0, variance, 1))}

    def apply(state: State, x: Inputs) -> Any:
        return in_blocks(lambda state, x: (x - state["mean"]) / state["scale"], state, x, len(state["mean"]))

    return Stage(fit, apply)


def lda(*, by: str = "class", components: int | None = None, shrinkage: float = 0.1) -> Stage:
    """Project on the directions that best separate the groups named by `by`: at most one fewer than the groups."""
    check_choice("by", by, GROUPINGS)
    check_projection(components, shrinkage)

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        check_rows(train, 2)
        labels = groups(train, by)
        data = canonical.moments({"the features": flat_rows(train.x)}, labels)
        found = canonical.separating(data, np.bincount(labels), shrinkage, components)
        journal.record(components=len(found.strengths))
        return {"mean": data.means[0], "weights": found.weights[0]}

    return Stage(fit, project)


def project(state: State, x: Inputs) -> Any:
    """(x - mean) weights."""
    return in_blocks(lambda state, x: matmul(x - state["mean"], state["weights"]), state, x, len(state["mean"]))


def groups(examples: Examples, by: str) -> Int[np.ndarray, " rows"]:
    """Each row's subject, class or pair of both, counted from 0 without gaps."""
    subjects, y = np.unique(examples.subjects, return_inverse=True)[1], np.asarray(examples.y)
    labels = {"subject": subjects, "class": y, "subject_class": subjects * examples.classes + y}[by]
    check_classes(labels, by.replace("_", " and "))
    return np.unique(labels, return_inverse=True)[1]


def check_rows(train: Examples, least: int) -> None:
    """The rows agree with their labels, and there are enough of them."""
    check_labels(train)
    if len(train.y) < least:
        raise InputError(f"Got {len(train.y)} training rows. Give at least {least}.")


def check_projection(components: int | None, shrinkage: float) -> None:
    """The settings that every whitened projection takes."""
    if components is not None:
        check_positive("components", components, whole=True)
    check_share("shrinkage", shrinkage, ends=(0, 1))

"""What every classifier does alike: use the validation people, weigh the classes, and rule out absent ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from gaitjax.checks import flat_rows, labelled
from gaitjax.errors import InputError
from gaitjax.numerics.linalg import namespace
from gaitjax.stage import Examples

ClassWeight = str | Sequence[float] | None


class Rows(NamedTuple):
    """Flat rows of any type, whose labels count only the classes that have a row."""

    x: np.ndarray
    y: Int[np.ndarray, " rows"]
    classes: int


class Folds(NamedTuple):
    """Settings are tried on `train`, judged on `validation` if there is one, and fitted at last on `everything`.

    `present` lists the classes that have a row, and `columns` is what `all_classes` needs to restore the others.
    """

    train: Rows
    validation: Rows | None
    everything: Rows
    present: Int[np.ndarray, " present"]
    columns: Int[np.ndarray, " classes"]


def folds(train: Examples, validation: Examples) -> Folds:
    """Check the examples, and set validation aside if it shares no class with training, as strangers do."""
    train, validation = labelled(train, validation, prepare=flat_rows)
    usable = np.isin(validation.y, train.y).any()
    x, y = (np.concatenate(pair) if usable else pair[0] for pair in ((train.x, validation.x), (train.y, validation.y)))
    present, y = np.unique(y, return_inverse=True)
    columns = np.full(train.classes, len(present), np.int32)
    columns[present] = np.arange(len(present))
    first, rest, whole = (Rows(x[s], y[s], len(present)) for s in np.s_[: len(train.y), len(train.y) :, :])
    return Folds(first, rest if usable else None, whole, present, columns)


def all_classes(scores: Float[Array, "rows present"], columns: Int[Array, " classes"]) -> Float[Array, "rows classes"]:
    """Give each class without a training row a finite score below all the others."""
    xp = namespace(scores)
    if xp is np and not np.isfinite(scores).all():
        raise InputError("The scores are not finite. Scale these features as the training features were.")
    lowest = scores.min(axis=1, keepdims=True)
    return xp.take(xp.concatenate([scores, lowest - abs(lowest) - 1], axis=1), xp.asarray(columns), axis=1)


def check_class_weight(class_weight: ClassWeight) -> None:
    """It is None, "balanced" or a list of weights."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return
    weights = np.asarray(class_weight)
    if weights.ndim != 1 or weights.dtype.kind not in "iuf" or not all(0 < weight < np.inf for weight in weights):
        raise InputError(f"class_weight={class_weight!r} must be None, 'balanced' or one positive number a class.")


def balanced_weights(y: Int[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    """Weights with a mean of 1 that give every class the same total."""
    counts = np.bincount(y)
    return (len(y) / np.count_nonzero(counts) / counts[y]).astype(np.float32)


def row_weights(rows: Rows, class_weight: ClassWeight, data: Folds) -> Float[np.ndarray, " rows"] | None:
    """Each row's class weight."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str):
        return balanced_weights(rows.y)
    if len(class_weight) != len(data.columns):
        raise InputError(f"class_weight has {len(class_weight)} values for {len(data.columns)} classes. Give one each.")
    return np.asarray(class_weight, np.float32)[data.present][rows.y]


def accuracy(scores: Any, y: Int[np.ndarray, " rows"], weights: Float[np.ndarray, " rows"] | None = None) -> float:
    """The weighted share of rows whose class scores highest."""
    return float(np.average(np.argmax(scores, axis=1) == y, weights=weights))

"""What is asked of feature rows, labels and settings, each said once."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from gaitjax.errors import InputError
from gaitjax.stage import Examples, Inputs


def flat_rows(x: Inputs, width: int | None = None) -> Any:
    """One row an example, whatever the trailing shape. The type is kept, so that nothing large is copied."""
    if isinstance(x, dict):
        raise InputError(f"Got the branches {sorted(x)} in place of one array. Put a fusion stage after `parallel`.")
    x = x if isinstance(x, jax.core.Tracer) else np.asarray(x)
    if not x.ndim or x.dtype.kind in "OSUc":
        raise InputError(f"Features must be real numbers with one row an example, not {x.dtype} of shape {x.shape}.")
    found = math.prod(x.shape[1:])
    if not found:
        raise InputError(f"Features of shape {x.shape} have no columns. Keep at least one.")
    if width is not None and found != width:
        raise InputError(f"Got {found} features a row, but the stage was fitted on {width}. Prepare both alike.")
    return x.reshape(x.shape[0], found)


def features(x: Inputs, width: int | None = None) -> Float[np.ndarray | Array, "rows features"]:
    """Flat float32 rows, known to be finite unless they are being traced."""
    with np.errstate(over="ignore", invalid="ignore"):
        x = flat_rows(x, width).astype(np.float32, copy=False)
    # The extremes carry any NaN or infinity, without a mask as large as the input.
    if isinstance(x, np.ndarray) and x.size and not (np.isfinite(x.min()) and np.isfinite(x.max())):
        raise InputError(
            "The features hold NaN or infinity (or values beyond float32). "
            "Drop or fill those rows, or see whether an earlier stage diverged."
        )
    return x


def check_labels(examples: Examples) -> None:
    """There is one label and one subject a row, and the labels count from 0 up to `classes`."""
    y = np.asarray(examples.y)
    for x in jax.tree.leaves(examples.x, is_leaf=lambda node: not isinstance(node, dict)):
        if not len(x) == len(y) == len(examples.subjects):
            raise InputError(
                f"Got {len(x)} rows of features, {len(y)} labels and {len(examples.subjects)} subjects. "
                "Give one label and one subject a row."
            )
    if len(y) and (y.ndim != 1 or y.dtype.kind not in "iu" or y.min() < 0 or y.max() >= examples.classes):
        raise InputError(f"Labels must be one integer a row, from 0 to {examples.classes - 1}. Renumber them.")


def check_classes(y: Int[np.ndarray, " rows"], noun: str = "class") -> None:
    """There is something to tell apart."""
    if (found := len(np.unique(y))) < 2:
        held = f"only one {noun}" if found else "nothing"
        raise InputError(f"The training rows hold {held}. Give examples of at least two.")


def labelled(train: Examples, validation: Examples, prepare: Callable = features) -> tuple[Examples, Examples]:
    """Both sets with flat float32 rows, after every check that a supervised stage needs.

    A stage that converts a block at a time passes `prepare=flat_rows`.
    """
    check_labels(train)
    check_labels(validation)
    check_classes(train.y)
    train = train._replace(x=prepare(train.x), y=np.asarray(train.y), subjects=np.asarray(train.subjects))
    if not len(validation.y):
        return train, train.take(slice(0))
    x = prepare(validation.x, train.x.shape[1])
    return train, validation._replace(x=x, y=np.asarray(validation.y), subjects=np.asarray(validation.subjects))


def check_choice(name: str, value: Any, choices: Any) -> None:
    """A setting is one of those on offer."""
    if value not in tuple(choices):
        raise InputError(f"{name}={value!r} is unknown. Choose from {', '.join(map(repr, choices))}.")


def check_positive(name: str, value: Any, whole: bool = False) -> None:
    """A setting is None, a positive number or a list of them. With `whole`, it is one positive integer."""
    values = np.asarray(1 if value is None and not whole else value)
    fits = values.dtype.kind in "iu" and not values.ndim if whole else values.dtype.kind in "iuf" and values.size
    if not fits or not all(0 < number < np.inf for number in values.flat):
        raise InputError(f"{name}={value!r} must be a positive {'whole ' if whole else ''}number.")


def check_whole(name: str, value: Any, least: int, most: float = math.inf) -> None:
    """A setting is one whole number from `least` to `most`."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name}={value!r} must be a whole number {span}.")


def check_share(name: str, value: Any, ends: tuple[int, ...] = ()) -> None:
    """A setting lies strictly between 0 and 1, or is one of the `ends` that it may take."""
    if not isinstance(value, Real) or not (0 < float(value) < 1 or value in ends):
        raise InputError(f"{name}={value!r} must lie between 0 and 1{''.join(f', or be {end}' for end in ends)}.")


def check_factorised(solution: Any, remedy: str) -> None:
    """JAX's Cholesky factorisation fails by returning NaN, which `argmax` would turn into an answer."""
    if not np.isfinite(np.asarray(solution)).all():
        raise InputError(f"The factorisation failed: the matrix is singular or overflows in float32. {remedy}")

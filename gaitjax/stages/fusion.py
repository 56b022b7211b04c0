"""Stages that join the branches of a `parallel` into one array.

Branches are always taken in the order of their sorted names, because a checkpoint or a JAX transform
returns a dict in that order whatever order it was written in.
"""

from collections.abc import Callable
from typing import Any

import jax

from gaitjax import journal
from gaitjax.checks import check_choice, features, flat_rows
from gaitjax.errors import InputError
from gaitjax.numerics.linalg import namespace
from gaitjax.stage import Examples, Inputs, Stage, State, fixed
from gaitjax.stages import canonical
from gaitjax.stages.projection import GROUPINGS, check_projection, check_rows, groups, project

COMBINATIONS = ("concatenate", "sum")


def concatenate() -> Stage:
    """Put the branches' features side by side.

    >>> concatenate().apply({}, {"b": [[3]], "a": [[1, 2]]})
    array([[1., 2., 3.]], dtype=float32)
    """
    return fixed(lambda x: _combined([features(view) for view in _views(x).values()], "concatenate"))


def cca(*, components: int | None = None, shrinkage: float = 0.1, combine: str = "sum") -> Stage:
    """Canonical correlation analysis: project two branches on the pairs of directions that correlate most."""
    return _fusion("cca", canonical.correlated, components, shrinkage, combine)


def mcca(*, components: int | None = None, shrinkage: float = 0.1, combine: str = "concatenate") -> Stage:
    """Multi-set CCA of two or more branches, keeping the directions whose eigenvalue is above the mean."""
    return _fusion("mcca", canonical.correlated, components, shrinkage, combine)


def dcca(
    *, by: str = "subject_class", components: int | None = None, shrinkage: float = 0.1, combine: str = "concatenate"
) -> Stage:
    """Discriminative CCA: correlate each row of one branch with every row of its group in the other.

    There is at most one direction fewer than there are groups, so three classes leave only two.
    """
    check_choice("by", by, GROUPINGS)
    return _fusion("dcca", canonical.correlated_within_groups, components, shrinkage, combine, by)


def _fusion(
    name: str, solve: Callable, components: int | None, shrinkage: float, combine: str, by: str | None = None
) -> Stage:
    check_projection(components, shrinkage)
    check_choice("combine", combine, COMBINATIONS)

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        views = _views(train.x)
        if len(views) < 2 or (len(views) > 2 and name != "mcca"):
            raise InputError(f"{name} got the branches {list(views)}. cca and dcca join two, and mcca two or more.")
        check_rows(train, 2)
        named = {f"branch {branch!r}": view for branch, view in views.items()}
        data = canonical.moments(named, groups(train, by) if by else None)
        weights, strengths = solve(data, shrinkage, components)
        curve = {"x": "component", "lines": {name: strengths.tolist()}}
        journal.record(components=len(strengths), curves={"Strength of each direction": curve})
        return {branch: {"mean": m, "weights": w} for branch, m, w in zip(views, data.means, weights, strict=True)}

    def apply(state: State, x: Inputs) -> Any:
        views = _views(x)
        if set(views) != set(state):
            raise InputError(f"Got the branches {list(views)}, but {name} was fitted on {sorted(state)}. Use those.")
        return _combined([project(state[branch], view) for branch, view in views.items()], combine)

    return Stage(fit, apply)


def _views(x: Inputs) -> dict[str, Any]:
    if not isinstance(x, dict) or not x:
        raise InputError("Fusion joins the branches of a `parallel`. Put one before it, or leave the fusion out.")
    views = {branch: flat_rows(x[branch]) for branch in sorted(x)}
    lengths = {branch: view.shape[0] for branch, view in views.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The branches have different numbers of rows: {lengths}. Give each one row an example.")
    return views


def _combined(parts: list[Any], combine: str) -> Any:
    return sum(parts[1:], parts[0]) if combine == "sum" else namespace(parts).concatenate(parts, axis=1)

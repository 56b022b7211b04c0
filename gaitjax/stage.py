"""The contract that every learned part follows, and the ways of joining parts."""

import time
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from gaitjax import journal
from gaitjax.errors import InputError

Inputs = Any
"""An array with one row an example or, after `parallel`, a dict of such arrays."""

State = dict[str, Any]
"""Nested dicts of arrays that are not empty: what a checkpoint can give back without a template."""


class Examples(NamedTuple):
    """Labelled rows. `y` counts from 0 up to `classes`, though a class may have no row.

    `facts` holds whatever else is known of each row: its "condition" as a number and, if the task has them, the
    "age" in years and whether the walker is "female" (1, 0, or NaN when unknown).
    """

    x: Inputs
    y: Int[np.ndarray, " rows"]
    subjects: Int[np.ndarray, " rows"]
    classes: int
    facts: dict[str, np.ndarray] = {}  # noqa: RUF012 (never changed in place)

    def take(self, rows: np.ndarray | slice) -> "Examples":
        """The examples at some indices, or under a mask."""
        x, facts = jax.tree.map(lambda column: column[rows], (self.x, self.facts))
        return Examples(x, self.y[rows], self.subjects[rows], self.classes, facts)


class Stage(NamedTuple):
    """`fit(key, train, validation) -> state` and `apply(state, x) -> x`.

    `apply` never sees a label, so an input cannot carry its own answer, and it treats each row alone.
    `validation` holds people who are not in `train`, and may have no rows. A classifier is a stage whose
    output is one score a class, highest for the likeliest.
    """

    fit: Callable[[jax.Array, Examples, Examples], State]
    apply: Callable[[State, Inputs], Inputs]


def fixed(function: Callable[[Inputs], Inputs]) -> Stage:
    """A stage that learns nothing."""
    return Stage(lambda key, train, validation: {}, lambda state, x: function(x))


def chain(**stages: Stage) -> Stage:
    """Feed each stage the output of the one before. With no stages, pass the input through.

    >>> chain(double=fixed(lambda x: 2 * x), add=fixed(lambda x: x + 1)).apply({}, 3)
    7
    """

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        state: State = {}
        for name, stage in stages.items():
            state[name] = fit_named(name, stage, key, train, validation)
            if len(state) < len(stages):
                train, validation = encode(stage, state[name], train, validation)
        return state

    def apply(state: State, x: Inputs) -> Inputs:
        for name, stage in stages.items():
            x = stage.apply(state.get(name, {}), x)
        return x

    return Stage(fit, apply)


def parallel(**branches: Stage) -> Stage:
    """Give every branch the same input, and return their outputs in a dict by name.

    >>> parallel(double=fixed(lambda x: 2 * x), add=fixed(lambda x: x + 1)).apply({}, 3)
    {'double': 6, 'add': 4}
    """

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        return {name: fit_named(name, stage, key, train, validation) for name, stage in branches.items()}

    def apply(state: State, x: Inputs) -> Inputs:
        return {name: stage.apply(state.get(name, {}), x) for name, stage in branches.items()}

    return Stage(fit, apply)


def each(*, stage: Stage) -> Stage:
    """Fit `stage` afresh on every branch of a `parallel`.

    >>> each(stage=fixed(lambda x: 2 * x)).apply({}, {"a": 1, "b": 2})
    {'a': 2, 'b': 4}
    """

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        if not isinstance(train.x, dict):
            raise InputError("`each` works on the branches of a `parallel`. Put one before it, or use its stage alone.")
        return {
            name: fit_named(name, stage, key, train._replace(x=x), validation._replace(x=validation.x[name]))
            for name, x in train.x.items()
        }

    def apply(state: State, x: Inputs) -> Inputs:
        return {name: stage.apply(state.get(name, {}), branch) for name, branch in x.items()}

    return Stage(fit, apply)


def fit_named(name: str, stage: Stage, key: jax.Array, train: Examples, validation: Examples) -> State:
    """Fit a stage on its own page of the journal.

    Its key comes from its name, so adding or removing a neighbour leaves its random draws alone.
    """
    with journal.within(name):
        start = time.perf_counter()
        state = jax.block_until_ready(stage.fit(jax.random.fold_in(key, zlib.crc32(name.encode())), train, validation))
        journal.record(fit_seconds=time.perf_counter() - start)
    return state


def encode(stage: Stage, state: State, train: Examples, validation: Examples) -> tuple[Examples, Examples]:
    """Both sets as the next stage will see them. No stage is asked to apply itself to zero rows."""
    train = train._replace(x=stage.apply(state, train.x))
    if not len(validation.y):
        return train, train.take(slice(0))
    return train, validation._replace(x=stage.apply(state, validation.x))

"""Shared by the tests of fusion and the classifiers."""

import jax
import numpy as np
import pytest

from gaitjax.numerics import linalg
from gaitjax.stage import Examples


@pytest.fixture(params=["host", "compiled"])
def form(request, monkeypatch):
    """Run a test in the CPU's form, and in the form that an accelerator gets."""
    monkeypatch.setattr(linalg, "accelerated", lambda: request.param == "compiled")


def blobs(rows=90, width=6, classes=3, seed=0, noise=1.0):
    """Gaussian classes whose centres are the same for every seed, with five rows a subject."""
    y = np.arange(rows) % classes
    centres = 1.5 * np.random.default_rng(99).normal(size=(classes, width))
    x = centres[y] + noise * np.random.default_rng(seed).normal(size=(rows, width))
    return Examples(x.astype(np.float32), y, np.arange(rows) // 5 + 1000 * seed, classes)


def fit(stage, train, validation=None, seed=0):
    """The state as a checkpoint gives it back: sorted dicts of NumPy arrays."""
    nothing = Examples(train.x, train.y[:0], train.subjects[:0], train.classes).take(slice(0))
    state = jax.tree.map(np.array, stage.fit(jax.random.key(seed), train, validation or nothing))
    assert all(leaf.size and leaf.dtype.kind in "iuf" for leaf in jax.tree.leaves(state))
    return state


def outputs(stage, train, x, validation=None):
    return stage.apply(fit(stage, train, validation), x)


def exported(stage, state, x):
    """`apply` through `jax.export`, with any number of rows."""
    (rows,) = jax.export.symbolic_shape("rows")
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((rows, *leaf.shape[1:]), leaf.dtype), x)
    return jax.export.export(jax.jit(lambda x: stage.apply(state, x)))(shapes).call(x)

"""Draws on the host that follow from a JAX key."""

import jax
import numpy as np


def generator(key: jax.Array) -> np.random.Generator:
    """A NumPy generator, which draws the same on every device and compiles nothing."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))

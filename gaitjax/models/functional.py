"""NNX modules as plain dicts of weights and pure functions, which is how stages train and store them."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

Weights = dict[str, Any]


def weights_of(module: nnx.Module) -> Weights:
    """Every key is text: NNX numbers the members of a list, and a checkpoint gives every key back as text."""

    def text_keys(tree: Any) -> Any:
        return {str(key): text_keys(value) for key, value in tree.items()} if isinstance(tree, dict) else tree

    return text_keys(nnx.to_pure_dict(nnx.state(module)))


def with_weights(build: Callable[[nnx.Rngs], nnx.Module], weights: Weights) -> Any:
    """The module that `build` makes, holding these weights. No random ones are drawn."""
    graph, state = nnx.split(nnx.eval_shape(lambda: build(nnx.Rngs(0))))
    nnx.replace_by_pure_dict(state, weights)
    return nnx.merge(graph, state)


def as_float(x: Array) -> Array:
    """8-bit images run from 0 to 1."""
    return x / jnp.float32(255) if x.dtype == jnp.uint8 else x.astype(jnp.float32)

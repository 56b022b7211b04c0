"""Keeping XLA's loops on a CPU vectorised."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata


def unfused(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, compiled apart. Fused with a gather, a reshape or a sum, its loops would not vectorise."""
    return set_xla_metadata(jax.jit(function)(*arrays), inlineable="false")


def where_equal(a: jax.Array, b: jax.Array, values: jax.Array) -> jax.Array:
    """`jnp.where(a == b, values, 0)` for whole numbers. Without AVX-512 that becomes a branch for each value."""
    return values * (1 - jnp.minimum(abs(a - b), 1)).astype(values.dtype)

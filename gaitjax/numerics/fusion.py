"""Keeping XLA from fusing work that it runs faster apart."""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata


def unfused(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, compiled apart. Fused with a gather, a reshape or a sum, its loops would not vectorise."""
    return set_xla_metadata(jax.jit(function)(*arrays), inlineable="false")

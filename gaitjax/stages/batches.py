"""Running a network over any number of rows with one compiled program."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from gaitjax.models import sharding

_ACCELERATOR_BATCH_BYTES = 1 << 22
_FEW_ROWS = 2


def batched(rows: np.ndarray, size: int) -> np.ndarray:
    """Rows in batches, the last one filled up with -1."""
    return np.pad(rows, (0, -len(rows) % size), constant_values=-1).reshape(-1, size)


def in_batches(function: Callable[[Any, Array], Array], weights: Any, x: Any, size: int, mesh: Mesh) -> np.ndarray:
    """`function(weights, x)` for a jitted function that treats each row alone."""
    x, by_row = np.asarray(x), NamedSharding(mesh, PartitionSpec(sharding.AXIS))
    if jax.default_backend() != "cpu":  # where a call from Python takes longer than a small batch does
        size *= int(np.clip(_ACCELERATOR_BATCH_BYTES // (size * x[0].nbytes), 1, 8))
    elif len(x) <= _FEW_ROWS:  # one walk and its mirror image should not cost a whole batch
        size = min(size, math.lcm(_FEW_ROWS, mesh.size))
    weights, found = sharding.put(weights, sharding.placement(mesh, weights)), []
    with jax.set_mesh(mesh):
        batches = (sharding.put(x[part], by_row) for part in batched(np.arange(len(x)), size))
        batch = next(batches, None)
        while batch is not None:
            # The next batch is sent while this one runs. It is not started until this one is fetched: a long
            # queue of sharded calls deadlocks XLA on a CPU.
            running, batch = function(weights, batch), next(batches, None)
            found.append(sharding.fetched(running))
    return np.concatenate(found)[: len(x)]

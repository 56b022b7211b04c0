"""Sharing a batch between devices. Outside `jax.set_mesh(mesh_for(...))` everything here runs on one."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

AXIS = "batch"
_WIDE_FROM_VALUES = 1 << 20


def mesh_for(batch_size: int, most: int | None = None) -> Mesh:
    """As many of this process's devices as divide a batch evenly."""
    devices = jax.local_devices()[:most]
    count = max(count for count in range(1, len(devices) + 1) if batch_size % count == 0)
    return Mesh(np.array(devices[:count]), (AXIS,))


def placement(mesh: Mesh, weights: Any) -> Any:
    """A copy of each array on every device, except that the rows of a wide matrix are dealt out."""
    return jax.tree.map(
        lambda array: NamedSharding(mesh, PartitionSpec(AXIS) if _is_wide(array, mesh.size) else PartitionSpec()),
        weights,
    )


def on_each_device(function: Callable[[Any, Array], Array], weights: Any, x: Array) -> Array:
    """`function(weights, x)`, with each device looping over its own rows of `x`."""
    if jax.sharding.get_abstract_mesh().size <= 1:
        return function(weights, x)
    rows = PartitionSpec(AXIS)
    return jax.shard_map(function, in_specs=(PartitionSpec(), rows), out_specs=rows, check_vma=False)(weights, x)


def matmul(x: Float[Array, "batch inputs"], kernel: Float[Array, "inputs outputs"]) -> Float[Array, "batch outputs"]:
    """`x @ kernel`. A wide kernel, its gradient and its optimiser state stay put, and the batch travels instead."""
    if not _is_wide(kernel, jax.sharding.get_abstract_mesh().size):
        return x @ kernel

    def share(x: Array, kernel: Array) -> Array:
        return jax.lax.psum_scatter(jax.lax.all_to_all(x, AXIS, 1, 0, tiled=True) @ kernel, AXIS, tiled=True)

    return jax.shard_map(share, in_specs=PartitionSpec(AXIS), out_specs=PartitionSpec(AXIS))(x, kernel)


def _is_wide(array: Any, devices: int) -> bool:
    return devices > 1 and array.ndim == 2 and array.size >= _WIDE_FROM_VALUES and array.shape[0] % devices == 0

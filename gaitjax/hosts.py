"""One run as several processes. Each executes the same Python on the same data, and only the first touches files.

Every process must make the same calls here, in the same order. With one process they do nothing extra.
"""

import os
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gaitjax import full_disk
from gaitjax.errors import InputError

_SECONDS_TO_LEAVE = 30  # how long a process that has failed alone waits for the others, before it ends them
# Messages travel in pieces of two sizes, as each size is one more program to compile.
_FIRST_PIECE, _LATER_PIECES = 1 << 10, 1 << 22


def join(coordinator: str | None = None, processes: int | None = None, process_id: int | None = None) -> None:
    """Connect to the others, before the first JAX operation. Given nothing, JAX asks Slurm, MPI or the TPU pod."""
    settings = _explicit(coordinator, processes, process_id) if {coordinator, processes, process_id} != {None} else {}
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(**settings, shutdown_timeout_seconds=_SECONDS_TO_LEAVE)
    except ValueError as error:
        raise InputError(f"JAX found no cluster: {error} Give --coordinator, --processes and --process-id.") from None
    counts = Counter(device.process_index for device in jax.devices())
    if len(set(counts.values())) > 1:
        raise InputError(
            f"The processes have {', '.join(map(str, counts.values()))} devices, and need the same number. "
            "Set JAX_NUM_CPU_DEVICES, or JAX_LOCAL_DEVICE_IDS for GPUs."
        )
    from_first(lambda: None)  # while the processes are still in step: see `meet`


@cache
def meet(mesh: Mesh) -> None:
    """Gloo gives a group of CPU devices 30 s to turn up for its first exchange. One process may compile for longer."""
    from_first(lambda: None)
    spread = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    multihost_utils.process_allgather(
        jax.make_array_from_callback((mesh.size,), spread, lambda _: np.zeros(1, np.float32)), tiled=True
    )


def several() -> bool:
    """Whether other processes take part."""
    return jax.process_count() > 1


def is_first() -> bool:
    """Whether this is the process that reads and writes the run's folder."""
    return jax.process_index() == 0


def from_first[T](function: Callable[[], T]) -> T:
    """Call `function` in the first process alone, and give every process its result, or its fault.

    The result is made of NumPy arrays, plain values, lists and dicts: it travels as msgpack, which carries no code.
    """
    if not several():
        return function()
    from flax.serialization import msgpack_restore, msgpack_serialize  # a command that only predicts has no need

    if is_first():
        try:
            result = function()
        except Exception as error:
            if fault := str(error) if isinstance(error, InputError | OSError) else full_disk.cause_in(error):
                _broadcast(msgpack_serialize({"fault": fault.encode(errors="backslashreplace").decode()}))
            raise
        _broadcast(msgpack_serialize({"result": result}))
        return result
    message = msgpack_restore(_broadcast(b""))
    if "fault" in message:
        raise InputError(message["fault"])
    # The arrays are views of the message, and could not be written to.
    return jax.tree.map(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, message["result"])


def agree(digest: bytes) -> bool:
    """Whether every process has this same digest."""
    found = multihost_utils.process_allgather(np.frombuffer(digest, np.uint8))
    return bool((found == found[0]).all())


def dealt(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, which gives one number a row. Each process works out its own share of the rows."""
    if not several() or isinstance(arrays[0], jax.core.Tracer):
        return function(*arrays)
    rows, count = len(arrays[0]), jax.process_count()
    # In turn and not in blocks, because a search may leave its last rows unused.
    own = [np.asarray(array)[jax.process_index() :: count] for array in arrays]
    found = np.zeros(-(-rows // count), np.float64)
    if len(own[0]):
        found[: len(own[0])] = function(*own)
    gathered = multihost_utils.process_allgather(found.view(np.uint32))  # JAX would round float64 to float32
    return gathered.view(np.float64).T.flatten()[:rows]


def _explicit(coordinator: str | None, processes: int | None, process_id: int | None) -> dict[str, Any]:
    if coordinator is None or processes is None or process_id is None:
        raise InputError("--coordinator, --processes and --process-id go together. Give all three, or --distributed.")
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--coordinator is {coordinator!r}. Give process 0's address and a free port, as HOST:PORT.")
    if not 0 <= process_id < processes:
        raise InputError(f"--process-id is {process_id} and --processes is {processes}. Number the processes from 0.")
    return {
        "coordinator_address": coordinator,
        "num_processes": processes,
        "process_id": process_id,
        "cluster_detection_method": "deactivate",
        # The coordinator asks for no password, and JAX's own default is to listen on every interface.
        "coordinator_bind_address": os.environ.get("JAX_COORDINATOR_BIND_ADDRESS") or coordinator,
    }


def _broadcast(message: bytes) -> bytes:
    """The first process's message."""

    def piece(start: int, size: int) -> bytes:
        words = np.frombuffer(framed[start : start + size].ljust(size, b"\0"), np.uint32)
        return multihost_utils.broadcast_one_to_all(words).tobytes()

    framed = len(message).to_bytes(8) + message
    first = piece(0, _FIRST_PIECE)
    end = 8 + int.from_bytes(first[:8])
    return b"".join([first, *(piece(start, _LATER_PIECES) for start in range(_FIRST_PIECE, end, _LATER_PIECES))])[8:end]

"""Trees of arrays on disk, through orbax. A folder appears only once it is complete."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np


def save(folder: Path, tree: dict[str, Any]) -> None:
    """Save as NumPy arrays, so that the folder loads on any devices without a template."""
    # orbax refuses a tree with no array at all, which is what a stage that learns nothing has.
    content = {"tree": jax.tree.map(np.asarray, tree), "present": np.ones(1)}
    # Ctrl-C reaches only this thread, which then waits for the save. orbax's own threads would die with tracebacks.
    with _checkpointer() as checkpointer, ThreadPoolExecutor(1) as pool:
        pool.submit(checkpointer.save, folder.absolute(), content, force=True).result()


def load(folder: Path) -> dict[str, Any]:
    """What `save` wrote."""
    with _checkpointer() as checkpointer:
        return checkpointer.restore(folder.absolute())["tree"]


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # it takes a second, which a stage fitted outside a run need not wait

    # By default orbax waits for every process of a run to make the same call.
    alone = ocp.options.MultiprocessingOptions(jax.process_index(), active_processes={jax.process_index()})
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)

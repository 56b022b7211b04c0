"""Preparing many walks on all cores."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import joblib
from tqdm.auto import tqdm

from gaitjax import runtime
from gaitjax.data.catalog import Skip, Walk, rough_frames

if TYPE_CHECKING:
    from gaitjax.data.records import Record

_FRAMES_A_WORKER = 4000  # fewer take less time than a process takes to start


def prepare_all(walks: Sequence[Walk], size: int) -> Iterator[tuple["Record | None", list[Skip]]]:
    """`records.prepare` of each walk, in order, with a progress bar."""
    frames = sum(rough_frames(walk.storage, walk.files) for walk in walks)
    workers = max(1, min(joblib.cpu_count(), frames // _FRAMES_A_WORKER))
    parallel = joblib.Parallel(workers, return_as="generator", initializer=_start_worker, initargs=(os.getpid(),))
    prepared = parallel(joblib.delayed(_prepare)(walk, size) for walk in walks)
    yield from tqdm(prepared, "preparing", len(walks), leave=False, unit="walk", disable=None)


def _prepare(walk: Walk, size: int) -> tuple["Record | None", list[Skip]]:
    from gaitjax.data import records  # here, so that a worker has set JAX up before it is imported

    return records.prepare(walk, size)


def _start_worker(parent: int) -> None:
    # One thread each, and hands off any accelerator, which the parent holds.
    os.environ.update(JAX_PLATFORMS="cpu", PJRT_NPROC="1")
    runtime.configure(device_per_core=False)

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()

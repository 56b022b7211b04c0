"""Preparing many walks on all cores."""

import logging
import os
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import joblib
from tqdm.auto import tqdm

from gaitjax import runtime
from gaitjax.data import gathering, tree
from gaitjax.data.catalog import Walk, rough_frames

if TYPE_CHECKING:
    from gaitjax.data.spool import Prepared

logger = logging.getLogger(__name__)

_FRAMES_A_WORKER = 4000  # fewer take less time than a process takes to start


def prepare_all(walks: Sequence[Walk], size: int, kept: Path | None = None) -> Iterator["Prepared"]:
    """`records.prepare` of each walk, in order, with a progress bar.

    Finished walks go into the file `kept`, and those found there are not made again. It serves one `size`.
    """
    if kept is None and not any(tree.archive_of(walk.path) for walk in walks):
        yield from (prepared for _, prepared in _as_they_come(walks, size))
        return
    from gaitjax.data.spool import Spool  # which imports JAX, as in `_prepare`

    # An archive has an order of its own, so walks wait on disk for their turn.
    (folder := kept.parent if kept else runtime.cache_folder()).mkdir(parents=True, exist_ok=True)
    with kept.open("a+b") if kept else tempfile.TemporaryFile(dir=folder) as file:
        spool = Spool(file)
        missing = [walk for walk in walks if walk not in spool]
        if len(missing) < len(walks):
            logger.info(
                "Going on with a preparation that had finished %d of %d walks", len(walks) - len(missing), len(walks)
            )
        coming = _as_they_come(missing, size)
        for walk in walks:
            if walk in spool:
                yield spool[walk]
                continue
            for finished, prepared in coming:
                spool[finished] = prepared
                if finished == walk:
                    yield prepared
                    break
        next(coming, None)  # so that joblib and the progress bar see the end


def _as_they_come(walks: Sequence[Walk], size: int) -> Iterator[tuple[Walk, "Prepared"]]:
    """Archives are read in this process, so the password goes to no other."""
    frames = sum(rough_frames(walk.storage, walk.files) for walk in walks)
    workers = max(1, min(joblib.cpu_count(), frames // _FRAMES_A_WORKER))
    parallel = joblib.Parallel(workers, return_as="generator", initializer=_start_worker, initargs=(os.getpid(),))
    prepared = parallel(joblib.delayed(_prepare)(walk, size, held) for walk, held in gathering.with_files(walks))
    yield from tqdm(prepared, "preparing", len(walks), leave=False, unit="walk", disable=None)


def _prepare(walk: Walk, size: int, held: tree.HeldFiles) -> tuple[Walk, "Prepared"]:
    from gaitjax.data import records  # here, so that a worker has set JAX up before it is imported

    return walk, records.prepare(walk, size, held)


def _start_worker(parent: int) -> None:
    # One thread each, and hands off any accelerator, which the parent holds.
    os.environ.update(JAX_PLATFORMS="cpu", PJRT_NPROC="1")
    runtime.collect_garbage_seldom()
    runtime.configure(device_per_core=False)
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # each core has a worker already

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()

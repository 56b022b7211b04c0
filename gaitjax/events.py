"""Curves as TensorBoard's event files, written without TensorFlow."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

type AddPoint = Callable[[int, Mapping[str, float]], None]
"""`add(step, {"loss/training": 0.3})`."""


@contextmanager
def rewritten(folder: Path) -> Iterator[AddPoint]:
    """Replace the curves in `folder`. Each point is in the file as soon as it is added.

    A resumed fit adds its earlier points again, so whatever a kill left half done, the curve has no gap and no fork.
    """
    # Imported late, for start-up's sake. TensorBoard's higher-level writer loads TensorFlow wherever it finds it.
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.summary.writer.record_writer import RecordWriter

    folder.mkdir(parents=True, exist_ok=True)
    # Older files are overruled and not deleted: an open TensorBoard would wait for ever on one that has gone.
    with (folder / f"events.out.tfevents.{time.time_ns()}").open("wb", buffering=0) as file:
        records = RecordWriter(file)

        def write(**fields: Any) -> None:
            records.write(Event(wall_time=time.time(), **fields).SerializeToString())

        def add(step: int, values: Mapping[str, float]) -> None:
            write(step=step, summary={"value": [{"tag": tag, "simple_value": value} for tag, value in values.items()]})

        write(file_version="brain.Event:2")
        write(session_log={"status": SessionLog.START})  # a reader drops the points that came before
        yield add

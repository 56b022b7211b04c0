"""Timing contestants beside each other. Each has a process of its own, with the same allocator settings.

They take turns, so that a noisy machine slows them alike.
"""

import contextlib
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple
from unittest import mock

import psutil

from gaitjax import runtime

Job = Callable[[], Any]
Entry = Callable[[], Job]
"""Loads the inputs, which is not timed, and returns the job that is. It must be picklable."""

_WARM_SECONDS, _MOST_WARM_TURNS = 4, 7
_LONG_SECONDS = 38  # a peer compiles nothing, so a turn this long need not be repeated
_PAUSE = 0.25  # for the last contestant's idle threads to stop spinning


class Timing(NamedTuple):
    """`cold` is the first turn, with empty caches of gaitjax's own, and `warm` the median of the later ones."""

    cold: float
    warm: float
    peak_bytes: int
    result: Any


def race(ours: Sequence[Entry], peers: Sequence[Entry] = ()) -> list[Timing]:
    """The timings of `ours`, then of `peers`."""
    with contextlib.ExitStack() as stack:
        runners = [stack.enter_context(contextlib.closing(_Runner(entry))) for entry in (*ours, *peers)]
        for runner in runners:
            runner.pipe.recv()
        firsts = [runner.first_turn() for runner in runners]
        warm: list[list[float]] = [[] for _ in runners]
        for at in range(len(ours), len(runners)):
            warm[at] += [firsts[at].cold] * (firsts[at].cold > _LONG_SECONDS)
        for _ in range(_MOST_WARM_TURNS):
            for runner, seconds in zip(runners, warm, strict=True):
                if sum(seconds) < _WARM_SECONDS:
                    seconds.append(runner.turn())
    return [first._replace(warm=statistics.median(seconds)) for first, seconds in zip(firsts, warm, strict=True)]


def command(*arguments: Any) -> Job:
    """An entry that runs Python with some arguments. OUT stands for a new path each time."""
    folder = tempfile.mkdtemp()

    def run() -> str:
        out = f"{tempfile.mkdtemp(dir=folder)}/out"
        line = [sys.executable, *(re.sub(r"(^|=)OUT$", lambda found: found[1] + out, str(each)) for each in arguments)]
        if (done := subprocess.run(line, capture_output=True, text=True)).returncode:
            raise RuntimeError(done.stderr)
        return out

    return run


class _Runner:
    def __init__(self, entry: Entry) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(entry, far_end))
        with mock.patch.dict(os.environ, GAITJAX_CACHE=tempfile.mkdtemp(), TMPDIR=tempfile.gettempdir()):
            self.process.start()
        far_end.close()

    def turn(self) -> float:
        self._begin()
        return self.pipe.recv()[0]

    def first_turn(self) -> Timing:
        """Freed memory is kept, so a few looks find the peak. A command's is the sum over its processes."""
        process, peak, start = psutil.Process(self.process.pid), 0, self._begin()
        while not self.pipe.poll(min(0.005 + (time.perf_counter() - start) / 10, 0.3)):
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in process.children(True) or [process]))
        seconds, result = self.pipe.recv()
        return Timing(seconds, seconds, max(peak, process.memory_info().rss), result)

    def close(self) -> None:
        self.pipe.close()
        self.process.join()

    def _begin(self) -> float:
        time.sleep(_PAUSE)
        self.pipe.send(None)
        return time.perf_counter()


def _serve(entry: Entry, pipe: Connection) -> None:
    runtime.keep_freed_memory()
    job = entry()
    pipe.send(None)
    with contextlib.suppress(EOFError):
        while pipe.recv() is None:
            start = time.perf_counter()
            result = job()
            pipe.send((time.perf_counter() - start, result))

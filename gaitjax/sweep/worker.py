"""Runs in a second process, so that a crash or the kernel's memory killer costs one run and not the sweep.

One process makes run after run, which keeps its imports and compiled programs. It is not one of multiprocessing's,
because those import the caller's script again.
"""

import errno
import logging
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence

from gaitjax import console, runtime
from gaitjax.full_disk import NoRoomError
from gaitjax.sweep.attempts import attempt
from gaitjax.sweep.plan import Run

logger = logging.getLogger(__name__)

_MOST_GROWTH = 1.5  # of peak memory since the first run: the allocator keeps what fits have freed
_COMMAND = f"import sys, {__name__} as worker; sys.exit(worker.serve())"


def complete(pending: Sequence[Run]) -> None:
    """Start workers until every run has finished or failed."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    while pending:
        with subprocess.Popen(
            [sys.executable, "-P", "-c", _COMMAND], stdin=subprocess.PIPE, env=environment
        ) as process:
            assert process.stdin
            pickle.dump(pending, process.stdin)
            process.stdin.flush()
            status = process.wait()
        if status == errno.ENOSPC:
            raise NoRoomError("The sweep has stopped, because a disk is full. Its finished runs are kept.")
        left = [run for run in pending if not run.finished and not run.failure]
        if left and (status or len(left) == len(pending)):
            how = f"exited with status {status}" if status >= 0 else f"died of signal {-status}"
            left[0].fail(f"Its process {how}" + ", as when memory runs out" * (status == -signal.SIGKILL) + ".")
            logger.error("Failed: %s", left.pop(0).failure)
        pending = left


def serve() -> int:
    """Make the runs on standard input, in order. Stop early, for a fresh process to go on, if memory has crept up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep answers Ctrl-C, by closing the pipe
    runtime.configure()
    pending = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_sweep, daemon=True).start()
    return console.guarded(lambda: attempt_while_lean(pending))


def attempt_while_lean(pending: Sequence[Run]) -> int:
    """Attempt at least one run, and no more once peak memory has outgrown the first one's. Gives an exit status."""
    peaks = []
    for run in pending:
        try:
            attempt(run)
        except NoRoomError as error:
            logger.error(error)
            return errno.ENOSPC
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        if peaks[-1] > _MOST_GROWTH * peaks[0]:
            break
    return 0


def _end_with_the_sweep() -> None:
    """However the sweep ends, its end of the pipe closes. An orphan would keep its run locked."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)

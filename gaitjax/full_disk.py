"""A full disk as one line that names the place, whichever library or thread meets it."""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from gaitjax import runtime
from gaitjax.errors import InputError

# By their words, because tensorstore and TFDS pass on no errno. The last is TFDS's own check.
_CAUSES = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "Not enough disk space")


class NoRoomError(InputError, OSError):
    """A disk or a quota is full."""


def cause_in(text: object) -> str:
    """The words by which an error or a message says that a disk is full, or nothing."""
    return next((words for words in _CAUSES if words in str(text)), "")


@contextmanager
def named(folder: Path) -> Iterator[None]:
    """Blame `folder` for a full disk, unless a place within this call has been blamed already."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not (cause := cause_in(error)):
            raise
        message = f"There is no room left in {folder} ({cause}). Free some, and run the same command again."
        if folder.is_relative_to(runtime.cache_folder()):
            message += " GAITJAX_CACHE can put the cache on another disk."
        raise NoRoomError(message) from None


@cache
def hush_orbax() -> None:
    """Each of its threads prints the traceback of a write that fails, although `save` goes on to raise the same."""
    import orbax.checkpoint  # noqa: F401  # first, for absl to make its logger

    def is_news(record: logging.LogRecord) -> bool:
        # The second is its warning that it clears away such a write.
        return not (cause_in(text := record.getMessage()) or "since it is not finalized" in text)

    def unless_orphaned(fault: Any, usual: Any = sys.unraisablehook) -> None:
        """Writes that were under way report to a loop that the first failure has closed."""
        if str(fault.exc_value) != "Event loop is closed":
            usual(fault)

    logging.getLogger("absl").addFilter(is_news)
    sys.unraisablehook = unless_orphaned

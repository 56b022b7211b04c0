"""Backups of a live workdir on a drive that uploads late and out of order, as Colab's does.

There a checkpoint of many files could look whole and not be. A zip is one file with checksums, and two are written
in turn, so the one that a disconnect cuts short is never the only one.
"""

import logging
import os
import shutil
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

logger = logging.getLogger(__name__)

_TRIES = 20


@contextmanager
def backed_up(workdir: Path, folder: Path, minutes: float) -> Iterator[None]:
    """Restore `workdir` from `folder` if it is missing or empty. Back it up every so many `minutes`, and on leaving."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # reports and models hold biometric data
    workdir.parent.mkdir(parents=True, exist_ok=True)
    files = folder / "even.zip", folder / "odd.zip"
    number, newest = max((_number_of(file), file) for file in files)
    if number and not any(workdir.glob("*")):
        shutil.unpack_archive(newest, draft := Path(tempfile.mkdtemp(dir=workdir.parent)))
        draft.rename(workdir)
        logger.info("Restored backup %d from %s", number, newest)

    def save() -> None:
        nonlocal number
        if workdir.exists():
            _zip(workdir, files[(number + 1) % 2], number + 1)
            number += 1

    def keep_saving() -> None:
        while not leaving.wait(60 * minutes):
            try:
                save()
            except OSError as error:
                logger.warning("The backup failed, and will be tried again: %s", error)

    leaving, thread = threading.Event(), threading.Thread(target=keep_saving)
    thread.start()
    try:
        yield
    finally:
        leaving.set()
        thread.join()
        save()


def _number_of(backup: Path) -> int:
    """Backups count up from 1. One that is missing, damaged or unfinished counts as 0."""
    with suppress(FileNotFoundError, zipfile.BadZipFile), zipfile.ZipFile(backup) as archive:
        # An interrupted zip is closed as a valid one, so the number is written last.
        return int(archive.comment or 0) if archive.testzip() is None else 0
    return 0


def _zip(workdir: Path, backup: Path, number: int) -> None:
    """The workdir as it is at one instant, which hard links hold still while training goes on."""
    for _ in range(_TRIES):
        with tempfile.TemporaryDirectory(dir=workdir.parent) as held:
            with suppress(shutil.Error, FileNotFoundError):  # a checkpoint was replaced meanwhile
                shutil.copytree(workdir, held, copy_function=os.link, dirs_exist_ok=True)
            if (names := _names_in(held)) == _names_in(workdir):
                with zipfile.ZipFile(backup, "w") as archive:
                    for name in names:
                        archive.write(held / name, name)
                    archive.comment = b"%d" % number
                return
    raise OSError(f"{workdir} could not be copied with hard links.")


def _names_in(folder: str | Path) -> set[Path]:
    return {Path(parent, name).relative_to(folder) for parent, _, names in os.walk(folder) for name in names}

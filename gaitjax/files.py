"""Writing so that a kill, a full disk or a second process leaves the old thing or the new one. Needs no JAX."""

import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from gaitjax import full_disk
from gaitjax.errors import InputError

LOCK = ".lock"
DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile)
"""What reading a damaged file can raise. One flipped bit can make a zip look encrypted, or point before its start."""


@contextmanager
def holding(folder: Path, *, if_busy: str = "") -> Iterator[None]:
    """Have a folder to oneself: wait for it or, given the message `if_busy`, refuse to.

    A new one is closed to other users, since silhouettes, features and labels are biometric data.
    """
    try:
        with full_disk.named(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = filelock.FileLock(folder / LOCK).acquire(timeout=0 if if_busy else -1)
    except filelock.Timeout:
        raise InputError(if_busy) from None
    with lock:
        yield


@contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """Where to write a file, or a new folder, which takes the name `path` only once it is whole. One writer at a time.

    The draft's name is always the same, so that the next attempt clears away what a kill has left.
    """
    draft = draft or _draft_of(path)
    _delete(draft)
    try:
        with full_disk.named(path.parent):
            yield draft
            for file in filter(Path.is_file, (draft, *draft.rglob("*"))):
                with file.open("rb") as written:
                    os.fsync(written.fileno())  # or a power cut could leave the new name on an empty file
            draft.replace(path)
    finally:
        _delete(draft)


def write_text(path: Path, text: str) -> None:
    """As UTF-8, with escapes for any bytes of a file's name that are not text."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    """JSON that any reader accepts."""
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def discard(folder: Path) -> None:
    """Delete a folder, if it is there, without leaving half of it under its name."""
    _delete(draft := _draft_of(folder))
    if folder.exists():
        _delete(folder.rename(draft))


def read_stamped(file: Path, newest: int) -> dict[str, Any]:
    """A JSON object whose `format` is a version that this release can open."""
    try:
        content = json.loads(file.read_text(encoding="utf-8"))
        version = int(content["format"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is damaged, or not gaitjax's. Choose another folder.") from None
    refuse_newer(file.parent, version, newest)
    return content


def refuse_newer(folder: str | Path, version: int, newest: int) -> None:
    """Raise if what is stored in `folder` has a later format than the `newest` that this release knows."""
    if version > newest:
        raise InputError(f"{folder} has format {version}, from a newer gaitjax. Upgrade to open it.")


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

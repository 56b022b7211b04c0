"""Listing a data folder: where the frames are, and what else is there."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gaitjax.data.catalog import Reason, Skip

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm")
PICKLE_SUFFIX = ".pkl"
_SIDE_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".json", ".md")
_LITTER = ("thumbs.db", "desktop.ini", "__macosx")


class Leaf(NamedTuple):
    """A folder that holds images, or pickles. Names are not kept: OU-MVLP has 19 million."""

    path: str
    pickled: bool
    first_name: str
    files: int
    stamp: str


class Tree(NamedTuple):
    leaves: list[Leaf]
    side_files: dict[str, str]
    skipped: list[Skip]


def scan(root: Path) -> Tree:
    """Walk every folder under `root` once, following links, in an order that does not depend on the file system."""
    tree, seen, pending = Tree([], {}, []), set(), [str(root)]
    while pending:
        folder = pending.pop()
        try:
            status, listing = Path(folder).stat(), entries(folder)
        except OSError:
            tree.skipped.append(Skip(folder, Reason.unreadable_folder.name))
            continue
        if (status.st_dev, status.st_ino) in seen:
            tree.skipped.append(Skip(folder, Reason.linked_twice.name))
            continue
        seen.add((status.st_dev, status.st_ino))
        if not listing:
            tree.skipped.append(Skip(folder, Reason.empty_folder.name))
        images, pickles, folders = [], [], []
        for entry in listing:
            name = entry.name.lower()
            if entry.is_dir():
                folders.append(entry.path)
            elif name.endswith(IMAGE_SUFFIXES):
                images.append(entry)
            elif name.endswith(PICKLE_SUFFIX):
                pickles.append(entry)
            elif Path(name).suffix in _SIDE_SUFFIXES:
                tree.side_files.setdefault(name, entry.path)
            else:
                tree.skipped.append(Skip(entry.path, Reason.unknown_file.name))
        if files := pickles or images:
            tree.leaves.append(Leaf(folder, bool(pickles), files[0].name, len(files), stamp(files)))
        pending += reversed(folders)
    return tree


def entries(folder: str) -> list[os.DirEntry]:
    """A folder's entries by name, without what operating systems leave behind."""
    with os.scandir(folder) as listing:
        kept = [entry for entry in listing if not entry.name.startswith(".") and entry.name.lower() not in _LITTER]
    return sorted(kept, key=lambda entry: entry.name)


def files_in(folder: str, suffixes: str | tuple[str, ...]) -> list[os.DirEntry]:
    """The files of some kinds, with `2.png` before `10.png`."""
    files = [entry for entry in entries(folder) if entry.name.lower().endswith(suffixes) and not entry.is_dir()]
    return sorted(files, key=lambda entry: re.sub(r"\d+", lambda number: number[0].zfill(24), entry.name.lower()))


def stamp(files: Iterable[os.DirEntry]) -> str:
    """A digest of names, sizes and modification times."""
    digest = hashlib.blake2b(digest_size=8)
    for entry in files:
        status = entry.stat(follow_symlinks=entry.is_file())  # a broken link is reported when it is read
        digest.update(f"{entry.name!a} {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()

"""Listing a data folder: where the frames are, and what else is there."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gaitjax.data.catalog import Reason, Skip, Storage, rough_frames

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm")
VIDEO_SUFFIXES = (".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")
PICKLE_SUFFIX = ".pkl"
CONTACT_SHEET = "contact_sheet"  # which `gaitjax silhouettes` writes beside its walks, and which is no frame
_SHEET_NAME = re.compile(rf"{CONTACT_SHEET}(_\d+)?\.png")
_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".json", ".md")
_LITTER = ("thumbs.db", "desktop.ini", "__macosx")


class Leaf(NamedTuple):
    """A folder that holds images or pickles, or one video. Names are not kept: OU-MVLP has 19 million."""

    path: str
    storage: Storage
    first_name: str
    files: int
    stamp: str

    @property
    def frames(self) -> int:
        """Roughly how much of the data is here."""
        return rough_frames(self.storage, self.files)

    @property
    def place(self) -> str:
        """The path that names the walk: a video stands where a folder of its frames would."""
        return self.path.rpartition(".")[0] if self.storage == "video" else self.path


class Tree(NamedTuple):
    """`texts` are the files that could be lists or notes."""

    leaves: list[Leaf]
    texts: list[Path]
    skipped: list[Skip]


def scan(root: Path) -> Tree:
    """Walk every folder under `root` once, following links, in an order that does not depend on the file system."""
    if root.is_file():
        return Tree([_video(root)], [], [])
    tree, pending = Tree([], [], []), [str(root)]
    seen = set(map(_identity, root.resolve().parents))  # a link upwards would bring in all that lies beside the data
    while pending:
        folder = pending.pop()
        try:
            identity, listing = _identity(Path(folder)), entries(folder)
        except OSError:
            tree.skipped.append(Skip(folder, Reason.unreadable_folder.name))
            continue
        if identity in seen:
            tree.skipped.append(Skip(folder, Reason.linked_twice.name))
        elif not listing:
            tree.skipped.append(Skip(folder, Reason.empty_folder.name))
        else:
            pending += reversed(_sort_into(tree, folder, listing))
        seen.add(identity)
    return tree


def _sort_into(tree: Tree, folder: str, listing: list[os.DirEntry]) -> list[str]:
    """Add one folder's files to the tree, and return its subfolders."""
    images, pickles, folders, others = [], [], [], []
    for entry in listing:
        name = entry.name.lower()
        if _is_broken(entry):
            tree.skipped.append(Skip(entry.path, Reason.broken_link.name))
        elif entry.is_dir():
            folders.append(entry.path)
        elif _SHEET_NAME.fullmatch(name):
            continue
        elif name.endswith(IMAGE_SUFFIXES):
            images.append(entry)
        elif name.endswith(PICKLE_SUFFIX):
            pickles.append(entry)
        elif name.endswith(VIDEO_SUFFIXES):
            tree.leaves.append(_video(entry))
        elif Path(name).suffix in _TEXT_SUFFIXES:
            tree.texts.append(Path(entry.path))
        else:
            others.append(entry)
    # A preview beside a pickle is not the walk, and nor is a pickle of notes among the frames.
    files, strays = (pickles, images) if len(pickles) >= len(images) else (images, pickles)
    if files:
        tree.leaves.append(
            Leaf(folder, "pickle" if files is pickles else "frames", files[0].name, len(files), stamp(files))
        )
    tree.skipped.extend(Skip(entry.path, Reason.unknown_file.name) for entry in others + strays)
    return folders


def _video(file: os.DirEntry | Path) -> Leaf:
    return Leaf(os.fspath(file), "video", file.name, 1, stamp([file]))


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def _is_broken(entry: os.DirEntry) -> bool:
    try:
        return not (entry.is_file() or entry.is_dir())
    except OSError:  # a link to itself
        return True


def entries(folder: str) -> list[os.DirEntry]:
    """A folder's entries by name, without what operating systems leave behind."""
    with os.scandir(folder) as listing:
        kept = [entry for entry in listing if not entry.name.startswith(".") and entry.name.lower() not in _LITTER]
    return sorted(kept, key=lambda entry: entry.name)


def files_in(folder: str, suffixes: str | tuple[str, ...]) -> list[os.DirEntry]:
    """The files of some kinds, with `2.png` before `10.png`."""
    named = (entry for entry in entries(folder) if entry.name.lower().endswith(suffixes))
    files = [
        entry for entry in named if not (_SHEET_NAME.fullmatch(entry.name) or _is_broken(entry)) and entry.is_file()
    ]
    return sorted(files, key=lambda entry: re.sub(r"\d+", lambda number: number[0].zfill(24), entry.name.lower()))


def stamp(files: Iterable[os.DirEntry | Path]) -> str:
    """A digest of names, sizes and modification times."""
    digest = hashlib.blake2b(digest_size=8)
    for entry in files:
        status = entry.stat()
        digest.update(f"{entry.name!a} {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()

"""Listing a data folder: where the frames are, and what else is there."""

import hashlib
import io
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gaitjax.data.catalog import Reason, Skip, Storage, rough_frames

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm")
VIDEO_SUFFIXES = (".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")
PICKLE_SUFFIX = ".pkl"
ARCHIVE_SUFFIXES = (".zip", ".7z", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ARCHIVE_ENDING = f"(?i:{'|'.join(map(re.escape, ARCHIVE_SUFFIXES))})(?=/|$)"
CONTACT_SHEET = "contact_sheet"  # which `gaitjax silhouettes` writes beside its walks, and which is no frame
_SHEET_NAME = re.compile(rf"{CONTACT_SHEET}(_\d+)?\.png")
_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".json", ".md")
_LITTER = ("thumbs.db", "desktop.ini", "__macosx")

type Kind = Literal["frames", "pickle", "video", "archive", "text", "sheet", "other", "folder", "link", "unsafe"]
type Appearance = Literal["silhouettes", "photographs"] | None


class Held(io.BytesIO):
    """A file from an archive, in memory. Like a folder's entry it has a `name` and a `path`."""

    def __init__(self, path: str, content: bytes) -> None:
        super().__init__(content)
        self.path, self.name = path, path.rpartition("/")[2]


type File = os.DirEntry | Held
type HeldFiles = Sequence[Held] | None
"""A walk's files if they come from an archive, and None if they are to be read from the disk."""


class Leaf(NamedTuple):
    """A folder that holds images or pickles, or one video. Names are not kept: OU-MVLP has 19 million.

    One in an `archive` cannot be looked into again, and so brings its `appearance`, and the `names` of any GEIs.
    """

    path: str
    storage: Storage
    first_name: str
    files: int
    stamp: str
    archive: str = ""
    appearance: Appearance = None
    names: Sequence[str] = ()

    @property
    def frames(self) -> int:
        """Roughly how much of the data is here."""
        return rough_frames(self.storage, self.files)

    def place(self, root: str = "", *, merged: bool = True) -> str:
        """The path that names the walk: a video stands where a folder of its frames would.

        An archive stands for a folder of its name. If `merged`, so does one that holds that folder, unless it is
        the `root`.
        """
        path = self.path.rpartition(".")[0] if self.storage == "video" else self.path
        if not self.archive:
            return path
        above = root or self.archive.rpartition("/")[0]
        repeat = r"(\1(?=/|$))?" * merged
        return above + re.sub(rf"(/[^/]+?){ARCHIVE_ENDING}{repeat}", r"\1", path.removeprefix(above))


class Tree(NamedTuple):
    """`texts` are the files that could be lists or notes. `archives` have not been looked into."""

    leaves: list[Leaf]
    texts: list[Path]
    skipped: list[Skip]
    archives: list[str]


def scan(root: Path) -> Tree:
    """Walk every folder under `root` once, following links, in an order that does not depend on the file system."""
    tree, pending = Tree([], [], [], []), deque([str(root)])
    if root.is_file():
        is_archive = kind_of(root.name) == "archive"
        return tree._replace(archives=[str(root)]) if is_archive else tree._replace(leaves=[_video(root)])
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
            # Links wait until last, so that a folder keeps its own name beside a shortcut such as "latest".
            inside = _sort_into(tree, folder, listing)
            pending.extend(entry.path for entry in reversed(inside) if not entry.is_symlink())
            pending.extendleft(entry.path for entry in inside if entry.is_symlink())
        seen.add(identity)
    return tree


def with_archives(tree: Tree, scan_archive: Callable[[str], Tree]) -> Tree:
    """The tree and what its archives hold. Beside unpacked walks they are taken for copies, and are not opened."""
    if sum(leaf.frames for leaf in tree.leaves) > len(tree.archives) + 2:  # fewer are a preview or two
        inside = [Tree([], [], [Skip(path, Reason.unread_archive.name) for path in tree.archives], [])]
    else:
        inside = list(map(scan_archive, tree.archives))
    parts = [tree, *inside]
    leaves, texts = [leaf for part in parts for leaf in part.leaves], [text for part in parts for text in part.texts]
    return Tree(leaves, texts, [skip for part in parts for skip in part.skipped], [])


def archive_of(path: str) -> str | None:
    """The archive on disk that a path leads into, as data.zip/ann/1.png does, or None."""
    return next(
        (file for found in re.finditer(ARCHIVE_ENDING, path) if Path(file := path[: found.end()]).is_file()), None
    )


def unpacked_name(name: str) -> str:
    """The name of the folder that an archive stands for, and any other name as it is."""
    return re.sub(ARCHIVE_ENDING, "", name)


def kind_of(name: str) -> Kind:
    """What an ordinary file is, by its name."""
    name = name.lower()
    if name.endswith(IMAGE_SUFFIXES):
        return "sheet" if _SHEET_NAME.fullmatch(name) else "frames"
    if name.endswith(PICKLE_SUFFIX):
        return "pickle"
    if name.endswith(VIDEO_SUFFIXES):
        return "video"
    return "archive" if name.endswith(ARCHIVE_SUFFIXES) else "text" if Path(name).suffix in _TEXT_SUFFIXES else "other"


def storage_of(images: int, pickles: int) -> Storage:
    """A preview beside a pickle is not the walk, and nor is a pickle of notes among the frames."""
    return "pickle" if pickles >= images else "frames"


def _sort_into(tree: Tree, folder: str, listing: list[os.DirEntry]) -> list[os.DirEntry]:
    """Add one folder's files to the tree, and return its subfolders."""
    images, pickles, folders, others = [], [], [], []
    for entry in listing:
        match "link" if _is_broken(entry) else "folder" if entry.is_dir() else kind_of(entry.name):
            case "link":
                tree.skipped.append(Skip(entry.path, Reason.broken_link.name))
            case "folder":
                folders.append(entry)
            case "frames":
                images.append(entry)
            case "pickle":
                pickles.append(entry)
            case "video":
                tree.leaves.append(_video(entry))
            case "archive":
                tree.archives.append(entry.path)
            case "text":
                tree.texts.append(Path(entry.path))
            case "other":
                others.append(entry)
    storage = storage_of(len(images), len(pickles))
    files, strays = (pickles, images) if storage == "pickle" else (images, pickles)
    if files:
        tree.leaves.append(Leaf(folder, storage, files[0].name, len(files), stamp(files)))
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


def is_litter(name: str) -> bool:
    """Whether a file or folder is one that operating systems leave behind."""
    return name.startswith(".") or name.lower() in _LITTER


def entries(folder: str) -> list[os.DirEntry]:
    """A folder's entries by name, without the litter."""
    with os.scandir(folder) as listing:
        return sorted((entry for entry in listing if not is_litter(entry.name)), key=lambda entry: entry.name)


def files_in(folder: str, suffixes: str | tuple[str, ...], held: HeldFiles = None) -> list[File]:
    """The files of some kinds, with `2.png` before `10.png`."""
    files: list[File] = sorted(held or (), key=lambda file: file.name)
    if held is None:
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

"""Listing an archive as if it were a folder. The list is kept in the cache, since a tar must be read through for it."""

import hashlib
import json
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gaitjax import runtime
from gaitjax.data import appearance, tables, tree
from gaitjax.data.catalog import MOST_PIXELS, SIMULATED_MARKER, Reason, Skip, Storage
from gaitjax.data.conventions import OFFICIAL_PARTITIONS, PARTITION_FILE
from gaitjax.data.labels import LABEL_FILE, OFFICIAL_LABELS
from gaitjax.data.members import MOST_BYTES, Archive, Member
from gaitjax.errors import InputError
from gaitjax.files import holding, write_text

_FORMAT = 1
_OFFICIAL = [name for table in (OFFICIAL_LABELS, OFFICIAL_PARTITIONS) for names in table.values() for name in names]
_LISTS = {name.lower() for name in (LABEL_FILE, PARTITION_FILE, *_OFFICIAL)}
_SKIPPED = {"other": Reason.unknown_file, "link": Reason.broken_link}
_LARGEST_IMAGE = 8 * MOST_PIXELS + (1 << 20)  # four channels of 16 bits, uncompressed
_SAMPLE_GROWTH = 1.25  # about 60 frames of a million are looked at
_SOLID_SAMPLE_BYTES = 1 << 26  # to reach a frame in a 7z, all before it must be decompressed


def scan(archive: str) -> tree.Tree:
    """As `tree.scan`. Of the texts, only the marker and the lists that have a usual name are noted."""
    return _kept(archive)[0]


def read_list(path: str) -> bytes | None:
    """The content of one of the texts that `scan` finds, or None if `path` is not one."""
    archive = tree.archive_of(path)
    text = _kept(archive)[1].get(path) if archive else None
    return None if text is None else text.encode("latin-1")


def _kept(archive: str) -> tuple[tree.Tree, dict[str, str]]:
    stamp = tree.stamp([Path(archive)])
    file = runtime.cache_folder() / "archives" / f"{hashlib.sha256(os.fsencode(archive)).hexdigest()[:32]}.json"
    with suppress(OSError, ValueError, TypeError):
        key, leaves, texts, skipped, lists = json.loads(file.read_bytes())
        if key == [_FORMAT, stamp]:
            leaves, skipped = [tree.Leaf(*leaf) for leaf in leaves], [Skip(*skip) for skip in skipped]
            return tree.Tree(leaves, list(map(Path, texts)), skipped, []), lists
    lister = _Lister(archive, stamp)
    with Path(archive).open("rb") as opened:
        found = lister.scan(Archive(archive, opened))
    kept = [[_FORMAT, stamp], found.leaves, list(map(str, found.texts)), found.skipped, lister.lists]
    with holding(file.parent):
        write_text(file, json.dumps(kept))
    return found, lister.lists


@dataclass(slots=True)
class _Files:
    """One folder's images, or its pickles."""

    count: int = 0
    size: int = 0
    first_name: str = ""
    appearance: tree.Appearance = None
    names: list[str] = field(default_factory=list)


class _Lister:
    """What an archive shares with those inside it."""

    def __init__(self, path: str, stamp: str) -> None:
        self._path, self._stamp = path, stamp
        self.lists: dict[str, str] = {}
        self._images, self._next_sample = 0, 0.0
        self._appearance: tree.Appearance = None

    def scan(self, archive: Archive) -> tree.Tree:
        found, passed = tree.Tree([], [], [], []), 0
        files: dict[tuple[str, Storage], _Files] = defaultdict(_Files)
        inner: dict[str, tree.Tree] = {}
        fault: InputError | None = None
        folders, filled = set(), set()
        for member in archive.members():
            filled.add(member.folder)
            passed += member.entry.size
            match member.kind:
                case "frames" | "pickle":
                    if member.kind == "frames":
                        self._sample(archive, member, passed)
                    self._add(files[member.folder, member.kind], archive, member)
                case "video":
                    found.leaves.append(tree.Leaf(member.path, "video", member.name, 1, self._stamp, self._path))
                case "folder":
                    folders.add(member.path)
                case "archive":
                    found.archives.append(member.path)
                    try:
                        if not fault:
                            inner[member.path] = self.scan(archive.inner(member))
                    except InputError as error:  # which matters only if there are no walks beside it
                        fault = error
                case "text" if member.name == SIMULATED_MARKER or member.name.lower() in _LISTS:
                    self._keep(archive, member)
                    found.texts.append(Path(member.path))
                case "unsafe":
                    found.skipped.append(Skip(archive.path, Reason.unsafe_name.name, 1, ascii(member.name)))
                case "other" | "link":
                    found.skipped.append(Skip(member.path, _SKIPPED[member.kind].name))
        filled |= {str(above) for folder in filled for above in Path(folder).parents}
        found.skipped.extend(Skip(folder, Reason.empty_folder.name) for folder in sorted(folders - filled))
        for folder in sorted({folder for folder, _ in files}):
            self._add_leaf(found, folder, files[folder, "frames"], files[folder, "pickle"])

        def listed(path: str) -> tree.Tree:
            if fault:
                raise fault
            return inner[path]

        return tree.with_archives(found, listed)

    def _sample(self, archive: Archive, member: Member, passed: int) -> None:
        """A folder is taken to look like the last frame that was looked at, which spares another pass."""
        if member.entry.size > _LARGEST_IMAGE:
            raise archive.too_large(f"{member.name!a} is over the limit of {_LARGEST_IMAGE >> 20} MB an image")
        self._images += 1
        if self._images >= self._next_sample and not (archive.is_solid and passed > _SOLID_SAMPLE_BYTES):
            self._next_sample = self._images * _SAMPLE_GROWTH
            self._appearance = appearance.of_image(tree.Held(member.path, archive.read(member))) or self._appearance

    def _add(self, files: _Files, archive: Archive, member: Member) -> None:
        files.count += 1
        files.first_name, files.appearance = min(files.first_name or member.name, member.name), self._appearance
        # Each image is a walk only in the layouts of ready-made GEIs, which say so in one of the last two folders.
        if "GEI" in member.folder and "GEI" in "/".join(member.folder.split("/")[-2:]):
            files.names.append(member.name)
        files.size += member.entry.size
        if files.size > MOST_BYTES:
            raise archive.too_large(f"{member.folder} is over the limit of {MOST_BYTES >> 30} GB a folder")

    def _keep(self, archive: Archive, member: Member) -> None:
        if member.entry.size + sum(map(len, self.lists.values())) > tables.LARGEST_BYTES:
            raise archive.too_large(f"its lists of people are over the limit of {tables.LARGEST_BYTES >> 20} MB")
        self.lists[member.path] = archive.read(member).decode("latin-1")

    def _add_leaf(self, found: tree.Tree, folder: str, images: _Files, pickles: _Files) -> None:
        storage = tree.storage_of(images.count, pickles.count)
        files, strays = (pickles, images) if storage == "pickle" else (images, pickles)
        plain = tree.Leaf(folder, storage, files.first_name, files.count, self._stamp, self._path)
        found.leaves.append(plain._replace(appearance=files.appearance, names=files.names))
        if strays.count:
            found.skipped.append(Skip(f"{folder}/{strays.first_name}", Reason.unknown_file.name, strays.count))

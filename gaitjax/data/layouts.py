"""Recognising how a folder is laid out, and so which person, sequence and view each walk belongs to."""

import os
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gaitjax.data import tree
from gaitjax.data.catalog import SIMULATED_MARKER, Catalog, Reason, Skip, Walk
from gaitjax.errors import InputError


class Layout(NamedTuple):
    """`pattern` matches the end of a walk's path: its folder or, where `gei`, its one image.

    The layout is chosen when at least `share` of the folders match. A pattern that nobody would use by chance
    needs few, which lets OU-MVLP's silhouettes and GEIs lie side by side.
    """

    dataset: str
    pattern: str
    gei: bool = False
    share: float = 0.0


LAYOUTS = {
    "ou_mvlp": Layout("ou_mvlp", r"Silhouette_(?P<view>\d{3})-(?P<sequence>\d\d)/(?P<subject>\d{5})"),
    "ou_mvlp_gei": Layout("ou_mvlp", r"(?P<view>\d{3})-(?P<sequence>\d\d)/(?P<subject>\d{5})\.\w+", gei=True),
    "oulp_age": Layout("oulp_age", r"GEI/(?P<subject>\d{8})\.\w+", gei=True),
    "casia_b": Layout("casia_b", r"(?P<subject>\d{3})/(?P<sequence>(nm|bg|cl)-\d\d)/(?P<view>\d{3})", share=0.8),
    "casia_a": Layout("casia_a", r"(?P<subject>[a-z]+)/(?P<view>00|45|90)_(?P<sequence>[1-4])", share=0.95),
    "tum_gaid": Layout("tum_gaid", r"(?P<subject>p\d{3})/(?P<sequence>[nbs]\d\d)", share=0.95),
}
_OU_MVLP_PICKLES = Layout("ou_mvlp", r"(?P<subject>\d{5})/(?P<sequence>0[01])/(?P<view>\d{3})", share=0.95)
_OWN_FOLDERS = "folders"


def survey(path: str | Path, layout: str = "auto") -> Catalog:
    """List the walks under `path`. `layout` is "auto", "folders", or a key of `LAYOUTS`."""
    if layout not in (choices := ("auto", _OWN_FOLDERS, *LAYOUTS)):
        raise InputError(f"data.layout is {layout!r}. Choose from {', '.join(choices)}.")
    # Links are not resolved, because the names that the user gave them may be the people's.
    root = Path(os.path.normpath(Path(path).expanduser().absolute()))
    if not str(path).strip() or not root.exists():
        raise InputError(f"The data path {str(path)!r} does not exist. Give the folder that holds the silhouettes.")
    if not root.is_dir():
        raise InputError(f"{root} is a file. Give the folder that holds the silhouettes, unpacking any archive first.")
    leaves, side_files, skipped = tree.scan(root)
    if not leaves:
        raise InputError(f"{root} holds no silhouettes. Expected images or OpenGait pickles in person/walk folders.")

    name, known = _recognise(leaves) if layout == "auto" else (layout, LAYOUTS.get(layout))
    names = [_names(known, leaf) for leaf in leaves] if known else _own_names(root, leaves)
    walks = []
    for leaf, found in zip(leaves, names, strict=True):
        if found is None:
            skipped.append(Skip(leaf.path, Reason.outside_layout.name))
        elif known and known.gei:
            walks += _gei_walks(known, leaf, skipped)
        else:
            walks.append(Walk(*found, leaf.path, "pickle" if leaf.pickled else "frames", leaf.files, leaf.stamp))
    if not walks:
        raise InputError(f"Nothing in {root} follows the layout {name}. Leave data.layout at auto to have it found.")
    _refuse_repeats(walks := sorted(walks))
    # Given one person's folder, or the GEI folder, the dataset's own files lie further up.
    for file in _OFFICIAL_FILES:
        if (root.parent / file).is_file():
            side_files.setdefault(file.lower(), str(root.parent / file))
    simulated = SIMULATED_MARKER.lower() in side_files or any((up / SIMULATED_MARKER).is_file() for up in root.parents)
    layout = "opengait" if walks[0].storage == "pickle" else name
    return Catalog(known.dataset if known else _OWN_FOLDERS, layout, str(root), simulated, walks, skipped, side_files)


_OFFICIAL_FILES = (
    "subject_info_OUMVLP.csv",
    "ID_list.csv",
    "Age_gender_info.csv",
    "GEI_IDList_train.txt",
    "GEI_IDList_test.txt",
)


def _recognise(leaves: list[tree.Leaf]) -> tuple[str, Layout | None]:
    for name, layout in [*LAYOUTS.items(), ("ou_mvlp", _OU_MVLP_PICKLES)]:
        if sum(_names(layout, leaf) is not None for leaf in leaves) > layout.share * len(leaves):
            return name, layout
    return _OWN_FOLDERS, None


def _names(layout: Layout, leaf: tree.Leaf) -> tuple[str, str, str] | None:
    path = Path(leaf.path, leaf.first_name) if layout.gei else Path(leaf.path)
    found = re.search(f"/{layout.pattern}$", path.as_posix())
    return (found["subject"], *(found.groupdict().get(key, "") for key in ("sequence", "view"))) if found else None  # type: ignore[return-value]


def _gei_walks(layout: Layout, leaf: tree.Leaf, skipped: list[Skip]) -> list[Walk]:
    walks = []
    for entry in tree.files_in(leaf.path, tree.IMAGE_SUFFIXES):
        if found := _names(layout, leaf._replace(first_name=entry.name)):
            walks.append(Walk(*found, entry.path, "gei", 1, tree.stamp([entry])))
        else:
            skipped.append(Skip(entry.path, Reason.unknown_file.name))
    return walks


def _own_names(root: Path, leaves: list[tree.Leaf]) -> list[tuple[str, str, str] | None]:
    """person, person/walk or person/walk/view, below any folders that only wrap the data."""
    paths = [Path(leaf.path).relative_to(root).parts or (root.name,) for leaf in leaves]
    depth = Counter(map(len, paths)).most_common(1)[0][0]
    usual = [parts for parts in paths if len(parts) == depth]
    # One top folder over two levels is a wrapper, unless the last level is angles: then it is one person.
    angles = all(parts[-1].isdecimal() and (int(parts[-1]) % 15 == 0 or int(parts[-1]) % 18 == 0) for parts in usual)
    wrappers = len(os.path.commonprefix(usual))  # noqa: RUF071  (tuples of names, not text)
    wrappers = max(depth - 3, min(wrappers, depth - (3 if angles else 2)), 0)
    return [(*parts[wrappers:], "", "")[:3] if len(parts) == depth else None for parts in paths]  # type: ignore[misc]


def _refuse_repeats(walks: list[Walk]) -> None:
    for first, second in pairwise(walks):
        if first[:3] == second[:3]:
            raise InputError(f"{first.path} and {second.path} are the same person, walk and view. Keep one of them.")

"""Recognising how a folder is laid out, and so which person, sequence and view each walk belongs to."""

import os
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gaitjax.data import appearance, folders, side_files, tree
from gaitjax.data.catalog import SIMULATED_MARKER, Catalog, Reason, Skip, Walk, describe_skipped
from gaitjax.errors import InputError


class Layout(NamedTuple):
    """`pattern` matches the end of a walk's path: its folder, its video less the suffix or, where `gei`, its image.

    The layout is chosen when more than `share` of the frames match. It brings its dataset's split with it, so
    a pattern admits only names that the dataset has. One that nobody would use by chance needs no share.
    """

    dataset: str
    pattern: str
    gei: bool = False
    share: float = 0.9


def _one_of(numbers: Iterable[int]) -> str:
    return "|".join(f"{number:03d}" for number in numbers)


_OU_VIEW = f"(?P<view>{_one_of([*range(0, 91, 15), *range(180, 271, 15)])})"
_CASIA_B_VIEW = f"(?P<view>{_one_of(range(0, 181, 18))})"
_OU_SEQUENCE, _OU_SUBJECT = "(?P<sequence>0[01])", r"(?P<subject>\d{5})"
LAYOUTS = {
    "ou_mvlp": Layout("ou_mvlp", rf"Silhouette_(?P<view>\d\d\d)-(?P<sequence>\d\d)/{_OU_SUBJECT}", share=0),
    "ou_mvlp_gei": Layout(
        "ou_mvlp", rf"[^/]*GEI[^/]*/{_OU_VIEW}-{_OU_SEQUENCE}/{_OU_SUBJECT}\.\w+", gei=True, share=0.5
    ),
    "ou_mvlp_by_person": Layout("ou_mvlp", f"{_OU_SUBJECT}/{_OU_SEQUENCE}/{_OU_VIEW}"),
    "oulp_age": Layout("oulp_age", r"GEI/(?P<subject>\d{8})\.\w+", gei=True, share=0.5),
    "casia_b": Layout(
        "casia_b", rf"(?P<subject>0\d\d|1[01]\d|12[0-4])[/-](?P<sequence>nm-0[1-6]|(bg|cl)-0[12])[/-]{_CASIA_B_VIEW}"
    ),
    "casia_a": Layout("casia_a", "(?P<subject>[a-z]{2,3})/(?P<view>00|45|90)_(?P<sequence>[1-4])"),
    "tum_gaid": Layout("tum_gaid", r"(?P<subject>p([0-2]\d\d|30[0-5]))/(?P<sequence>n0[1-9]|n1[0-2]|[bs]0[1-4])"),
}
_OWN_FOLDERS = "folders"
_LEAST_FOOTAGE = 0.1  # beside silhouettes; less is a preview or two
_EMPTY_SCENE = re.compile(r"/\d{3}-bkgrd-\d{3}$")
_TUM_GAID_COLOUR = re.compile(f"(.*/)image/{LAYOUTS['tum_gaid'].pattern}$")


class FootageError(InputError):
    """Videos or photographs were given where silhouettes are needed."""

    def __init__(self, root: Path, found: str) -> None:
        super().__init__(
            f"{root} holds {found}, where silhouettes are needed. Give a folder of silhouettes, or train on colour "
            "frames with --config.images.kind=rgb."
        )


class SilhouetteError(InputError):
    """Silhouettes were given where videos or photographs are needed."""

    def __init__(self, root: Path, found: str) -> None:
        super().__init__(
            f"{root} holds {found}, where images.kind=rgb needs videos or photographs. Give those, or train with "
            "--config.images.kind=frames or an energy image such as gei."
        )


def survey(path: str | Path, layout: str = "auto", colour: bool = False) -> Catalog:
    """List the walks under `path`: its silhouettes or, if `colour`, its videos and folders of photographs.

    `layout` is "auto", "folders", or a key of `LAYOUTS`. `path` may be an archive or, in colour, one video.
    """
    if layout not in (choices := ("auto", _OWN_FOLDERS, *LAYOUTS)):
        raise InputError(f"data.layout is {layout!r}. Choose from {', '.join(choices)}.")
    # Links are not resolved, because the names that the user gave them may be the people's.
    root = Path(os.path.normpath(Path(path).expanduser().absolute()))
    wanted = "videos or photographs" if colour else "silhouettes"
    if not str(path).strip() or not root.exists():
        raise InputError(f"The data path {str(path)!r} does not exist. Give the folder that holds the {wanted}.")
    if not root.is_dir() and not (root.is_file() and tree.kind_of(root.name) in ("video", "archive")):
        workbook = root.suffix.lower() in (".xls", ".xlsx", ".ods")
        remedy = "Save a workbook as CSV UTF-8" if workbook else "Unpack any archive that is not a zip, 7z or tar"
        raise InputError(f"{root} is a file. {remedy}, and give the folder that holds the {wanted}.")
    leaves, texts, skipped, _ = tree.with_archives(tree.scan(root), _scan_archive)
    leaves = _footage(root, leaves, skipped) if colour else _silhouettes(root, leaves, skipped)
    if not leaves:
        expected = "person/walk.mp4, or images" if colour else "images or OpenGait pickles"
        notes = describe_skipped(skip for skip in skipped if skip.reason == Reason.unsafe_name.name)
        raise InputError(" ".join([f"{root} holds no {wanted}. Expected {expected} in person/walk folders.", *notes]))

    name, known = _recognise(leaves) if layout == "auto" else (layout, LAYOUTS.get(layout))
    from_geis = known and known.gei
    if colour and from_geis:
        raise SilhouetteError(root, "ready-made GEIs")
    if not colour and not from_geis and appearance.of_leaves(leaves) == "photographs":
        raise FootageError(root, "photographs")
    names, groups = ([_names(known, leaf) for leaf in leaves], []) if known else folders.read_levels(root, leaves)
    walks = []
    for leaf, found in zip(leaves, names, strict=True):
        if found is None:
            skipped.append(Skip(leaf.path, Reason.outside_layout.name))
        elif known and known.gei:
            walks += _gei_walks(known, leaf, skipped)
        else:
            walks.append(Walk(*found, leaf.path, leaf.storage, leaf.files, leaf.stamp))
    if not walks:
        raise InputError(f"Nothing in {root} follows the layout {name}. Leave data.layout at auto to have it found.")
    _refuse_repeats(walks := sorted(walks))
    dataset = known.dataset if known else _OWN_FOLDERS
    lists = side_files.applicable(root, dataset, walks, texts, skipped)
    # Wherever the marker lies, some of the walkers are simulated, and no result may pass for one on people.
    above = (folder / SIMULATED_MARKER for folder in (*root.parents, *root.resolve().parents))
    simulated = any(path.name == SIMULATED_MARKER for path in (*texts, *filter(Path.is_file, above)))
    layout = "opengait" if all(walk.storage == "pickle" for walk in walks) else name
    return Catalog(dataset, layout, str(root), simulated, walks, skipped, lists, groups)


def _scan_archive(path: str) -> tree.Tree:
    from gaitjax.data import listing  # here, so that a plain folder does not wait for the archive libraries

    return listing.scan(path)


def _silhouettes(root: Path, leaves: list[tree.Leaf], skipped: list[Skip]) -> list[tree.Leaf]:
    videos, others = ([leaf for leaf in leaves if (leaf.storage == "video") is wanted] for wanted in (True, False))
    if videos and len(videos) >= sum(leaf.files for leaf in others):
        raise FootageError(root, "video")
    skipped += [Skip(leaf.path, Reason.unknown_file.name) for leaf in videos]
    return others


def _footage(root: Path, leaves: list[tree.Leaf], skipped: list[Skip]) -> list[tree.Leaf]:
    """The videos and the folders of photographs, without what the datasets keep beside their walks."""
    if tops := {found[1] for leaf in leaves if (found := _TUM_GAID_COLOUR.match(leaf.path))}:
        # TUM-GAID's depth and audio folders repeat the names of the walks.
        beside, inside = tuple(tops), tuple(f"{top}image/" for top in tops)
        leaves = [leaf for leaf in leaves if leaf.path.startswith(inside) or not leaf.path.startswith(beside)]
        skipped[:] = [skip for skip in skipped if skip.path.startswith(inside) or not skip.path.startswith(beside)]
    photographs = appearance.of_leaves([leaf for leaf in leaves if leaf.storage == "frames"]) != "silhouettes"
    kinds = ("video", "frames") if photographs else ("video",)
    footage, others = ([leaf for leaf in leaves if (leaf.storage in kinds) is wanted] for wanted in (True, False))
    if others and sum(leaf.frames for leaf in footage) < _LEAST_FOOTAGE * sum(leaf.frames for leaf in others):
        raise SilhouetteError(root, "silhouettes")
    skipped += [Skip(leaf.path, Reason.not_colour.name) for leaf in others]
    return [
        leaf if leaf.storage == "video" else leaf._replace(storage="photos")
        for leaf in footage
        if not _EMPTY_SCENE.search(leaf.place())
    ]


def _recognise(leaves: list[tree.Leaf]) -> tuple[str, Layout | None]:
    frames = sum(leaf.frames for leaf in leaves)
    for name, layout in LAYOUTS.items():
        if sum(leaf.frames for leaf in leaves if _names(layout, leaf)) > layout.share * frames:
            return name, layout
    return _OWN_FOLDERS, None


def _names(layout: Layout, leaf: tree.Leaf) -> folders.Names | None:
    path = f"{leaf.place()}/{leaf.first_name}" if layout.gei else leaf.place()
    if found := re.search(f"/{layout.pattern}$", path.replace(os.sep, "/")):
        return found["subject"], found.groupdict().get("sequence", ""), found.groupdict().get("view", "")
    return None


def _gei_walks(layout: Layout, leaf: tree.Leaf, skipped: list[Skip]) -> list[Walk]:
    if leaf.archive:
        stamps = dict.fromkeys(sorted(leaf.names), leaf.stamp)
    else:
        stamps = {file.name: tree.stamp([Path(file.path)]) for file in tree.files_in(leaf.path, tree.IMAGE_SUFFIXES)}
    walks = []
    for name, stamp in stamps.items():
        if found := _names(layout, leaf._replace(first_name=name)):
            walks.append(Walk(*found, f"{leaf.path}/{name}", "gei", 1, stamp))
        else:
            skipped.append(Skip(f"{leaf.path}/{name}", Reason.unknown_file.name))
    return walks


def _refuse_repeats(walks: list[Walk]) -> None:
    for first, second in pairwise(walks):
        if first[:3] == second[:3]:
            raise InputError(
                f"{first.path} and {second.path} are both read as {'/'.join(filter(None, first[:3]))}. "
                "Keep one of them, or arrange the folders as person/walk/view."
            )

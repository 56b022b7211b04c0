"""What a dataset holds, before any frame is read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Literal, NamedTuple

from gaitjax.errors import InputError

SIMULATED_MARKER = "SIMULATED"
"""A file of this name in a data folder marks every result from it as simulated."""

SIZES = range(16, 513)
"""The heights in pixels that silhouettes can be aligned to."""

MOST_PIXELS = 4096 * 4096
"""The largest frame that is decoded."""

COLOUR_FRAMES = 16
"""The most frames that are kept of a walk in colour."""

Storage = Literal["frames", "pickle", "gei", "simulated", "photos", "video", "simulated_colour"]

COLOUR: tuple[Storage, ...] = ("photos", "video", "simulated_colour")
"""The storages whose records are whole RGB frames, and not silhouettes."""

_FRAMES_A_FILE = 80


class Walk(NamedTuple):
    """One person walking once, from one view ("" if there is only one). `stamp` changes when its files do."""

    subject: str
    sequence: str
    view: str
    path: str
    storage: Storage
    files: int = 1
    stamp: str = ""


def rough_frames(storage: Storage, files: int) -> int:
    """About how many frames some files hold, before they are opened."""
    return files * _FRAMES_A_FILE if storage in ("pickle", "video") else files


class Reason(Enum):
    """Why something is left out: what is counted, what is wrong with it, and the remedy."""

    unknown_file = "file", "neither a frame nor a label file", "Save frames as PNG, JPEG, BMP or TIFF."
    broken_link = "file", "a broken link, or not an ordinary file", "Repair or remove it."
    unsafe_name = "file", "a name that leads out of its archive", "Pack the data again, from the folder above it."
    unread_archive = "file", "an archive beside unpacked walks", "To read it, give it or a folder of archives alone."
    second_file = "file", "a second file for one frame", "Delete it, or if it is of another walk give that a folder."
    unused_list = "file", "not a list for all of this data", "To use it, name it in data.labels or data.partition."
    empty_folder = "folder", "empty", ""
    unreadable_folder = "folder", "cannot be listed", "Check its permissions."
    linked_twice = "folder", "a link to a folder that was read already", "Remove the link."
    outside_layout = "folder", "does not follow the layout of the rest", "Move or rename it, or set data.layout."
    unreadable_frame = "frame", "not a readable image", "Replace or delete the file."
    blank_frame = "frame", "blank", ""
    cut_frame = "frame", "body cut by the image's edge, or broken", ""
    odd_size = "frame", "not of the size of the walk's other frames", "Give all frames of a walk one size."
    unreadable_walk = "walk", "not readable", "Replace or delete it."
    no_frames = "walk", "no usable frame", "The body must be whole and clear of the image's edge."
    nobody_moves = "walk", "nobody moves in the picture", "Film someone walking past a fixed camera."
    not_colour = "walk", "silhouettes among colour footage", ""
    too_short = "walk", "too few usable frames", "Record longer walks, or in a run lower data.min_frames."
    no_label = "person", "no label", "Add it to the label file."
    outside_partition = "person", "on neither side of the partition", "Add them to the partition file."
    unnamed = "walk", "its name gives no class", "Name walks like nm-01, and views like 090."
    untaught = "walk", "of a class that only test people have", "Check its name, or add such walks to train on."


class Skip(NamedTuple):
    """`amount` things at `path` were left out for the `Reason` of this name."""

    path: str
    reason: str
    amount: int = 1
    detail: str = ""


class Catalog(NamedTuple):
    """`name` is the dataset whose conventions apply. `side_files` are the label and partition files that do.

    `groups` are folders, such as sites, that lie above the people and differ between them.
    """

    name: str
    layout: str
    root: str
    simulated: bool
    walks: list[Walk]
    skipped: list[Skip]
    side_files: Sequence[str] = ()
    groups: Sequence[str] = ()


def narrow(catalog: Catalog, *, views: Iterable[str] = (), people: int = 0) -> Catalog:
    """Only some views ("90" finds "090"), if the data has any, or only this many people, evenly spread."""
    walks = catalog.walks
    if (wanted := {unpadded(view): view for view in views}) and any(walk.view for walk in walks):
        present = sorted({walk.view for walk in walks})
        if absent := [wanted[view] for view in wanted.keys() - map(unpadded, present)]:
            raise InputError(f"{catalog.root} has no view {', '.join(absent)}. Choose data.views from {present}.")
        walks = [walk for walk in walks if unpadded(walk.view) in wanted]
    subjects = sorted({walk.subject for walk in walks})
    if 0 < people < len(subjects):
        kept = {subjects[round(step * (len(subjects) - 1) / max(1, people - 1))] for step in range(people)}
        walks = [walk for walk in walks if walk.subject in kept]
    return catalog._replace(walks=walks)


def unpadded(name: str) -> str:
    """A number without its leading zeros, and any other name as it is."""
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def describe_reading(walk: Walk) -> str:
    """Which folder was taken for what, so that a reader can see a mistake."""
    levels = zip(("person", "walk", "view"), walk, strict=False)
    return f"{walk.path} is " + ", ".join(f"{level} {name}" for level, name in levels if name)


def describe_skipped(skipped: Iterable[Skip]) -> list[str]:
    """One sentence a reason, with its count, the first few paths and the remedy."""
    by_reason = defaultdict(list)
    for skip in skipped:
        by_reason[skip.reason].append(skip)
    lines = []
    for reason, skips in by_reason.items():
        unit, problem, remedy = Reason[reason].value
        total = sum(skip.amount for skip in skips)
        units = unit if total == 1 else {"person": "people"}.get(unit, unit + "s")
        shown = skips[: 3 if remedy else 1]
        paths = ", ".join(skip.path + (f" ({skip.detail})" if skip.detail else "") for skip in shown)
        more = f" and {len(skips) - len(shown):,} more" if len(skips) > len(shown) else ""
        lines.append(f"Skipped {total:,} {units}, {problem}: {paths}{more}. {remedy}".strip())
    return lines

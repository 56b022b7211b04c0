"""A user's own folders: which level holds the people, and whether the tree shows it beyond doubt."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from gaitjax.data import tree
from gaitjax.data.catalog import Catalog, describe_reading
from gaitjax.data.conventions import side_of
from gaitjax.data.labels import person_key
from gaitjax.errors import InputError

type Names = tuple[str, str, str]  # subject, sequence and view

_VIEW_WORDS = {
    *("front", "frontal", "back", "rear", "side", "left", "right", "lateral", "sagittal", "oblique", "diagonal", "top"),
    *("view", "cam", "camera", "angle", "deg", "degrees"),
}
_GROUP = re.compile(
    r"(site|lab|day|session|visit|group|part|batch|fold|view|cam|camera|(mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|males?|females?|men|women|patients|controls|healthy|normal|bag|coat|nm|bg|cl)([ _-]?\d+|[ _-][a-z])?"
)


class Reading(NamedTuple):
    """The names of each leaf, or None if it lies at another depth, and the `groups` that lie above the people."""

    names: list[Names | None]
    groups: list[str]


def read_levels(root: Path, leaves: list[tree.Leaf]) -> Reading:
    """person, person/walk or person/walk/view, at the depth of most frames and below any folders that wrap them."""
    if root.is_file() and not leaves[0].archive:
        return Reading([(root.stem, "", "")], [])
    # 01.zip/01 is the folder that the archive holds, unless 01.zip/02 lies beside it: then it is a walk.
    inside = (leaf for leaf in leaves if leaf.path != leaf.archive)
    bare = {leaf.archive for leaf in inside if leaf.place(str(root)) == leaf.place(str(root), merged=False)}
    places = (leaf.place(str(root), merged=root.is_file() or leaf.archive not in bare) for leaf in leaves)
    paths, name = [Path(place).relative_to(root).parts for place in places], root.name
    if root.is_file():  # an archive of one folder is that folder
        wrapped = all(paths) and len({parts[0] for parts in paths}) == 1
        paths, name = ([parts[1:] for parts in paths], paths[0][0]) if wrapped else (paths, tree.unpacked_name(name))
    # In person/walk/090/clip.mp4 the folders say it all.
    clips = [parts for parts, leaf in zip(paths, leaves, strict=True) if leaf.storage == "video"]
    if all(len(parts) > 3 and is_angle(parts[-2]) and not is_angle(parts[-1]) for parts in clips):
        paths = [parts[:-1] if leaf.storage == "video" else parts for parts, leaf in zip(paths, leaves, strict=True)]
    reading = _by_level(paths, leaves, name)
    if len({leaf.archive for leaf in leaves}) > 1:
        _refuse_archives_for_people(leaves, reading.names)
    return reading


def _refuse_archives_for_people(leaves: list[tree.Leaf], names: list[Names | None]) -> None:
    """monday.zip/ann/1 has the shape of ann.zip/monday/front. Read wrongly, Ann would be on both sides of a split."""
    for leaf, found in zip(leaves, names, strict=True):
        if found and found[2] and not is_angle(found[2]) and found[0] == tree.unpacked_name(Path(leaf.archive).name):
            raise InputError(
                f"{leaf.path} does not show whether the person is {found[0]} or {found[1]}. "
                "Unpack the archives into one folder, as person/walk or person/walk/view."
            )


def _by_level(paths: list[tuple[str, ...]], leaves: list[tree.Leaf], name: str) -> Reading:
    """`paths` lead from the root, which is called `name`, to each leaf."""
    frames: Counter[int] = Counter()
    for parts, leaf in zip(paths, leaves, strict=True):
        frames[len(parts)] += leaf.frames
    depth = max(sorted(frames), key=frames.__getitem__)
    usual = [parts or (name,) for parts in paths if len(parts) == depth]
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*usual, strict=True))))
    # One top folder over two levels is a wrapper, unless the last level is angles: then it is one person.
    expected = 3 if all(is_angle(parts[-1]) for parts in usual) else 2
    for level in range(shared + 1, depth) if depth - shared > expected else ():
        # Unpacking each person's archive into a folder of its name gives ann/ann/monday.
        if all(parts[level] == parts[level - 1] for parts in usual):
            single = [p[:level] + p[level + 1 :] if p[level : level + 1] == p[level - 1 : level] else p for p in paths]
            return _by_level(single, leaves, name)
    wrappers = max(depth - 3, min(shared, depth - expected), 0)
    for level in range(min(shared + 1, depth - 1)):
        folders = {parts[level].lower() for parts in usual}
        if all(map(side_of, folders)) and any(folder.startswith("train") for folder in folders):
            wrappers = max(wrappers, level + 1)
    padded = [(*(parts[wrappers:] or (name,)), "", "") if len(parts) == depth else None for parts in paths]
    above = [{parts[level] for parts in usual if not side_of(parts[level])} for level in range(wrappers)]
    groups = sorted(folder for level in above if len(level) > 1 for folder in level)
    return Reading([(parts[0], parts[1], parts[2]) if parts else None for parts in padded], groups)


def is_angle(name: str) -> bool:
    """Whether a folder's name could be a camera's angle in degrees."""
    return name.isdecimal() and int(name) < 360 and (int(name) % 15 == 0 or int(name) % 18 == 0)


def doubt_about_people(catalog: Catalog) -> str | None:
    """Why the level that was taken for the people may be another. Their walks could then lie on both sides of a split.

    site/ann/monday and monday/ann/1 have the very shape of ann/monday/front, so only the names can tell.
    """
    subjects, views = {walk.subject for walk in catalog.walks}, [walk.view for walk in catalog.walks if walk.view]
    others = [view for view in views if not _is_view(view)]
    if catalog.groups:
        return f"the people could as well be the folders above, such as {' and '.join(catalog.groups[:2])}"
    if others and 2 * len(others) >= len(views):  # of two walks numbered 0 and 1, the first passes for an angle
        return f"{others[0]} is no usual name for a view, so the levels could as well be site/person/walk"
    if catalog.walks[0].sequence and all(_GROUP.fullmatch(subject.casefold()) for subject in subjects):
        return f"{min(subjects)} is no usual name for a person"
    return None


def refuse_unless_listed(catalog: Catalog, doubt: str, listed: Collection[str]) -> None:
    """A label file settles a `doubt` if the keys that it has `listed` fit the people better than any other level."""

    def found(names: Iterable[str]) -> int:
        return sum(key in listed for key in set(map(person_key, names)))

    subjects, sequences, views = ({str(walk[level]) for walk in catalog.walks} for level in range(3))
    if found(subjects) <= max(map(found, (sequences, views, catalog.groups))):
        raise InputError(
            f"The folders do not show who is who. As read, {describe_reading(catalog.walks[0])}, but {doubt}. If that "
            "reading is right, add --config.data.layout=folders. If not, arrange the data as person/walk or "
            "person/walk/view, with one folder a person."
        )


def _is_view(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+", name.casefold())
    return is_angle(name) or not _VIEW_WORDS.isdisjoint(words)

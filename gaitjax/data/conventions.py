"""How each dataset is customarily divided: which people are tested, and which walks are gallery and probes."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import NamedTuple

from gaitjax.data.catalog import Catalog
from gaitjax.data.labels import person_key
from gaitjax.data.tables import check_legible, read_table, read_text, side_file
from gaitjax.data.tree import unpacked_name
from gaitjax.errors import InputError

PARTITION_FILE = "partition.json"
OFFICIAL_PARTITIONS = {"ou_mvlp": ["ID_list.csv"], "oulp_age": ["GEI_IDList_train.txt", "GEI_IDList_test.txt"]}

_TUM_GAID_TEST = """3 5 6 7 8 11 12 13 14 15 16 18 19 21 24 30 33 40 42 48 50 51 52 57 60 61 63 64 66 69 70 72 73 74 78
81 82 86 89 91 92 95 96 97 98 100 104 105 106 107 109 111 112 113 116 117 118 119 120 121 122 124 127 130 136 141 143
144 145 146 151 152 153 155 159 160 161 162 166 167 168 169 170 173 178 179 180 182 183 184 185 187 189 190 191 193 196
197 199 200 206 208 210 213 220 221 222 224 226 227 229 230 231 232 233 237 238 241 242 243 245 246 250 251 253 254 257
258 259 260 263 264 265 267 268 269 274 275 277 279 282 287 288 291 293 294 295 296 298 299 300 301 302 304 305"""
_SIDES = ("train", "test")
_CASIA_A_TEST = ("xch", "xxj", "yjf", "zc", "zdx", "zjg", "zl", "zyf")  # the last 8 of 20


class Convention(NamedTuple):
    """`is_test` takes a subject's name. `probes` names each set of probe sequences."""

    is_test: Callable[[str], bool]
    gallery: Sequence[str]
    probes: Mapping[str, Sequence[str]]


CONVENTIONS = {
    "casia_b": Convention(
        lambda subject: int(subject) > 74,
        ("nm-01", "nm-02", "nm-03", "nm-04"),
        {"nm": ("nm-05", "nm-06"), "bg": ("bg-01", "bg-02"), "cl": ("cl-01", "cl-02")},
    ),
    "casia_a": Convention(lambda subject: subject in _CASIA_A_TEST, ("1", "2"), {"nm": ("3", "4")}),
    "ou_mvlp": Convention(lambda subject: int(subject) % 2 == 0 or int(subject) == 10307, ("01",), {"nm": ("00",)}),
    "tum_gaid": Convention(
        lambda subject: str(int(subject[1:])) in _TUM_GAID_TEST.split(),
        ("n01", "n02", "n03", "n04"),
        {
            "nm": ("n05", "n06"),
            "bg": ("b01", "b02"),
            "shoes": ("s01", "s02"),
            "later_nm": ("n11", "n12"),
            "later_bg": ("b03", "b04"),
            "later_shoes": ("s03", "s04"),
        },
    ),
}


class Partition(NamedTuple):
    """The names of the people on each side, and who says so."""

    train: set[str]
    test: set[str]
    source: str


def partition(catalog: Catalog, file: str | None = None) -> Partition | None:
    """From `file`, else from a list or from train and test folders, else by the dataset's custom, else None."""
    subjects = {walk.subject for walk in catalog.walks}
    files = [file] if file else _files_with(catalog)
    if not files and (by_folder := _by_folder(catalog)):
        return by_folder
    if not files:
        convention = convention_of(catalog)
        tested = set(filter(convention.is_test, subjects)) if convention else set()
        # A copy that holds one side alone, such as the first few people, has no standard split.
        whole = 0 < len(tested) < len(subjects)
        return Partition(subjects - tested, tested, f"the standard split of {catalog.name}") if whole else None

    def named(listed: Iterable[str]) -> set[str]:
        keys = set(map(person_key, listed))
        return {subject for subject in subjects if person_key(subject) in keys}

    train, test = map(named, read_partition(files[0]) if len(files) == 1 else map(read_ids, files))
    source = " and ".join(files)
    if both := sorted(train & test):
        raise InputError(f"{source} puts {', '.join(both[:5])} on both sides. Give each person one side.")
    if not train or not test:
        raise InputError(f"{source} leaves one side with nobody from {catalog.root}. Its IDs must be folder names.")
    return Partition(train, test, source)


def side_of(folder: str) -> str | None:
    """The side that a folder's name stands for. Validation is drawn from the training people, so it counts as such.

    >>> side_of("Training_set"), side_of("val"), side_of("test"), side_of("tess")
    ('train', 'train', 'test', None)
    """
    found = re.fullmatch(r"(train(ing)?|val(id(ation)?)?|(?P<test>test(ing)?))([ _-]?set)?", folder.lower())
    return ("test" if found["test"] else "train") if found else None


def _by_folder(catalog: Catalog) -> Partition | None:
    """The division that folders such as train/ and test/ make, if one lies above every person."""
    sides: dict[str, set[str]] = {side: set() for side in _SIDES}
    for walk in catalog.walks:
        above = takewhile(walk.subject.__ne__, Path(unpacked_name(walk.path.removeprefix(catalog.root))).parts)
        if not (side := next(filter(None, map(side_of, above)), None)):
            return None
        sides[side].add(walk.subject)
    train, test = sides.values()
    if both := sorted(train & test):
        raise InputError(
            f"{catalog.root} has {', '.join(both[:5])} in both its train and its test folder. Give each person one "
            "side, by moving their walks or in data.partition."
        )
    return Partition(train, test, "the train and test folders") if train and test else None


def _files_with(catalog: Catalog) -> list[str]:
    """The user's partition, or else the dataset's own: one file, or one for each side."""
    if own := side_file(catalog, [PARTITION_FILE], "data.partition"):
        return [own]
    names = OFFICIAL_PARTITIONS.get(catalog.name, [])
    files = [path for name in names if (path := side_file(catalog, [name], "data.partition"))]
    if 0 < len(files) < len(names):
        raise InputError(f"{files[0]} is only one side of the split. Put {' and '.join(names)} with the data.")
    return files


def convention_of(catalog: Catalog) -> Convention | None:
    """The customs of the dataset, if it was recognised as one that has them."""
    return CONVENTIONS.get(catalog.name)


def read_partition(file: str) -> tuple[list[str], list[str]]:
    """The IDs that train and those that test, from OpenGait's JSON or from a table with a column for each."""
    if file.lower().endswith(".json"):
        train, test = _read_json(file)
    else:
        header, rows = read_table(file, is_partition_header, "the columns Training subject ID and Testing subject ID")
        train, test = ([row[at] for at in _columns(header, side) for _, row in rows if row[at]] for side in _SIDES)
    check_legible(train + test, file)
    return train, test


def is_partition_header(header: list[str]) -> bool:
    """Whether a table's header has a column for each side."""
    return all(_columns(header, side) for side in _SIDES)


def read_ids(file: str) -> list[str]:
    """A list of numeric IDs, one a line, below any title."""
    lines = [(at, line.strip().strip('",;')) for at, line in enumerate(read_text(file).splitlines(), start=1)]
    listed = list(dropwhile(lambda line: not line[1].isdecimal(), (line for line in lines if line[1])))
    if not listed:
        raise InputError(f"{file} lists nobody. Expected one numeric ID a line.")
    for at, line in listed:
        if not line.isdecimal():
            raise InputError(f"{file}, line {at}: {line[:40]!r} is not an ID. Write one number a line.")
    return [line for _, line in listed]


def _columns(header: list[str], side: str) -> list[int]:
    return [
        at for at, cell in enumerate(header) if re.fullmatch(rf"{side}(ing)? ?(set|subjects?|people)? ?(ids?)?", cell)
    ]


def _read_json(file: str) -> tuple[list[str], list[str]]:
    text, expected = read_text(file), "Expected JSON with TRAIN_SET and TEST_SET, each a list of folder names."
    try:
        sides = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not JSON ({error}). {expected}") from None
    match sides:
        case {"TRAIN_SET": [*train], "TEST_SET": [*test]} if all(
            type(name) in (str, int, float) for name in train + test
        ):
            return list(map(str, train)), list(map(str, test))
    raise InputError(f"{file} is not a partition. {expected}")

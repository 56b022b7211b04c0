"""How each dataset is customarily divided: which people are tested, and which walks are gallery and probes."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from gaitjax.data.catalog import Catalog
from gaitjax.data.labels import person_key
from gaitjax.data.tables import read_table, read_text
from gaitjax.errors import InputError

_TUM_GAID_TEST = """3 5 6 7 8 11 12 13 14 15 16 18 19 21 24 30 33 40 42 48 50 51 52 57 60 61 63 64 66 69 70 72 73 74 78
81 82 86 89 91 92 95 96 97 98 100 104 105 106 107 109 111 112 113 116 117 118 119 120 121 122 124 127 130 136 141 143
144 145 146 151 152 153 155 159 160 161 162 166 167 168 169 170 173 178 179 180 182 183 184 185 187 189 190 191 193 196
197 199 200 206 208 210 213 220 221 222 224 226 227 229 230 231 232 233 237 238 241 242 243 245 246 250 251 253 254 257
258 259 260 263 264 265 267 268 269 274 275 277 279 282 287 288 291 293 294 295 296 298 299 300 301 302 304 305"""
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
    """From `file`, else from a list that lies with the data, else by the dataset's custom, else None."""
    subjects = sorted({walk.subject for walk in catalog.walks})
    side = catalog.side_files
    if file := file or side.get("partition.json") or side.get("id_list.csv"):
        train, test = _read_json(file) if file.lower().endswith(".json") else _read_columns(file)
    elif (file := side.get("gei_idlist_test.txt")) and "gei_idlist_train.txt" in side:
        train, test = read_text(side["gei_idlist_train.txt"]).split(), read_text(file).split()
    elif convention := convention_of(catalog):
        tested = set(filter(convention.is_test, subjects))
        # A copy that holds one side alone, such as the first few people, has no standard split.
        whole = tested and len(tested) < len(subjects)
        return Partition(set(subjects) - tested, tested, f"the standard split of {catalog.name}") if whole else None
    else:
        return None

    def named(listed: Iterable[str]) -> set[str]:
        keys = set(map(person_key, listed))
        return {subject for subject in subjects if person_key(subject) in keys}

    found = Partition(named(train), named(test), file)
    if both := sorted(found.train & found.test):
        raise InputError(f"{file} puts {', '.join(both[:5])} on both sides. Give each person one side.")
    if not found.train or not found.test:
        raise InputError(f"{file} leaves one side with nobody from {catalog.root}. Its IDs must be folder names.")
    return found


def convention_of(catalog: Catalog) -> Convention | None:
    """The customs of the dataset, if it was recognised as one that has them."""
    return CONVENTIONS.get(catalog.name)


def _read_json(file: str) -> tuple[list[str], list[str]]:
    text = read_text(file)
    try:
        sides = json.loads(text)
        return [str(name) for name in [*sides["TRAIN_SET"]]], [str(name) for name in [*sides["TEST_SET"]]]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is not a partition. Expected JSON with the lists TRAIN_SET and TEST_SET.") from None


def _read_columns(file: str) -> tuple[list[str], list[str]]:
    def place(header: list[str], side: str) -> int | None:
        return next((at for at, cell in enumerate(header) if cell.startswith(side) and len(cell.split()) <= 3), None)

    header, rows = read_table(
        file,
        lambda cells: None not in (place(cells, "train"), place(cells, "test")),
        "the columns Training subject ID and Testing subject ID",
    )
    cells = [row for _, row in rows]
    train, test = (place(header, side) or 0 for side in ("train", "test"))
    return [row[train] for row in cells if row[train]], [row[test] for row in cells if row[test]]

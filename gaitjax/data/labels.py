"""Each person's age and sex, from a label file."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from gaitjax.data.catalog import Catalog, unpadded
from gaitjax.data.tables import check_legible, read_table, side_file
from gaitjax.errors import InputError

LABEL_FILE = "labels.csv"
OFFICIAL_LABELS = {"ou_mvlp": ["subject_info_OUMVLP.csv"], "oulp_age": ["Age_gender_info.csv"]}
_COLUMNS = {
    "id": r"id|(subject|person|participant) ?(id)?|name|folder",
    "age": r"age( in)?( years| yrs)?",
    "sex": r"sex|gender",
}
_MISSING = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown")
_SEXES = {"f": "F", "female": "F", "woman": "F", "m": "M", "male": "M", "man": "M"}
_NUMBER = r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?"
_SUMMARIES = ("total", "grand total", "average")
_OLDEST = 120


class Label(NamedTuple):
    """Age in years and "F" or "M"; None where unknown."""

    age: float | None = None
    sex: str | None = None


def person_key(name: str) -> str:
    """What a folder's name and a label's ID share: "007" is 7 and "7.0", and letter case does not count."""
    if name.isdecimal():
        return unpadded(name)
    # Unicode's canonical caseless match. macOS stores an accent apart from its letter, and a keyboard does not.
    name = unicodedata.normalize("NFC", unicodedata.normalize("NFD", name.strip()).casefold())
    return unpadded(re.sub(r"^(\d+)[.,]00?$", r"\1", name))  # three zeros could be a thousand


def find_labels(catalog: Catalog) -> str | None:
    """The label file that lies with the data, if one has a usual name."""
    return side_file(catalog, [LABEL_FILE, *OFFICIAL_LABELS.get(catalog.name, [])], "data.labels")


def read_labels(path: str | Path) -> dict[str, Label]:
    """Labels by `person_key`, from a table with an ID column and an age or sex column, in any order."""
    header, rows = read_table(path, is_label_header, "the columns ID, and age or sex")
    places = _columns(header)
    for key, found in places.items():
        if len(found) > 1:
            raise InputError(f"{path} has {len(found)} columns that could be the {key}. Keep one.")
    labels: dict[str, Label] = {}
    parsed: dict[tuple[str, str], Label] = {}  # tens of thousands of people share a few hundred labels
    for line, row in rows:
        where = f"{path}, line {line}"
        cells = {key: row[found[0]] for key, found in places.items()}
        if cells["id"].casefold() in _SUMMARIES:
            continue
        check_legible(cells.values(), where)
        if not cells["id"]:
            raise InputError(f"{where} has no ID. Add it, or delete the line.")
        age, sex = cells.get("age", ""), cells.get("sex", "")
        label = parsed.get((age, sex)) or parsed.setdefault((age, sex), Label(_age(age, where), _sex(sex, where)))
        if labels.setdefault(person_key(cells["id"]), label) != label:
            raise InputError(f"{where} gives person {cells['id']} a second, different label. Keep one of them.")
    return labels


def is_label_header(header: list[str]) -> bool:
    """Whether a table's header has an ID and something to say about the person."""
    places = _columns(header)
    return "id" in places and len(places) > 1


def _columns(header: list[str]) -> dict[str, list[int]]:
    found = {key: [at for at, cell in enumerate(header) if re.fullmatch(_COLUMNS[key], cell)] for key in _COLUMNS}
    found["id"] = [at for at in found["id"] if header[at].endswith("id")] or found["id"]
    return {key: places for key, places in found.items() if places}


def _age(cell: str, where: str) -> float | None:
    if cell.casefold() in _MISSING:
        return None
    if not re.fullmatch(_NUMBER, cell) or (age := float(cell.replace(",", "."))) > _OLDEST:
        raise InputError(f"{where}: {cell!r} is not an age. Write years from 0 to {_OLDEST}, or leave it empty.")
    return age


def _sex(cell: str, where: str) -> str | None:
    if cell.casefold() not in (*_SEXES, *_MISSING):
        raise InputError(f"{where}: {cell!r} is not a sex that can be read. Write F or M, or leave it empty.")
    return _SEXES.get(cell.casefold())

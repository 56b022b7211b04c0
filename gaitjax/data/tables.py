"""Small text tables, read as people save them and written so that a spreadsheet runs nothing."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gaitjax.errors import InputError

_LARGEST_BYTES = 64 << 20


def read_text(path: str | Path) -> str:
    """A UTF-8 file of at most 64 MB, with or without a byte-order mark."""
    path = Path(path).expanduser()
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise InputError(f"{path} is over {_LARGEST_BYTES >> 20} MB, too large for a list of people.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None


def read_table(
    path: str | Path, is_header: Callable[[list[str]], bool], expected: str
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header as lower-case words, and the rows below it that are not blank, with their line numbers.

    The header is the first line that `is_header` accepts when cut at commas, semicolons or tabs.
    """
    lines = read_text(path).split("\n")
    try:
        for number, line in enumerate(lines[:50], start=1):
            for delimiter in ",;\t":
                header = [_words(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])]
                if is_header(header):
                    reader = csv.reader(lines[number:], delimiter=delimiter, skipinitialspace=True, strict=True)
                    rows = [(number + reader.line_num, [cell.strip() for cell in row]) for row in reader]
                    return header, ((at, row + [""] * (len(header) - len(row))) for at, row in rows if any(row))
    except csv.Error as error:
        raise InputError(f"{path} is not a well-formed table ({error}). Check its quotation marks.") from None
    raise InputError(f"{path} has no header line. Expected {expected}, parted by commas, semicolons or tabs.")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A CSV file in which text that a spreadsheet would take for a formula is prefixed with an apostrophe."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file).writerows([_as_text(cell) for cell in row] for part in ([header], rows) for row in part)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _words(cell: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", cell.casefold()))

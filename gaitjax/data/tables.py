"""Reading small text tables as people save them."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from gaitjax.data.catalog import Catalog
from gaitjax.errors import InputError

LARGEST_BYTES = 64 << 20
_MOST_TITLE_LINES = 50
_ILLEGIBLE = "\N{REPLACEMENT CHARACTER}"
_FILLING = re.compile(rf"[^\W_]|{_ILLEGIBLE}")


def side_file(catalog: Catalog, names: Iterable[str], option: str) -> str | None:
    """The side file that has one of `names`. Two that differ are refused, with the `option` that chooses one."""
    wanted = {name.lower() for name in names}
    found = [path for path in catalog.side_files if Path(path).name.lower() in wanted]
    for other in found[1:]:
        if _read_bytes(Path(found[0])) != _read_bytes(Path(other)):
            raise InputError(f"{found[0]} and {other} could each be meant. Keep one, or name one in {option}.")
    return found[0] if found else None


def read_text(path: str | Path) -> str:
    """A file of at most 64 MB in UTF-8, UTF-16 or UTF-32.

    A file in a Windows code page does not say which, so only its ASCII is read. Pass what is used to `check_legible`.
    """
    content = _read_bytes(Path(path).expanduser())
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors="replace").read()


def check_legible(cells: Iterable[str], where: str) -> None:
    """Refuse cells in which `read_text` met letters that it could not know."""
    for cell in cells:
        if _ILLEGIBLE in cell:
            raise InputError(f"{where}: {cell[:40]!r} is in an unknown encoding. Save the file as CSV UTF-8.")


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise InputError(f"{path} is over {LARGEST_BYTES >> 20} MB, too large for a list of people.")
        return path.read_bytes()
    except NotADirectoryError:
        from gaitjax.data import listing  # here, so that a plain file does not wait for the archive libraries

        if (content := listing.read_list(str(path.absolute()))) is None:
            remedy = "Check the path. In an archive, only a list that has its usual name is found."
            raise InputError(f"{path} cannot be read. {remedy}") from None
        return content
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None


def find_header(lines: Sequence[str], is_header: Callable[[list[str]], bool]) -> tuple[int, str, list[str]] | None:
    """The first line that `is_header` accepts as lower-case words: its number, its delimiter and its cells."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], start=1):
        for delimiter in ",;\t":
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(header := [" ".join(re.findall(r"[^\W_]+", cell.casefold())) for cell in cells]):
                return number, delimiter, header
    return None


def read_table(
    path: str | Path, is_header: Callable[[list[str]], bool], expected: str
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, and the rows below it that are not blank, each as wide as the header and with its line number."""
    lines = read_text(path).split("\n")
    if not (found := find_header(lines, is_header)):
        raise InputError(
            f"{path} has no header line. Expected {expected}, parted by commas, semicolons or tabs. "
            "Save a workbook as CSV UTF-8."
        )
    number, delimiter, header = found
    reader = csv.reader(lines[number:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(number + reader.line_num, [cell.strip() for cell in row]) for row in reader if _is_filled(row)]
    except csv.Error as error:
        raise InputError(f"{path}, line {number + reader.line_num}: {error}. Check its quotation marks.") from None
    for line, row in rows:
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header. Quote a value that holds {delimiter!r}."
            )
    return header, [(line, row + [""] * (len(header) - len(row))) for line, row in rows]


def _is_filled(row: list[str]) -> bool:
    """A line of dashes or other marks alone is as good as blank."""
    return bool(_FILLING.search("".join(row)))

"""Writing CSV files in which a spreadsheet runs nothing."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gaitjax.data.catalog import Reason, Skip


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A CSV file in which text that a spreadsheet would take for a formula is prefixed with an apostrophe."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file).writerows([_as_text(cell) for cell in row] for part in ([header], rows) for row in part)


def write_skipped(path: Path, skipped: Iterable[Skip]) -> None:
    """Everything that was left out, with the reason and the remedy."""
    rows = ((skip.path, skip.amount, *Reason[skip.reason].value, skip.detail) for skip in skipped)
    write_table(path, ("path", "count", "unit", "reason", "remedy", "detail"), rows)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

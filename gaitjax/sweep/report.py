"""The rows of sweep.csv for a terminal, and as one page that needs no other file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gaitjax import files, parts, runs
from gaitjax.evaluation import pages, summary
from gaitjax.sweep import plan
from gaitjax.sweep.table import IS_BASE, PAIRED, Row, is_rate, metrics_in
from gaitjax.sweep.variants import Variant, in_words, label, setting

_HEADER = ("", "score", "95% interval", "trivial", "minus base", "95% interval", "")
_TUNING = "These scores are on the test people. A setting that is chosen from them has been tuned on those people."


class _Line(NamedTuple):
    """`bar` places the difference's low end, middle and high end, in percent of a scale whose middle is zero."""

    row: Row
    cells: list[str]
    bar: list[float] | None
    clear: bool


def text(rows: Sequence[Row]) -> str:
    """A table for each metric, between the notices and the failures."""
    blocks = ["\n".join(_notices(rows))]
    for metric in metrics_in(rows):
        table = [_HEADER, *(line.cells for line in _lines(rows, metric))]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), note]).rstrip()
            for name, *figures, note in table
        ]
        blocks.append("\n  ".join([_title(metric), *lines]))
    blocks += ["\n".join(_failures(rows)), "\n".join(_cautions(rows))]
    return "\n\n".join(filter(None, blocks))


def write(folder: Path, variants: Sequence[Variant], planned: plan.Plan, rows: Sequence[Row]) -> None:
    """The page. Every name in it is escaped."""
    base, finished = variants[0].config, [run for run in plan.distinct(planned) if run.finished]
    results = json.loads((finished[0].folder / runs.RESULTS).read_text(encoding="utf-8")) if finished else None
    page = pages.rendered(
        "sweep/report.html",
        name=base.name,
        notices=_notices(rows),
        simulated="SIMULATED" in "".join(row["notice"] for row in rows),
        results=results,
        described=finished and finished[0].label,
        facts=summary.facts(results) if results else [],
        cautions=_cautions(rows),
        failures=_failures(rows),
        header=_HEADER,
        tables={_title(metric): _lines(rows, metric) for metric in metrics_in(rows)},
        variants=[
            {
                "label": variant.label,
                "changes": in_words(variant.changes),
                "in_base": in_words({key: setting(base, key) for key in variant.changes}),
                "links": {run.seed: run.folder.relative_to(folder).as_posix() for run in seeds if run.finished},
            }
            for variant, seeds in zip(variants, planned, strict=True)
        ],
        config=parts.to_plain(base),
    )
    files.write_text(folder / plan.REPORT, page)


def _lines(rows: Sequence[Row], metric: str) -> list[_Line]:
    def figure(value: float | None, sign: str = "") -> str:
        return "" if value is None else f"{value:{sign}.1%}" if is_rate(metric) else f"{value:{sign}.2f}"

    def interval(low: float | None, high: float | None, sign: str = "") -> str:
        return "" if low is None else f"{figure(low, sign)} to {figure(high, sign)}"

    differences = [[row[f"{metric}_difference{end}"] for end in ("_low", "", "_high")] for row in rows]
    reach = max((abs(end) for ends in differences for end in ends if end), default=1.0)
    lines = []
    for row, (low, middle, high) in zip(rows, differences, strict=True):
        notes = [row["comparison"]] if row["ablation"] and row["runs"] and row["comparison"] != PAIRED else []
        notes += [f"{row['failed']} of {row['runs'] + row['failed']} runs failed"] * bool(row["failed"])
        score = [
            figure(row[metric]),
            interval(row[f"{metric}_low"], row[f"{metric}_high"]),
            figure(row[f"{metric}_trivial"]),
        ]
        cells = [_label(row), *score, figure(middle, "+"), interval(low, high, "+"), "; ".join(notes)]
        bar = None if low is None else [round(50 + 47 * end / reach, 1) for end in (low, middle, high)]
        lines.append(_Line(row, cells, bar, low is not None and row["runs"] > 1 and (low > 0 or high < 0)))
    return lines


def _title(metric: str) -> str:
    return metric if is_rate(metric) else f"{metric}, where lower is better"


def _label(row: Row) -> str:
    return label(row["ablation"], row["variant"])


def _notices(rows: Sequence[Row]) -> list[str]:
    """A notice that only some variants carry follows their names."""
    names: dict[str, list[str]] = {}
    for row in rows:
        if row["runs"]:
            names.setdefault(row["notice"], []).append(_label(row))
    return [notice if len(names) == 1 else f"{', '.join(names[notice])}: {notice}" for notice in names if notice]


def _failures(rows: Sequence[Row]) -> list[str]:
    own = [row for row in rows if row["failed"] and not (row["ablation"] and row["comparison"] == IS_BASE)]
    return [f"FAILED {_label(row)}. {row['error']}" for row in own]


def _cautions(rows: Sequence[Row]) -> list[str]:
    seeds = rows[0]["runs"] + rows[0]["failed"]
    if seeds == 1:
        return ["With one seed, intervals cover the test people and leave out the variation between seeds.", _TUNING]
    return [f"Scores are means over {seeds} seeds. Intervals cover both the test people and the seeds.", _TUNING]

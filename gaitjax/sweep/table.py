"""A sweep's figures, as the rows of its three CSV files."""

import statistics
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from gaitjax import files
from gaitjax.data.spreadsheets import write_table
from gaitjax.evaluation.summary import IN_YEARS
from gaitjax.sweep import plan
from gaitjax.sweep.intervals import Score, half_width
from gaitjax.sweep.outcomes import Outcome, read_outcome
from gaitjax.sweep.variants import Variant, in_words

type Row = dict[str, Any]
"""A cell without a figure is None."""

type BySeed = dict[int, Outcome]

PAIRED, IS_BASE = "paired", "the base"
_OF_SCORE = ("", "_low", "_high", "_trivial", "_seed_sd")
_OF_DIFFERENCE = ("_difference", "_difference_low", "_difference_high")
_DIGITS = 6


def write(folder: Path, variants: Sequence[Variant], planned: plan.Plan) -> list[Row]:
    """Write the three tables, and return the rows of sweep.csv. Only runs.csv holds times, which never repeat."""
    outcomes = {run.folder: read_outcome(run.folder) for run in plan.distinct(planned) if run.finished}
    finished = [{run.seed: outcomes[run.folder] for run in seeds if run.finished} for seeds in planned]
    metrics = list(dict.fromkeys(metric for outcome in outcomes.values() for metric in outcome.scores))

    rows = []
    for variant, seeds, found in zip(variants, planned, finished, strict=True):
        row: Row = {"ablation": variant.ablation, "variant": variant.name, "changes": in_words(variant.changes)}
        row |= {"runs": len(found), "failed": len(seeds) - len(found)}
        row["test_people"] = len(frozenset().union(*(outcome.people for outcome in found.values())))
        compared = _compared(found, finished[0] if variant.changes else {}, metrics)
        row["comparison"] = compared["comparison"] if variant.changes else IS_BASE
        for metric in metrics:
            row |= _scored(found, metric) | {metric + end: compared[metric + end] for end in _OF_DIFFERENCE}
        error = next((f"Seed {run.seed}: {run.failure}" for run in seeds if run.failure), "")
        rows.append(row | {"error": error, "notice": _notice(*found.values())})
    _write(folder / plan.TABLE, rows)

    pairs = [
        {"variant": later.label, "minus": earlier.label, **_compared(found, other, metrics)}
        | {"notice": _notice(*found.values(), *other.values())}
        for (earlier, other), (later, found) in combinations(zip(variants, finished, strict=True), 2)
        if earlier.ablation == later.ablation
    ]
    _write(folder / plan.PAIRS, pairs, ["variant", "minus", "comparison"])
    _write(
        folder / plan.RUNS, [_run_row(run, folder, outcomes.get(run.folder), metrics) for run in plan.distinct(planned)]
    )
    return rows


def metrics_in(rows: Sequence[Row]) -> list[str]:
    """The metrics that the rows of sweep.csv have columns for."""
    return [column.removesuffix("_trivial") for column in rows[0] if column.endswith("_trivial")]


def is_rate(metric: str) -> bool:
    """Whether it is a fraction, and not a number of years."""
    return metric not in IN_YEARS


def _scored(found: BySeed, metric: str) -> Row:
    outcomes = [outcome for outcome in found.values() if metric in outcome.scores]
    scores = [outcome.scores[metric] for outcome in outcomes]
    trivial = statistics.fmean(outcome.results["baseline"][metric] for outcome in outcomes) if scores else None
    spread = statistics.stdev(score.value for score in scores) if len(scores) > 1 else None
    return _cells(metric, _OF_SCORE, [*_estimate(scores, metric, signed=False), trivial, spread])


def _compared(found: BySeed, other: BySeed, metrics: Sequence[str]) -> Row:
    """The differences over the seeds that both finished, if each of those tested the same people on the same task."""
    pairs = [(found[seed], other[seed]) for seed in found if seed in other]
    if not pairs:
        comparison = "not paired: no seed finished in both"
    elif any(one.results["task"] != two.results["task"] for one, two in pairs):
        comparison = "not paired: another task"
    elif any((one.source, one.people) != (two.source, two.people) for one, two in pairs):
        comparison = "not paired: other test people"
    else:
        comparison = PAIRED + ", on other walks" * any(one.walks != two.walks for one, two in pairs)
        comparison += f", {len(pairs)} of the seeds" * (len(pairs) < max(len(found), len(other)))
    row: Row = {"comparison": comparison}
    for metric in metrics:
        scores = [(one.scores.get(metric), two.scores.get(metric)) for one, two in pairs]
        # A set of probes may cover only some of the test people.
        same = all(one and two and one.people.tolist() == two.people.tolist() for one, two in scores)
        differences = [one.minus(two) for one, two in scores if one and two and same and comparison.startswith(PAIRED)]
        row |= _cells(metric, _OF_DIFFERENCE, _estimate(differences, metric, signed=True))
    return row


def _estimate(scores: Sequence[Score], metric: str, signed: bool) -> list[float | None]:
    """The mean over seeds and its interval, cut to the values that it can take."""
    if not scores:
        return [None] * 3
    mean, half = statistics.fmean(score.value for score in scores), half_width(scores)
    most = 1.0 if is_rate(metric) else float("inf")
    return (
        [mean, None, None]
        if half is None
        else [mean, max(mean - half, -most if signed else 0.0), min(mean + half, most)]
    )


def _cells(metric: str, ends: Sequence[str], figures: Sequence[float | None]) -> Row:
    rounded = [None if figure is None else round(figure, _DIGITS) + 0.0 for figure in figures]  # adding 0 clears -0.0
    return {metric + end: figure for end, figure in zip(ends, rounded, strict=True)}


def _notice(*outcomes: Outcome) -> str:
    return " ".join(dict.fromkeys(notice for outcome in outcomes for notice in outcome.results["notices"]))


def _run_row(run: plan.Run, folder: Path, outcome: Outcome | None, metrics: Sequence[str]) -> Row:
    results = outcome.results if outcome else {"metrics": {}, "baseline": {}}
    row = {"variant": run.label, "seed": run.seed, "folder": run.folder.relative_to(folder).as_posix()}
    for metric in metrics:
        row |= _cells(metric, ("", "_trivial"), [results[side].get(metric) for side in ("metrics", "baseline")])
    notice = _notice(outcome) if outcome else ""
    return row | _cells("seconds", [""], [results.get("seconds")]) | {"error": run.failure, "notice": notice}


def _write(path: Path, rows: Sequence[Row], header_if_empty: Sequence[str] = ()) -> None:
    with files.replacing(path) as draft:
        write_table(draft, list(rows[0]) if rows else header_if_empty, [list(row.values()) for row in rows])

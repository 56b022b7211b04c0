"""results.json as sentences and tables, for the terminal and the report alike."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

Results = dict[str, Any]

_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "accuracy_within_one_group": "within one group",
    "mae_years": "error in years",
    "within_5_years": "within 5 years",
    "coverage": "within the interval",
    "interval_years": "interval's width in years",
    "sex_accuracy": "accuracy of sex",
    "rank1": "rank-1",
    "rank5": "rank-5",
    "rank10": "rank-10",
    "rank1_enrolled": "rank-1, enrolled probes",
    "rank1_same_view": "rank-1, same view",
    "map": "mAP",
    "eer": "equal error rate",
}
_MOST_CLASS_COLUMNS = 5
IN_YEARS = ("mae_years", "interval_years")
"""The metrics that are not fractions."""


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def facts(results: Results) -> list[str]:
    """What was measured, on whom, and against what."""
    data = results["data"]
    source = "simulated walkers" if data["name"] == "simulated" else data["name"] + " (simulated)" * data["simulated"]
    trivial = "the commonest class of the training people" + ", and their median age" * (results["task"] == "age")
    if results["task"] == "years":
        trivial = f"the training people's median age, central {results['stated_coverage']:.0%} of ages and commoner sex"
    if "view_pairs" in results:
        views = "in the one view" if results["same_view_only"] else "averaged over pairs of differing views"
        trivial = (
            f"matching at random. {results['probe_walks']:,} probes, {results['gallery_walks']:,} enrolled, {views}"
        )
    return [
        f"Data: {source}, {data['subjects']:,} people, {data['sequences']:,} walks. Image: {data['image']}.",
        f"Protocol: {results['protocol']}; {data['test_subjects']:,} people tested.",
        f"Trivial baseline: {trivial}.",
        *(f"Backbone: {used} stands in for the paper's {name}." for name, used in results["substitutes"].items()),
    ]


def tables(results: Results) -> Iterator[Table]:
    """The headline figures, then those by view and by classifier."""
    alone, matched = results.get("unpooled"), "view_pairs" in results
    yield _headline(results, f"Task: {results['task']}" + (f", each walk's {alone['unit']} pooled" if alone else ""))
    if results["task"] == "years":
        yield from (_errors_by(results, grouping) for grouping in ("age_group", "sex", "view"))
        if len(results["classifiers"]) > 1:
            yield _compared(results, "Heads", results["classifiers"])
        return
    if alone:
        yield _headline(alone, f"Each of {alone['tested']:,} {alone['unit']} alone", list(alone["intervals"]))
    yield _by_probe_view(results) if matched else _by_view(results, "walks")
    if alone and not matched:
        yield _by_view(alone | {"classes": results["classes"]}, alone["unit"])
    if not matched and len(results["classes"]) <= _MOST_CLASS_COLUMNS:
        yield _by_class(results)
    if "steps" in results:
        name, last = next(iter(results["classifiers"].items()))
        yield _compared(results, f"The {name} head after each stage", results["steps"] | {"all stages": last})
    yield _compared(results, "Classifiers", results["classifiers"])


def text(results: Results) -> str:
    """The summary for a terminal."""
    blocks = ["\n".join([*results["notices"], *facts(results)])]
    for title, header, rows in tables(results):
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines = [
            "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for first, *rest in (header, *rows)
        ]
        blocks.append("\n  ".join([title, *lines]))
    return "\n\n".join(blocks)


def _headline(results: Results, title: str, keys: list[str] | None = None) -> Table:
    rows = []
    for key in keys or results["metrics"]:
        interval = " to ".join(_figure(key, end) for end in results["intervals"].get(key, []))
        figure, trivial = (_figure(key, results[side].get(key)) for side in ("metrics", "baseline"))
        rows.append([_title(key), figure, interval, trivial])
    return Table(title, ["", "model", "95% interval", "trivial"], rows)


def _by_view(results: Results, unit: str) -> Table:
    views, classes = results["by_view"], results["classes"] * (len(results["classes"]) <= _MOST_CLASS_COLUMNS)
    several = any(len(found["folds"]) > 1 for found in views.values())
    columns = {"worst": "worst fold", "mean": "mean", "best": "best fold"} if several else {"mean": "accuracy"}
    rows = [
        [view or "all", f"{found['walks']:,}"]
        + [_figure("accuracy", rate) for rate in (*(found[key] for key in columns), found["baseline"]["accuracy"])]
        + [_figure("accuracy", found["by_class"].get(name)) for name in classes]
        for view, found in views.items()
    ]
    title = "Accuracy by view" + " and class" * bool(classes) + f", {unit} alone" * (unit != "walks")
    return Table(title, ["view", unit, *columns.values(), "trivial", *classes], rows)


def _errors_by(results: Results, grouping: str) -> Table:
    keys, title = (
        [key for key in results["metrics"] if key not in ("accuracy", "mae_years")],
        grouping.replace("_", " "),
    )
    rows = [
        [name or "all", f"{found['people']:,}"]
        + [_figure("mae_years", found[side]["mae_years"]) for side in ("metrics", "baseline")]
        + [_figure(key, found["metrics"].get(key)) for key in keys]
        for name, found in results[f"by_{grouping}"].items()
    ]
    return Table(f"By {title}", [title, "people", _title("mae_years"), "trivial", *map(_title, keys)], rows)


def _by_class(results: Results) -> Table:
    counts = np.array(results["confusion"])
    right, true, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    rows = [
        [name, f"{total:,}"] + [_figure("", hits / of if of else None) for of in (total, chosen, (total + chosen) / 2)]
        for name, hits, total, chosen in zip(results["classes"], right, true, predicted, strict=True)
    ]
    return Table("By class", ["class", "walks", "recall", "precision", "F1"], rows)


def _by_probe_view(results: Results) -> Table:
    rates: dict[str, dict[str, float]] = {}
    for name, pairs in results["view_pairs"].items():
        for view, row in zip(pairs["probe_views"], pairs["rank1"], strict=True):
            others = [rate for other, rate in zip(pairs["gallery_views"], row, strict=True) if other != view]
            if others or results["same_view_only"]:
                rates.setdefault(view, {})[name] = float(np.mean(others or row))
    names = list(results["view_pairs"])
    rows = [[view or "all", *(_figure("", found.get(name)) for name in names)] for view, found in sorted(rates.items())]
    rows.append(["trivial", *(_figure("", results["baseline"][f"rank1_{name}"]) for name in names)])
    return Table("Rank-1 by probe view", ["view", *names], rows)


def _compared(results: Results, title: str, contests: dict[str, Any]) -> Table:
    keys = list(results["intervals"])
    times = [key for key in ("fit_seconds", "predict_seconds") if key in next(iter(contests.values()))]
    rows = [
        [name, *(_figure(key, found["metrics"][key]) for key in keys), *(f"{found[key]:.2f}" for key in times)]
        for name, found in contests.items()
    ]
    rows.append(["trivial", *(_figure(key, results["baseline"][key]) for key in keys), *[""] * len(times)])
    return Table(title, ["", *map(_title, keys), *(key.replace("_", " ") for key in times)], rows)


def _title(key: str) -> str:
    stem = max((known for known in _TITLES if f"{key}_".startswith(f"{known}_")), key=len)
    return f"{key[len(stem) + 1 :]} {_TITLES[stem]}".strip()


def _figure(key: str, value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.1f}" if key in IN_YEARS else f"{value:.1%}"

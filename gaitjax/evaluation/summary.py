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
    "rank1": "rank-1",
    "rank5": "rank-5",
    "rank10": "rank-10",
    "rank1_enrolled": "rank-1, enrolled probes",
    "rank1_same_view": "rank-1, same view",
    "map": "mAP",
    "eer": "equal error rate",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def facts(results: Results) -> list[str]:
    """What was measured, on whom, and against what."""
    data = results["data"]
    source = "simulated walkers" if data["name"] == "simulated" else data["name"] + " (simulated)" * data["simulated"]
    trivial = "the commonest class of the training people" + ", and their median age" * (results["task"] == "age")
    if results["task"] == "identity":
        views = "in the one view" if results["same_view_only"] else "averaged over pairs of differing views"
        trivial = (
            f"matching at random. {results['probe_walks']:,} probes, {results['gallery_walks']:,} enrolled, {views}"
        )
    return [
        f"Data: {source}, {data['subjects']:,} people, {data['sequences']:,} walks. Image: {data['image']}.",
        f"Protocol: {results['protocol']}; {data['test_subjects']:,} people tested.",
        f"Trivial baseline: {trivial}.",
    ]


def tables(results: Results) -> Iterator[Table]:
    """The headline figures, then those by view and by classifier."""
    rows = []
    for key, value in results["metrics"].items():
        interval = " to ".join(_figure(key, end) for end in results["intervals"].get(key, []))
        rows.append([_title(key), _figure(key, value), interval, _figure(key, results["baseline"].get(key))])
    yield Table(f"Task: {results['task']}", ["", "model", "95% interval", "trivial"], rows)
    yield _by_probe_view(results) if results["task"] == "identity" else _by_view(results)
    yield _by_classifier(results)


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


def _by_view(results: Results) -> Table:
    views = results["by_view"]
    several = any(len(found["folds"]) > 1 for found in views.values())
    columns = {"worst": "worst fold", "mean": "mean", "best": "best fold"} if several else {"mean": "accuracy"}
    rows = [
        [view or "all", f"{found['walks']:,}"]
        + [_figure("accuracy", rate) for rate in (*(found[key] for key in columns), found["baseline"]["accuracy"])]
        for view, found in views.items()
    ]
    return Table("Accuracy by view", ["view", "walks", *columns.values(), "trivial"], rows)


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


def _by_classifier(results: Results) -> Table:
    keys = list(results["intervals"])
    times = [key for key in ("fit_seconds", "predict_seconds") if key in next(iter(results["classifiers"].values()))]
    rows = [
        [name, *(_figure(key, found["metrics"][key]) for key in keys), *(f"{found[key]:.2f}" for key in times)]
        for name, found in results["classifiers"].items()
    ]
    rows.append(["trivial", *(_figure(key, results["baseline"][key]) for key in keys), *[""] * len(times)])
    return Table("Classifiers", ["", *map(_title, keys), *(key.replace("_", " ") for key in times)], rows)


def _title(key: str) -> str:
    stem = max((known for known in _TITLES if f"{key}_".startswith(f"{known}_")), key=len)
    return f"{key[len(stem) + 1 :]} {_TITLES[stem]}".strip()


def _figure(key: str, value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.1f}" if key == "mae_years" else f"{value:.1%}"

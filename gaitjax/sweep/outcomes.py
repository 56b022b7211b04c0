"""What a finished run says about each of its test people, from results.json and predictions.csv."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gaitjax import runs
from gaitjax.errors import InputError
from gaitjax.sweep.intervals import Score, score_of

Columns = Mapping[str, np.ndarray]


class Outcome(NamedTuple):
    """Two runs tested the same people if `source` and `people` agree, and the same walks if `walks` does too."""

    results: dict[str, Any]
    scores: dict[str, Score]
    source: str | int
    people: frozenset[str]
    walks: int


def read_outcome(folder: Path) -> Outcome:
    """The headline metrics are those to which the run gave an interval."""
    try:
        results = json.loads((folder / runs.RESULTS).read_text(encoding="utf-8"))
        with (folder / "predictions.csv").open(newline="", encoding="utf-8") as file:
            columns = {
                name: np.array(cells) for name, *cells in zip(*csv.reader(file), strict=True) if name != "notice"
            }
        names = [columns[name].tolist() for name in ("subject", "sequence", "view")]
        scores = {metric: _score(metric, results, columns) for metric in results["intervals"]}
    except (FileNotFoundError, ValueError, KeyError):
        raise InputError(f"The results in {folder} are damaged. Delete that folder, and run the sweep again.") from None
    source = results["config"]["data"]["path"] or results["config"]["simulated"]["seed"]
    return Outcome(results, scores, source, frozenset(names[0]), hash(frozenset(zip(*names, strict=True))))


def _score(metric: str, results: dict[str, Any], columns: Columns) -> Score:
    """The run's own figure. It gets no interval unless the predictions give that same figure."""
    value = results["metrics"][metric]
    try:
        terms = _terms(metric, results, columns)
    except (KeyError, ValueError):  # a task with other columns, or other labels in them
        terms = None
    if terms:
        score = score_of(*terms)
        if np.isclose(score.value, value, rtol=1e-3, atol=1e-4):  # predictions.csv holds fewer digits
            return score._replace(value=value)
    people = np.unique(columns["subject"])
    return Score(value, people, np.full(len(people), np.nan))


def _terms(metric: str, results: dict[str, Any], columns: Columns) -> tuple[np.ndarray, ...] | None:
    """The arguments of `score_of`."""
    subjects, ones = columns["subject"], np.ones(len(columns["subject"]))
    if metric in ("accuracy", "balanced_accuracy"):
        groups = ones if metric == "accuracy" else columns["label"]
        return subjects, columns["label"] == columns["predicted"], groups, ones
    if metric == "accuracy_within_one_group":
        true, predicted = (np.array(list(map(results["classes"].index, columns[at]))) for at in ("label", "predicted"))
        return subjects, np.abs(true - predicted) <= 1, ones, ones
    if metric == "mae_years":
        return subjects, np.abs(columns["age"].astype(float) - columns["predicted_age"].astype(float)), ones, ones
    if metric in ("within_5_years", "coverage", "interval_years"):
        age, years, low, high = (columns[name].astype(float) for name in ("age", "predicted_age", "low", "high"))
        values = {"within_5_years": abs(years - age) <= 5, "coverage": (low <= age) & (age <= high)}
        return subjects, values.get(metric, high - low), ones, ones
    if metric == "sex_accuracy":
        known = (columns["sex"] != "") & (columns["predicted_sex"] != "")
        return subjects[known], (columns["sex"] == columns["predicted_sex"])[known], ones[known], ones[known]
    if pairs := results.get("view_pairs", {}).get(probe_set := metric.removeprefix("rank1_")):
        here = columns["probe_set"] == probe_set
        views, view_of, sizes = np.unique(columns["view"][here], return_inverse=True, return_counts=True)
        # Every pair of differing views counts equally, however many probes it has.
        compared = len(pairs["gallery_views"]) - np.isin(views, pairs["gallery_views"])
        weights = (compared if compared.any() else 1) / sizes
        return subjects[here], columns["share_of_views_correct"][here].astype(float), ones[here], weights[view_of]
    return None

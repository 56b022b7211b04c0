"""What a finished run says about each of its test people, from results.json and predictions.csv."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gaitjax import runs
from gaitjax.errors import InputError
from gaitjax.evaluation import classification, years
from gaitjax.evaluation.tasks import Task
from gaitjax.sweep.intervals import Score, score_of

type Columns = Mapping[str, np.ndarray]
type Terms = dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]
"""The arguments of `score_of`, by metric."""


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
        terms = (_of_probes if "view_pairs" in results else _of_labels)(results, columns)
        scores = {name: _score(results["metrics"][name], terms.get(name), columns) for name in results["intervals"]}
    except (FileNotFoundError, ValueError, KeyError):
        raise InputError(f"The results in {folder} are damaged. Delete that folder, and run the sweep again.") from None
    source = results["config"]["data"]["path"] or results["config"]["simulated"]["seed"]
    return Outcome(results, scores, source, frozenset(names[0]), hash(frozenset(zip(*names, strict=True))))


def _score(value: float, term: tuple[np.ndarray, ...] | None, columns: Columns) -> Score:
    """The run's own figure. It gets no interval unless the predictions give that same figure."""
    score = term and score_of(*term)
    if score and np.isclose(score.value, value, rtol=1e-3, atol=1e-4):  # predictions.csv holds fewer digits
        return score._replace(value=value)
    people = np.unique(columns["subject"])
    return Score(value, people, np.full(len(people), np.nan))


def _of_labels(results: dict[str, Any], columns: Columns) -> Terms:
    """The run's own definitions, applied to the truth and the answers as it wrote them down."""
    # The classes come first, since the order of age groups counts. A name that began like a formula is not among them.
    classes = list(dict.fromkeys([*results["classes"], *columns["label"], *columns["predicted"]]))
    numbers = {name: number for number, name in enumerate(classes)}
    y, predicted = (np.array([numbers[name] for name in columns[side]]) for side in ("label", "predicted"))
    truth = Task(results["task"], classes, y, columns["age"].astype(float) if "age" in columns else None)
    people = columns["subject"]
    terms = {name: (people, *term) for name, term in classification.metric_terms(truth, predicted, None).items()}
    if truth.name == "years":
        answers = [columns[name].astype(float) for name in ("predicted_age", "low", "high")]
        female, guess = (_female(columns[name]) for name in ("sex", "predicted_sex"))
        stated = np.column_stack([*answers, guess])
        for name, values in years.metric_terms(truth._replace(female=female), stated).items():
            known = np.isfinite(values)
            if name != "accuracy":  # which the written groups give exactly, and rounded years may not
                terms[name] = people[known], values[known], np.ones((known.sum(), 1))
    return terms


def _female(sexes: np.ndarray) -> np.ndarray:
    return np.where(sexes == "", np.nan, sexes == "F")


def _of_probes(results: dict[str, Any], columns: Columns) -> Terms:
    """Rank-1 for each set of probes. Every pair of differing views counts equally, however many probes it has."""
    terms = {}
    for name, pairs in results["view_pairs"].items():
        here = columns["probe_set"] == name
        views, view_of, sizes = np.unique(_unmarked(columns["view"][here]), return_inverse=True, return_counts=True)
        compared = len(pairs["gallery_views"]) - np.isin(views, _unmarked(pairs["gallery_views"]))
        weights = (compared if compared.any() else 1) / sizes
        correct = columns["share_of_views_correct"][here].astype(float)
        terms[f"rank1_{name}"] = columns["subject"][here], correct, weights[view_of, None]
    return terms


def _unmarked(names: Any) -> np.ndarray:
    """Without the apostrophe that a table gives to a name such as "-45"."""
    return np.strings.lstrip(names, "'")

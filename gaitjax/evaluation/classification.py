"""Scoring a task with fixed classes, beside the best answer that ignores the walk."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from sklearn.metrics import auc, confusion_matrix, roc_curve

from gaitjax.evaluation.intervals import resampled_interval
from gaitjax.evaluation.protocols import Split
from gaitjax.evaluation.tasks import Task, group_age

_ROC_POINTS = 101


def metrics(task: Task, predicted: Int[np.ndarray, " walks"], years: np.ndarray | None = None) -> dict[str, float]:
    """`task` holds the truth for the same walks. `years` defaults to the middle of each predicted age group."""
    found = {}
    for name, (values, groups) in metric_terms(task, predicted, years).items():
        found[name] = float(np.mean(values @ groups / groups.sum(axis=0)))
    return found


def summarise(
    task: Task,
    subjects: np.ndarray,
    views: np.ndarray,
    splits: Sequence[Split],
    scores: Float[np.ndarray, "walks classes"],
) -> dict[str, Any]:
    """Everything that a report says of one classifier. `scores` follows the splits' test walks, in order."""
    tested = np.concatenate([split.test for split in splits])
    folds = np.concatenate([np.full(len(split.test), split.fold) for split in splits])
    truth, predicted = task.take(tested), scores.argmax(axis=1)
    commonest, median_age = _trivial_answers(task, splits)
    classes = range(len(task.classes))

    by_view = {}
    for view in np.unique(views[tested]).tolist():
        here = views[tested] == view
        by_fold = [float((predicted == truth.y)[here & (folds == fold)].mean()) for fold in np.unique(folds[here])]
        by_view[view] = {
            "walks": int(here.sum()),
            "folds": by_fold,
            "worst": min(by_fold),
            "mean": float(np.mean(by_fold)),
            "best": max(by_fold),
            "metrics": metrics(truth.take(here), predicted[here]),
            "baseline": metrics(truth.take(here), commonest[here], median_age[here]),
            "by_class": {
                task.classes[label]: float((predicted[here & (truth.y == label)] == label).mean())
                for label in np.unique(truth.y[here])
            },
        }
    terms = metric_terms(truth, predicted, None)
    return {
        "metrics": metrics(truth, predicted),
        "intervals": {name: resampled_interval(subjects[tested], *term) for name, term in terms.items()},
        "baseline": metrics(truth, commonest, median_age),
        "by_view": by_view,
        "classes": task.classes,
        "class_counts": {
            "walks": np.bincount(task.y, minlength=len(classes)).tolist(),
            "people": [len(np.unique(subjects[task.y == label])) for label in classes],
        },
        "confusion": confusion_matrix(truth.y, predicted, labels=classes).tolist(),
        "roc": {task.classes[label]: curve for label, curve in _roc_by_class(truth.y, scores).items()},
    }


def metric_terms(
    task: Task, predicted: np.ndarray, years: np.ndarray | None
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each metric as a value for each walk, and the groups within which those are averaged."""
    together, by_class = np.ones((len(task.y), 1)), (task.y[:, None] == np.unique(task.y)).astype(float)
    terms = {"accuracy": (predicted == task.y, together), "balanced_accuracy": (predicted == task.y, by_class)}
    if task.ages is not None:
        terms["accuracy_within_one_group"] = np.abs(predicted - task.y) <= 1, together
        terms["mae_years"] = np.abs((group_age(predicted) if years is None else years) - task.ages), together
    return terms


def _trivial_answers(task: Task, splits: Sequence[Split]) -> tuple[np.ndarray, np.ndarray]:
    """For each test walk, the commonest class and the median age among the people its model learnt from."""
    commonest, median = [], []
    for split in splits:
        known = task.take(np.concatenate([split.train, split.validation]))
        commonest.append(np.full(len(split.test), np.bincount(known.y).argmax()))
        median.append(np.full(len(split.test), np.nan if known.ages is None else np.median(known.ages)))
    return np.concatenate(commonest), np.concatenate(median)


def mean_roc(y: Int[np.ndarray, " walks"], scores: Float[np.ndarray, "walks classes"]) -> dict[str, Any] | None:
    """The mean of the classes' curves, for comparing classifiers."""
    curves = list(_roc_by_class(y, scores).values())
    return (
        {key: np.mean([curve[key] for curve in curves], axis=0).round(4).tolist() for key in curves[0]}
        if curves
        else None
    )


def _roc_by_class(y: np.ndarray, scores: np.ndarray) -> dict[int, dict[str, Any]]:
    labels = np.unique(y).tolist()
    return {label: _roc(y == label, scores[:, label]) for label in labels if len(labels) > 1}


def _roc(is_class: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """One class against the rest: the area, and the true positive rate at evenly spaced false positive rates."""
    false, true, _ = roc_curve(is_class, np.nan_to_num(scores).astype(float))
    return {
        "auc": float(auc(false, true)),
        "true": np.interp(np.linspace(0, 1, _ROC_POINTS), false, true).round(4).tolist(),
    }

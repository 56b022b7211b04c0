"""Scoring age in years, its interval and sex, beside the best answers that ignore the walk."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from sklearn.metrics import confusion_matrix

from gaitjax.evaluation.intervals import resampled_interval
from gaitjax.evaluation.protocols import Split
from gaitjax.evaluation.tasks import Task, group_of

type Answers = Float[np.ndarray, "walks 4"]
"""Years, the two ends of the interval, and the probability of female."""


def metrics(task: Task, answers: Answers) -> dict[str, float]:
    """`task` holds the truth for the same walks."""
    return {name: float(np.nanmean(values)) for name, values in metric_terms(task, answers).items()}


def summarise(
    task: Task, subjects: np.ndarray, views: np.ndarray, splits: Sequence[Split], answers: Answers, coverage: float
) -> dict[str, Any]:
    """Everything that a report says of one head. `answers` follows the splits' test walks, in order."""
    tested = np.concatenate([split.test for split in splits])
    truth, people = task.take(tested), subjects[tested]
    trivial = np.concatenate([_trivial_answers(task, split, coverage) for split in splits])
    assert truth.female is not None

    def by(groups: dict[str, np.ndarray]) -> dict[str, Any]:
        return {
            name: {"people": len(np.unique(people[here])), "walks": int(here.sum())}
            | {
                "metrics": metrics(truth.take(here), answers[here]),
                "baseline": metrics(truth.take(here), trivial[here]),
            }
            for name, here in groups.items()
            if here.any()
        }

    return {
        "metrics": metrics(truth, answers),
        "intervals": {
            name: resampled_interval(people, np.nan_to_num(values), np.isfinite(values)[:, None])
            for name, values in metric_terms(truth, answers).items()
        },
        "baseline": metrics(truth, trivial),
        "stated_coverage": coverage,
        "by_age_group": by({name: truth.y == label for label, name in enumerate(task.classes)}),
        "by_sex": by({"female": truth.female == 1, "male": truth.female == 0}),
        "by_view": by({view: views[tested] == view for view in np.unique(views).tolist()}),
        "classes": task.classes,
        "confusion": confusion_matrix(truth.y, group_of(answers[:, 0]), labels=range(len(task.classes))).tolist(),
    }


def metric_terms(task: Task, answers: Answers) -> dict[str, np.ndarray]:
    """Each metric as a value for each walk, NaN where it does not apply."""
    (years, low, high, female), ages = answers.astype(float).T, task.ages
    assert ages is not None and task.female is not None
    terms = {
        "mae_years": np.abs(years - ages),
        "within_5_years": np.abs(years - ages) <= 5,
        "coverage": (low <= ages) & (ages <= high),
        "interval_years": high - low,
        "accuracy": group_of(years) == task.y,
        "sex_accuracy": np.where(np.isnan(female + task.female), np.nan, (female > 0.5) == task.female),
    }
    return {name: values.astype(float) for name, values in terms.items() if np.isfinite(values).any()}


def _trivial_answers(task: Task, split: Split, coverage: float) -> Answers:
    """The median and central ages of the people that a model learnt from, and the share of them who are female."""
    known = task.take(np.concatenate([split.train, split.validation]))
    assert known.ages is not None and known.female is not None
    ages = np.quantile(known.ages, [0.5, (1 - coverage) / 2, (1 + coverage) / 2])
    female = np.nanmean(known.female) if np.isfinite(known.female).any() else np.nan
    return np.tile([*ages, female], (len(split.test), 1))

"""Fitting a system on each split of a study, and scoring it on what it never saw."""

import logging
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from gaitjax import runs
from gaitjax.data.conventions import convention_of
from gaitjax.errors import InputError
from gaitjax.evaluation import classification, protocols, recognition, years
from gaitjax.evaluation.identification import Walks, cross_view
from gaitjax.evaluation.matchers import by_classifier
from gaitjax.evaluation.pooling import pooled
from gaitjax.evaluation.tasks import condition_of, group_age, group_of, sex_of
from gaitjax.stage import Examples, Stage, State, fit_named
from gaitjax.stages.age_and_sex import AgeAndSex
from gaitjax.study import Study
from gaitjax.system import System

logger = logging.getLogger(__name__)

_SECTIONS = {"heads": "classifiers", "steps": "steps"}


class Outcome(NamedTuple):
    """Sections of results.json, and the columns of predictions.csv."""

    results: dict[str, Any]
    predictions: dict[str, Any]


def model_name(study: Study, split: protocols.Split) -> str:
    """A folder's name. Views go by number, because their names are the user's text."""
    view = "" if split.view is None else f"_view{np.unique(study.views).searchsorted(split.view)}"
    return f"fold{split.fold}{view}"


def _title(split: protocols.Split) -> str:
    return f"Fold {split.fold}" + ("" if split.view is None else f", view {split.view}")


class _Answers(NamedTuple):
    """What each head gave for the test rows of every split and for their walks, by section and name."""

    by_row: dict[tuple[str, str], np.ndarray]
    by_walk: dict[tuple[str, str], np.ndarray]
    seconds: dict[tuple[str, str], dict[str, float]]
    journals: dict[str, Any]

    def compared(self, scored: Callable[[np.ndarray], dict[str, Any]]) -> dict[str, Any]:
        """The sections of results.json that set heads side by side and that hold the stages' notes."""
        sections: dict[str, Any] = defaultdict(dict)
        for (section, name), found in self.by_walk.items():
            sections[_SECTIONS[section]][name] = scored(found) | self.seconds[section, name]
        return {**sections, "stages": self.journals}


def _answers(system: System, study: Study, folder: Path, seed: int, leak: bool = False) -> _Answers:
    """The encoder and every head learn from the training rows. With `leak`, each walk's class is in its image."""
    prefix, factors = ("leak_", study.task.y + 1) if leak else ("", None)
    journals: dict[str, Any] = {}
    scores = defaultdict(list)
    seconds: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: {"fit_seconds": 0, "predict_seconds": 0})

    def answer(split: protocols.Split) -> None:  # a function, so that one split's rows are freed before the next's come
        model = prefix + model_name(study, split)
        key, train, validation = _learning_material(study, split, seed, factors)
        fit = partial(fit_named, "encoder", system.encoder, key, train, validation)
        state, journals[model] = runs.fitted(folder, model, "encoder", fit)
        # No stage is asked to apply itself to zero rows.
        inputs = [study.inputs(split.test, factors), train.x] + [validation.x] * bool(len(validation.y))
        for section, name, head, (test, *known) in system.contests(state, *inputs):
            learnt = train._replace(x=known[0])
            held_out = validation._replace(x=known[1]) if known[1:] else learnt.take(slice(0))
            fit = partial(fit_named, f"{section}/{name}", head, key, learnt, held_out)
            head_state, entries = runs.fitted(folder, model, f"{section}/{name}", fit)
            journals[model] |= entries
            start = time.perf_counter()
            scores[section, name].append(np.asarray(head.apply(head_state, test)))
            seconds[section, name]["predict_seconds"] += time.perf_counter() - start
            _check_answered(scores[section, name][-1], name, study, split)
            seconds[section, name]["fit_seconds"] += entries[f"{section}/{name}"]["fit_seconds"]

    for split in study.splits:
        answer(split)
    by_walk = {
        contest: np.concatenate([pooled(f, study.owners[s.test]) for f, s in zip(found, study.splits, strict=True)])
        for contest, found in scores.items()
    }
    return _Answers({contest: np.concatenate(found) for contest, found in scores.items()}, by_walk, seconds, journals)


def _check_answered(found: np.ndarray, head: str, study: Study, split: protocols.Split) -> None:
    """A last step can ruin the weights after the last loss was seen, and `argmax` would make a class of NaN."""
    if np.isnan(AgeAndSex(*found.T).years if study.task.name == "years" else found).any():
        raise InputError(
            f"{_title(split)}: the head {head} answers NaN, so its training diverged. "
            "Lower its learning_rate, and train in a new workdir."
        )


def _check_teachable(study: Study) -> None:
    """Every model has two classes to tell apart, so that the last is not refused after the others have trained."""
    for split in study.splits:
        if len(taught := np.unique(study.task.y[study.owners[split.train]])) < 2:
            raise InputError(
                f"{_title(split)}: every walk to train on has the {study.task.name} {study.task.classes[taught[0]]}. "
                "Add people of another class, or change protocol.folds, per_view or validation_share."
            )


def classify(system: System, study: Study, folder: Path, seed: int, leak: bool = False) -> Outcome:
    """A task with fixed classes."""
    _check_teachable(study)
    answers = _answers(system, study, folder, seed, leak)
    splits = [study.by_walk(split) for split in study.splits]
    tested, rows = (np.concatenate([split.test for split in level]) for level in (splits, study.splits))
    truth, of_rows = study.task.take(tested), study.task.take(study.owners)
    compared = answers.compared(
        lambda found: {
            "metrics": classification.metrics(truth, found.argmax(axis=1)),
            "roc": classification.mean_roc(truth.y, found),
        }
    )
    headline = "heads", next(iter(system.heads))
    first, classes = answers.by_walk[headline], np.array(study.task.classes)
    predictions = _names(study, tested) | {
        "fold": [split.fold for split in splits for _ in split.test],
        "label": classes[truth.y],
        "predicted": classes[first.argmax(axis=1)],
        "score": first.max(axis=1).astype(float).round(5),
    }
    if truth.ages is not None:
        predictions |= {"age": truth.ages, "predicted_age": group_age(first.argmax(axis=1))}
    results = classification.summarise(study.task, study.subjects, study.views, splits, first)
    if study.recipe.unit != "walks":
        people, views = study.subjects[study.owners], study.views[study.owners]
        alone = classification.summarise(of_rows, people, views, study.splits, answers.by_row[headline])
        results["unpooled"] = {key: alone[key] for key in ("metrics", "intervals", "baseline", "by_view")}
        results["unpooled"] |= {"unit": study.recipe.unit, "tested": len(rows)}
    return Outcome(results | compared, predictions)


def with_and_without_leak(system: System, study: Study, folder: Path, seed: int) -> Outcome:
    """Eq. 9 of the age paper as printed, beside the same training without its class factor."""
    leaky = classify(system, study, folder, seed, leak=True)
    clean = classify(system, study, folder, seed).results
    compared = {f"{name}, class in the image": row for name, row in leaky.results["classifiers"].items()}
    compared |= {f"{name}, label-free image": row for name, row in clean["classifiers"].items()}
    return leaky._replace(results=leaky.results | {"classifiers": compared, "without_leak": clean["metrics"]})


def estimate_years(system: System, study: Study, folder: Path, seed: int, coverage: float) -> Outcome:
    """Age in years and sex, from heads that give the columns of `AgeAndSex`. `coverage` is what the first states."""
    answers, splits = _answers(system, study, folder, seed), [study.by_walk(split) for split in study.splits]
    tested, first = np.concatenate([split.test for split in splits]), answers.by_walk["heads", next(iter(system.heads))]
    truth, found = study.task.take(tested), AgeAndSex(*first.astype(float).T)
    predictions = _names(study, tested) | {
        "fold": [split.fold for split in splits for _ in split.test],
        "label": np.array(truth.classes)[truth.y],
        "predicted": np.array(truth.classes)[group_of(found.years)],
        "age": truth.ages,
        "predicted_age": found.years.round(3),
        "low": found.low.round(3),
        "high": found.high.round(3),
        "sex": sex_of(truth.female),
        "predicted_sex": sex_of(found.female),
    }
    results = years.summarise(study.task, study.subjects, study.views, splits, first, coverage)
    return Outcome(results | answers.compared(lambda each: {"metrics": years.metrics(truth, each)}), predictions)


def identify(system: System, study: Study, folder: Path, seed: int, gallery: tuple) -> Outcome:
    """Identity: the encoder learns from the training people, and each head from the test people's gallery."""
    [split] = study.splits
    tested, owners = study.by_walk(split).test, study.owners[split.test]
    sequences = np.array([study.walks[walk].sequence for walk in tested])
    convention = convention_of(study.catalog)
    enrolled, sets = protocols.gallery_and_probes(study.subjects[tested], sequences, convention, gallery)
    protocols.check_matchable(study.subjects[tested], study.views[tested], enrolled, sets)
    probed = np.any(list(sets.values()), axis=0)
    used = enrolled | probed
    rows = split.test[np.isin(owners, tested[used])]
    tested, owners, enrolled, probed = tested[used], study.owners[rows], enrolled[used], probed[used]
    sets = {name: mask[used][probed] for name, mask in sets.items()}

    def fit() -> State:  # the training rows are freed before the test rows come
        key, train, validation = _learning_material(study, split, seed)
        return fit_named("encoder", system.encoder, key, *_numbered_alone(train, validation))

    state, entries = runs.fitted(folder, model_name(study, split), "encoder", fit)

    def chosen(features: Any, walks: np.ndarray, mask: np.ndarray) -> Walks:
        some = jax.tree.map(lambda branch: branch[mask], features)
        return Walks(some, study.subjects[walks[mask]], study.views[walks[mask]])

    compared: dict[str, Any] = defaultdict(dict)
    for section, name, head, [features] in system.contests(state, study.inputs(rows)):
        start = time.perf_counter()
        by_walk = jax.tree.map(partial(pooled, owners=owners), features)
        known, probes = chosen(by_walk, tested, enrolled), chosen(by_walk, tested, probed)
        matcher = by_classifier(head, jax.random.key(seed)) if isinstance(head, Stage) else head
        found = recognition.summaries(cross_view(matcher, known, probes), sets)
        spent = time.perf_counter() - start
        compared[_SECTIONS[section]][name] = {"metrics": recognition.metrics(found), "predict_seconds": spent}
        if (section, name) != ("heads", next(iter(system.heads))):
            continue
        headline, results = found, recognition.summarise(found, known, probes, sets)
        if study.recipe.unit != "walks":  # each row of a probe alone, against the same gallery
            frames = chosen(features, owners, probing := np.isin(owners, tested[probed]))
            masks = {name: np.isin(owners[probing], tested[probed][mask]) for name, mask in sets.items()}
            alone = recognition.summaries(cross_view(matcher, known, frames), masks)
            results["unpooled"] = recognition.summarise(alone, known, frames, masks)
            results["unpooled"] |= {"unit": study.recipe.unit, "tested": len(frames.views)}

    walks = np.concatenate([tested[probed][mask] for mask in sets.values()])
    predictions = _names(study, walks) | {
        "probe_set": [name for name, mask in sets.items() for _ in range(mask.sum())],
        "predicted": np.concatenate([summary.top_match for summary in headline.values()]),
        "share_of_views_correct": np.concatenate([summary.share_correct for summary in headline.values()]).round(5),
    }
    sizes = {"gallery_walks": int(enrolled.sum()), "probe_walks": int(probed.sum())}
    return Outcome(results | sizes | compared | {"stages": {model_name(study, split): entries}}, predictions)


def _learning_material(
    study: Study, split: protocols.Split, seed: int, factors: np.ndarray | None = None
) -> tuple[jax.Array, Examples, Examples]:
    """The arguments of `fit`. No test row is among them."""
    logger.info(
        "%s: %s %s to train on, %s to test", _title(split), len(split.train), study.recipe.unit, len(split.test)
    )
    people = np.unique(study.subjects, return_inverse=True)[1]
    conditions = np.unique([condition_of(walk.sequence) for walk in study.walks], return_inverse=True)[1]
    known = {"condition": conditions, "age": study.task.ages, "female": study.task.female}
    facts = {name: values[study.owners] for name, values in known.items() if values is not None}
    everyone = Examples(None, study.task.y[study.owners], people[study.owners], len(study.task.classes), facts)
    key = jax.random.fold_in(jax.random.key(seed), zlib.crc32(ascii((split.fold, split.view)).encode()))
    train = everyone.take(split.train)._replace(x=study.inputs(split.train, factors))
    if not len(split.validation):
        return key, train, train.take(slice(0))
    return key, train, everyone.take(split.validation)._replace(x=study.inputs(split.validation, factors))


def _numbered_alone(train: Examples, validation: Examples) -> tuple[Examples, Examples]:
    """Classes and subjects counted afresh, so that an encoder has no output for a test person, nor knows of one."""
    people = np.unique(np.concatenate([train.subjects, validation.subjects]))
    labels = np.unique(np.concatenate([train.y, validation.y]))
    train, validation = (
        side._replace(y=labels.searchsorted(side.y), subjects=people.searchsorted(side.subjects), classes=len(labels))
        for side in (train, validation)
    )
    return train, validation


def _names(study: Study, walks: np.ndarray) -> dict[str, Any]:
    return {field: [getattr(study.walks[at], field) for at in walks] for field in ("subject", "sequence", "view")}

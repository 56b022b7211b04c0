"""Fitting a system on each split of a study, and scoring it on what it never saw."""

import logging
import time
import zlib
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from gaitjax import runs
from gaitjax.data.conventions import convention_of
from gaitjax.evaluation import classification, protocols, recognition
from gaitjax.evaluation.identification import Walks, cross_view
from gaitjax.evaluation.matchers import by_classifier
from gaitjax.evaluation.pooling import pooled
from gaitjax.evaluation.tasks import group_age
from gaitjax.stage import Examples, Stage, fit_named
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


def classify(system: System, study: Study, x: np.ndarray, folder: Path, seed: int, prefix: str = "") -> Outcome:
    """A task with fixed classes: the encoder and every head learn from the training rows."""
    journals: dict[str, Any] = {}
    scores, seconds = defaultdict(list), defaultdict[tuple[str, str], float](float)
    for split in study.splits:
        model = prefix + model_name(study, split)
        key, train, validation = _learning_material(study, x, split, seed)
        fit = partial(fit_named, "encoder", system.encoder, key, train, validation)
        state, journals[model] = runs.fitted(folder, model, "encoder", fit)
        # No stage is asked to apply itself to zero rows.
        inputs = [x[split.test], train.x] + [validation.x] * bool(len(validation.y))
        for section, name, head, (test, *known) in system.contests(state, *inputs):
            learnt = train._replace(x=known[0])
            held_out = validation._replace(x=known[1]) if known[1:] else learnt.take(slice(0))
            fit = partial(fit_named, f"{section}/{name}", head, key, learnt, held_out)
            head_state, entries = runs.fitted(folder, model, f"{section}/{name}", fit)
            journals[model] |= entries
            start = time.perf_counter()
            scores[section, name].append(np.asarray(head.apply(head_state, test)))
            seconds[section, name] += time.perf_counter() - start

    splits = [study.by_walk(split) for split in study.splits]
    tested, rows = (np.concatenate([split.test for split in level]) for level in (splits, study.splits))
    truth, of_rows = study.task.take(tested), study.task.take(study.owners)
    by_walk = {
        contest: np.concatenate([pooled(f, study.owners[s.test]) for f, s in zip(found, study.splits, strict=True)])
        for contest, found in scores.items()
    }
    compared: dict[str, Any] = defaultdict(dict)
    for (section, name), found in by_walk.items():
        compared[_SECTIONS[section]][name] = {
            "metrics": classification.metrics(truth, found.argmax(axis=1)),
            "roc": classification.mean_roc(truth.y, found),
            "fit_seconds": sum(entries[f"{section}/{name}"]["fit_seconds"] for entries in journals.values()),
            "predict_seconds": seconds[section, name],
        }
    headline = "heads", next(iter(system.heads))
    first, classes = by_walk[headline], np.array(study.task.classes)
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
        alone = classification.summarise(of_rows, people, views, study.splits, np.concatenate(scores[headline]))
        results["unpooled"] = {key: alone[key] for key in ("metrics", "intervals", "baseline", "by_view")}
        results["unpooled"] |= {"unit": study.recipe.unit, "tested": len(rows)}
    return Outcome(results | compared | {"stages": journals}, predictions)


def identify(system: System, study: Study, x: np.ndarray, folder: Path, seed: int, gallery: tuple) -> Outcome:
    """Identity: the encoder learns from the training people, and each head from the test people's gallery."""
    [split] = study.splits
    tested, owners = study.by_walk(split).test, study.owners[split.test]
    sequences = np.array([study.walks[walk].sequence for walk in tested])
    convention = convention_of(study.catalog)
    enrolled, sets = protocols.gallery_and_probes(study.subjects[tested], sequences, convention, gallery)
    probed = np.any(list(sets.values()), axis=0)
    used = enrolled | probed
    rows = split.test[np.isin(owners, tested[used])]
    tested, owners, enrolled, probed = tested[used], study.owners[rows], enrolled[used], probed[used]
    sets = {name: mask[used][probed] for name, mask in sets.items()}

    key, train, validation = _learning_material(study, x, split, seed)
    fit = partial(fit_named, "encoder", system.encoder, key, *_numbered_alone(train, validation))
    state, entries = runs.fitted(folder, model_name(study, split), "encoder", fit)

    def chosen(features: Any, walks: np.ndarray, mask: np.ndarray) -> Walks:
        some = jax.tree.map(lambda branch: branch[mask], features)
        return Walks(some, study.subjects[walks[mask]], study.views[walks[mask]])

    compared: dict[str, Any] = defaultdict(dict)
    for section, name, head, [features] in system.contests(state, x[rows]):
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
    study: Study, x: np.ndarray, split: protocols.Split, seed: int
) -> tuple[jax.Array, Examples, Examples]:
    """The arguments of `fit`. No test row is among them."""
    view, unit = "" if split.view is None else f", view {split.view}", study.recipe.unit
    logger.info("Fold %d%s: %s %s to train on, %s to test", split.fold, view, len(split.train), unit, len(split.test))
    people = np.unique(study.subjects, return_inverse=True)[1]
    everyone = Examples(x, study.task.y[study.owners], people[study.owners], len(study.task.classes))
    key = jax.random.fold_in(jax.random.key(seed), zlib.crc32(ascii((split.fold, split.view)).encode()))
    return key, everyone.take(split.train), everyone.take(split.validation)


def _numbered_alone(train: Examples, validation: Examples) -> tuple[Examples, Examples]:
    """Classes and subjects counted afresh, so that an encoder has no output for a test person, nor knows of one."""
    people = np.unique(np.concatenate([train.subjects, validation.subjects]))
    labels = np.unique(np.concatenate([train.y, validation.y]))
    train, validation = (
        Examples(side.x, labels.searchsorted(side.y), people.searchsorted(side.subjects), len(labels))
        for side in (train, validation)
    )
    return train, validation


def _names(study: Study, walks: np.ndarray) -> dict[str, Any]:
    return {field: [getattr(study.walks[at], field) for at in walks] for field in ("subject", "sequence", "view")}

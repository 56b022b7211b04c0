"""Fitting a system on each split of a study, and scoring it on the people it never saw."""

import logging
import time
import zlib
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from gaitjax import parts, runs
from gaitjax.data.conventions import convention_of
from gaitjax.errors import InputError
from gaitjax.evaluation import classification, protocols, recognition
from gaitjax.evaluation.identification import Walks, cross_view
from gaitjax.evaluation.matchers import by_classifier
from gaitjax.evaluation.tasks import group_age
from gaitjax.stage import Examples, Stage, encode, fit_named
from gaitjax.study import Study

logger = logging.getLogger(__name__)


class System(NamedTuple):
    """An encoder and the heads that are compared on its output. The first head gives the headline figures."""

    encoder: Stage
    heads: dict[str, Any]


class Outcome(NamedTuple):
    """Sections of results.json, and the columns of predictions.csv."""

    results: dict[str, Any]
    predictions: dict[str, Any]


def build_system(config: ConfigDict) -> System:
    """The stages that a config lists."""
    system = System(parts.build(config.encoder), parts.members(config.heads))
    if not system.heads:
        raise InputError("The config has no head. List a classifier in config.heads.")
    if config.task.name == "identity":
        if config.protocol.folds or config.protocol.per_view:
            raise InputError("Identity is matched across views in one split. Turn protocol.folds and per_view off.")
    elif not all(isinstance(head, Stage) for head in system.heads.values()):
        raise InputError("A distance can head only the identity task. Use a classifier, such as stages.knn.")
    return system


def model_name(study: Study, split: protocols.Split) -> str:
    """A folder's name. Views go by number, because their names are the user's text."""
    view = "" if split.view is None else f"_view{np.unique(study.views).searchsorted(split.view)}"
    return f"fold{split.fold}{view}"


def classify(system: System, study: Study, images: np.ndarray, folder: Path, seed: int, prefix: str = "") -> Outcome:
    """A task with fixed classes: the encoder and every head learn from the training people."""
    journals: dict[str, Any] = {}
    scores, seconds = defaultdict(list), dict.fromkeys(system.heads, 0.0)
    for split in study.splits:
        model = prefix + model_name(study, split)
        key, train, validation = _learning_material(study, images, split, seed)
        fit = partial(fit_named, "encoder", system.encoder, key, train, validation)
        state, journals[model] = runs.fitted(folder, model, "encoder", fit)
        encoded = encode(system.encoder, state, train, validation)
        features = system.encoder.apply(state, images[split.test])
        for head, stage in system.heads.items():
            fit = partial(fit_named, f"heads/{head}", stage, key, *encoded)
            state, entries = runs.fitted(folder, model, f"heads/{head}", fit)
            journals[model] |= entries
            start = time.perf_counter()
            scores[head].append(np.asarray(stage.apply(state, features)))
            seconds[head] += time.perf_counter() - start

    tested = np.concatenate([split.test for split in study.splits])
    truth, pooled = study.task.take(tested), {head: np.concatenate(found) for head, found in scores.items()}
    compared = {
        head: {
            "metrics": classification.metrics(truth, pooled[head].argmax(axis=1)),
            "roc": classification.mean_roc(truth.y, pooled[head]),
            "fit_seconds": sum(entries[f"heads/{head}"]["fit_seconds"] for entries in journals.values()),
            "predict_seconds": seconds[head],
        }
        for head in system.heads
    }
    first, classes = next(iter(pooled.values())), np.array(study.task.classes)
    predictions = _names(study, tested) | {
        "fold": [split.fold for split in study.splits for _ in split.test],
        "label": classes[truth.y],
        "predicted": classes[first.argmax(axis=1)],
        "score": first.max(axis=1).astype(float).round(5),
    }
    if truth.ages is not None:
        predictions |= {"age": truth.ages, "predicted_age": group_age(first.argmax(axis=1))}
    results = classification.summarise(study.task, study.subjects, study.views, study.splits, first)
    return Outcome(results | {"classifiers": compared, "stages": journals}, predictions)


def identify(system: System, study: Study, images: np.ndarray, folder: Path, seed: int, gallery: tuple) -> Outcome:
    """Identity: the encoder learns from the training people, and each head from the test people's gallery."""
    [split], encoder = study.splits, system.encoder
    sequences = np.array([study.walks[row].sequence for row in split.test])
    convention = convention_of(study.catalog)
    enrolled, sets = protocols.gallery_and_probes(study.subjects[split.test], sequences, convention, gallery)
    probed = np.any(list(sets.values()), axis=0)
    sets = {name: mask[probed] for name, mask in sets.items()}

    fit = partial(fit_named, "encoder", encoder, *_learning_material(study, images, split, seed))
    state, entries = runs.fitted(folder, model_name(study, split), "encoder", fit)
    known, probes = (
        Walks(encoder.apply(state, images[rows]), study.subjects[rows], study.views[rows])
        for rows in (split.test[enrolled], split.test[probed])
    )
    compared, found = {}, []
    for name, head in system.heads.items():
        start = time.perf_counter()
        matcher = by_classifier(head, jax.random.key(seed)) if isinstance(head, Stage) else head
        found.append(recognition.summaries(cross_view(matcher, known, probes), sets))
        compared[name] = {"metrics": recognition.metrics(found[-1]), "predict_seconds": time.perf_counter() - start}

    rows = np.concatenate([split.test[probed][mask] for mask in sets.values()])
    predictions = _names(study, rows) | {
        "probe_set": [name for name, mask in sets.items() for _ in range(mask.sum())],
        "predicted": np.concatenate([summary.top_match for summary in found[0].values()]),
        "share_of_views_correct": np.concatenate([summary.share_correct for summary in found[0].values()]).round(5),
    }
    sizes = {"gallery_walks": int(enrolled.sum()), "probe_walks": int(probed.sum())}
    results = recognition.summarise(found[0], known, probes, sets) | sizes
    return Outcome(results | {"classifiers": compared, "stages": {model_name(study, split): entries}}, predictions)


def _learning_material(
    study: Study, images: np.ndarray, split: protocols.Split, seed: int
) -> tuple[jax.Array, Examples, Examples]:
    """The arguments of `fit`. No test row is among them."""
    view = "" if split.view is None else f", view {split.view}"
    logger.info("Fold %d%s: %s walks to train on, %s to test", split.fold, view, len(split.train), len(split.test))
    people = np.unique(study.subjects, return_inverse=True)[1]
    everyone = Examples(images, study.task.y, people, len(study.task.classes))
    key = jax.random.fold_in(jax.random.key(seed), zlib.crc32(ascii((split.fold, split.view)).encode()))
    return key, everyone.take(split.train), everyone.take(split.validation)


def _names(study: Study, rows: np.ndarray) -> dict[str, Any]:
    return {field: [getattr(study.walks[row], field) for row in rows] for field in ("subject", "sequence", "view")}

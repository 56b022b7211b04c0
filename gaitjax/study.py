"""The data side of an experiment: the walks that take part, their labels, and how the people are divided."""

import hashlib
import json
import logging
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from gaitjax.checks import check_choice, check_share, check_whole
from gaitjax.data import conventions, folders, layouts, simulated
from gaitjax.data.builder import GaitWalks
from gaitjax.data.catalog import SIZES, Catalog, Reason, Skip, Walk, describe_reading, describe_skipped, narrow
from gaitjax.data.copies import check_copies
from gaitjax.data.energy import Recipe
from gaitjax.data.frames import MOST_FRAMES
from gaitjax.data.labels import Label, find_labels, person_key, read_labels
from gaitjax.data.samples import samples, walk_of_each_row
from gaitjax.errors import InputError
from gaitjax.evaluation import protocols, tasks

logger = logging.getLogger(__name__)

_LARGEST_SEED = 2**63 - 1  # what JAX takes
_MOST_SIMULATED_PEOPLE = 1_000_000


class Study(NamedTuple):
    """`walks`, `records`, `subjects`, `views` and the task's labels run in step. `records` index the prepared data.

    A model's rows are walks, cycles or single frames. `splits` divide those rows, and `owners` gives the walk of each.
    """

    catalog: Catalog
    prepared: GaitWalks
    recipe: Recipe
    walks: list[Walk]
    records: list[int]
    subjects: np.ndarray
    views: np.ndarray
    task: tasks.Task
    protocol: str
    owners: np.ndarray
    splits: list[protocols.Split]
    skipped: list[Skip]

    def inputs(self, rows: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """Some rows, at least one, as a model takes them. `factors` has one for each walk of the study."""
        walks = np.unique(self.owners[rows])
        records, frames = [self.records[at] for at in walks], [self.walks[at].files for at in walks]
        x = samples(self.prepared.records(records), frames, self.recipe, None if factors is None else factors[walks])
        made = np.flatnonzero(np.isin(self.owners, walks))
        return x if np.array_equal(made, rows) else x[made.searchsorted(rows)]

    def by_walk(self, split: protocols.Split) -> protocols.Split:
        """The walks that have a row on each side."""
        return protocols.Split(split.fold, split.view, *(np.unique(self.owners[rows]) for rows in split[2:]))

    def digest(self) -> str:
        """Changes whenever a source file, a label or the division of people does."""
        divided = [[rows.tolist() for rows in split[2:]] for split in self.splits]
        exact = [] if self.task.female is None else [np.asarray(self.task.ages).tolist(), self.task.female.tolist()]
        facts = json.dumps([self.prepared.digest, self.records, self.task.y.tolist(), divided, *exact])
        return hashlib.blake2b(facts.encode(), digest_size=8).hexdigest()

    def describe(self) -> dict[str, Any]:
        """The `data` section of results.json."""
        from_geis, tested = self.walks[0].storage == "gei", np.concatenate([split.test for split in self.splits])
        return {
            "name": self.catalog.name,
            "layout": self.catalog.layout,
            "simulated": self.catalog.simulated,
            "subjects": len(set(self.subjects)),
            "test_subjects": len(set(self.subjects[self.owners[tested]])),
            "sequences": len(self.walks),
            "frames": 0 if from_geis else sum(walk.files for walk in self.walks),
            "views": np.unique(self.views).tolist(),
            "image": self.recipe.name + (", from ready-made GEIs" if from_geis else ""),
            "skipped": describe_skipped(self.skipped),
        }


def load_study(config: ConfigDict) -> Study:
    """Whatever can be refused cheaply is refused before the data is prepared."""
    _check_settings(config)
    data, name, unit = config.data, config.task.name, config.protocol.split
    catalog, labels = _catalog_and_labels(config)
    recipe = Recipe(**config.images).suited(to_geis=catalog.walks[0].storage == "gei")
    partition = None if config.protocol.folds or unit != "person" else conventions.partition(catalog, data.partition)
    task = tasks.label_walks(name, catalog.walks, labels, config.seed)
    if (task.y == tasks.UNLABELLED).all():
        example = catalog.walks[0].subject
        raise InputError(f"Nobody in {catalog.root} has a known {name}. IDs must be folder names, such as {example}.")

    subset = [data.views, data.people, None if data.path else config.simulated.to_dict()]
    prepared = GaitWalks(catalog, size=data.size, subset=subset if any(subset) else None).prepare()
    usable = prepared.walks
    task = task.take(prepared.places)
    rows, left_out = _eligible(usable, task, partition, data.min_frames)
    skipped = [*catalog.skipped, *prepared.skipped, *left_out]
    for line in describe_skipped(skipped):
        logger.warning(line)
    if not rows:
        raise InputError(f"No walk in {catalog.root} is usable. " + " ".join(describe_skipped(skipped)))

    walks, task = [usable[row] for row in rows], task.take(np.array(rows))
    subjects, views = np.array([walk.subject for walk in walks]), np.array([walk.view for walk in walks])
    if data.path is not None:
        check_copies(prepared.copies(), usable, dict(zip(rows, task.y.tolist(), strict=True)), name, unit)
    settings = {key: value for key, value in config.protocol.items() if key != "gallery"}
    owners = walk_of_each_row([walk.files for walk in walks], recipe)
    # Several cameras may film one walk at once.
    takes = np.unique([walk[:2] for walk in walks], axis=0, return_inverse=True)[1].ravel()
    units = {"person": subjects[owners], "walk": takes[owners], "frame": np.arange(len(owners))}[unit]
    protocol, splits = protocols.divide(units, views[owners], partition, seed=config.seed, **settings)
    _check_memory(max(sum(map(len, split[2:])) for split in splits), recipe, data.size)
    study = Study(catalog, prepared, recipe, walks, rows, subjects, views, task, protocol, owners, splits, skipped)
    if name in tasks.FROM_NAMES:
        study = _with_taught_classes(study)
    if config.task.shuffle:
        study = study._replace(task=tasks.shuffled(study.task, study.subjects, config.seed))
    return study


def _with_taught_classes(study: Study) -> Study:
    """Only the classes that some model learns from, so that the names of test walks do not shape a model."""
    learnt = study.owners[np.concatenate([side for split in study.splits for side in (split.train, split.validation)])]
    taught = np.isin(study.task.y, study.task.y[learnt])
    kept, kept_rows = np.flatnonzero(taught), taught[study.owners]
    task = study.task.take(kept).without_empty_classes()
    new_rows = np.cumsum(kept_rows) - 1
    splits = [
        protocols.Split(split.fold, split.view, *(new_rows[side[kept_rows[side]]] for side in split[2:]))
        for split in study.splits
        if kept_rows[split.test].any()
    ]
    if len(task.classes) < 2 or not splits:
        raise InputError(
            f"The {task.name} of the walks to train on takes only the values {task.classes}. The task needs at least "
            "two, and test walks that have one of them. Add walks, or divide the people in another way."
        )
    skipped = [Skip(study.walks[at].path, Reason.untaught.name) for at in np.flatnonzero(~taught)]
    for line in describe_skipped(skipped):
        logger.warning(line)
    return study._replace(
        walks=[study.walks[at] for at in kept],
        records=[study.records[at] for at in kept],
        subjects=study.subjects[kept],
        views=study.views[kept],
        task=task,
        owners=kept.searchsorted(study.owners[kept_rows]),
        splits=splits,
        skipped=study.skipped + skipped,
    )


def _check_memory(rows: int, recipe: Recipe, aligned_size: int) -> None:
    """The rows of one split are held at a time."""
    size = recipe.size or aligned_size
    needed = rows * size * len(range(size)[recipe.columns(size)]) * recipe.bytes_a_pixel
    if needed > (available := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
        raise InputError(
            f"{rows:,} {recipe.unit} need {needed / 1e9:.0f} GB, and this machine has {available / 1e9:.0f}. "
            "Lower data.size, images.frames or images.cycles, or choose some data.views."
        )


def _check_settings(config: ConfigDict) -> None:
    data, protocol, unit = config.data, config.protocol, config.protocol.split
    check_choice("task.name", config.task.name, tasks.TASKS)
    check_choice("protocol.split", unit, protocols.UNITS)
    check_whole("seed", config.seed, 0, _LARGEST_SEED)
    check_whole("data.size", data.size, SIZES[0], SIZES[-1])
    check_whole("data.people", data.people, 0)
    check_whole("images.size", config.images.size or data.size, SIZES[0], SIZES[-1])
    check_whole("images.width", config.images.width, 0)
    check_whole("images.frames", config.images.frames, 1, MOST_FRAMES)
    check_whole("images.cycles", config.images.cycles, 0, MOST_FRAMES)
    check_whole("simulated.people", config.simulated.people, 1, _MOST_SIMULATED_PEOPLE)
    check_whole("simulated.frames", config.simulated.frames, 1, MOST_FRAMES)
    check_share("protocol.test_share", protocol.test_share)
    check_share("protocol.validation_share", protocol.validation_share, ends=(0,))
    if protocol.folds:
        check_whole("protocol.folds", protocol.folds, 2)
    if unit == "frame" and Recipe(**config.images).unit != "frames":
        raise InputError("A split by frame needs single frames. Set images.kind to frames or rgb.")
    if unit != "person" and config.data.partition:
        raise InputError("data.partition divides people. Leave it out, or set protocol.split to person.")
    if data.partition and protocol.folds:
        raise InputError("data.partition and protocol.folds each divide the people. Set protocol.folds to 0.")
    if data.path is None and (data.labels or data.partition):
        raise InputError("data.labels and data.partition describe a dataset. Give its folder in data.path too.")


def _catalog_and_labels(config: ConfigDict) -> tuple[Catalog, dict[str, Label]]:
    data, colour = config.data, config.images.kind == "rgb"
    labels: dict[str, Label] = {}
    if data.path is None:
        catalog, labels = simulated.simulate(
            **(config.simulated.to_dict() | ({"views": data.views} if data.views else {})), colour=colour
        )
    else:
        catalog = layouts.survey(data.path, data.layout, colour=colour)
        if catalog.name == "folders":  # where the levels were guessed
            if data.layout == "auto" and (doubt := folders.doubt_about_people(catalog)):
                file = data.labels or find_labels(catalog)
                folders.refuse_unless_listed(catalog, doubt, read_labels(file) if file else ())
            logger.info(describe_reading(catalog.walks[0]))
    catalog = narrow(catalog, views=data.views, people=data.people)
    if data.path is not None and config.task.name in tasks.FROM_LABEL_FILE:
        file = data.labels or find_labels(catalog)
        if file is None:
            raise InputError(
                f"The {config.task.name} task needs labels, and {catalog.root} has no labels.csv. "
                "Name a file with the columns ID, age and sex in --config.data.labels."
            )
        labels = read_labels(file)
    _refuse_shared_ids(catalog)
    return catalog, labels


def _refuse_shared_ids(catalog: Catalog) -> None:
    """Two spellings of one name would share a label, and could put one person on both sides."""
    names: dict[str, str] = {}
    for subject in sorted({walk.subject for walk in catalog.walks}):
        if (other := names.setdefault(person_key(subject), subject)) != subject:
            raise InputError(
                f"The folders {other!r} and {subject!r} in {catalog.root} name one person. Merge or rename them."
            )


def _eligible(
    walks: Sequence[Walk], task: tasks.Task, partition: conventions.Partition | None, min_frames: int
) -> tuple[list[int], list[Skip]]:
    """The rows that can take part, and why the others cannot."""
    rows, skipped = [], {}
    for row, walk in enumerate(walks):
        if task.y[row] == tasks.UNLABELLED:
            by_person = task.name in tasks.FROM_LABEL_FILE
            skip = Skip(walk.subject, Reason.no_label.name) if by_person else Skip(walk.path, Reason.unnamed.name)
        elif partition and walk.subject not in partition.train and walk.subject not in partition.test:
            skip = Skip(walk.subject, Reason.outside_partition.name)
        elif walk.files < min_frames and walk.storage != "gei":
            skip = Skip(walk.path, Reason.too_short.name, 1, f"{walk.files} of {min_frames}")
        else:
            rows.append(row)
            continue
        skipped[skip.path] = skip
    return rows, list(skipped.values())

"""Dividing people between training, validation and test. No function here is given a label."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gaitjax.data.conventions import Convention, Partition
from gaitjax.errors import InputError
from gaitjax.evaluation.tasks import condition_of

UNITS = {"person": "people", "walk": "walks", "frame": "frames"}
"""What a split can keep whole. Only a split by person measures unseen people."""


class Split(NamedTuple):
    """The rows that one model learns from and is scored on. `view` is None for a model of all views."""

    fold: int
    view: str | None
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def divide(
    subjects: np.ndarray,
    views: np.ndarray,
    partition: Partition | None,
    *,
    folds: int,
    test_share: float,
    validation_share: float,
    per_view: bool,
    seed: int,
    split: str = "person",
) -> tuple[str, list[Split]]:
    """The protocol in words, and its splits. A person is on one side only, and on the same side in every view.

    With `folds`, everyone is tested once. Otherwise `partition` decides, or failing that `test_share`.
    If `split` is another of `UNITS`, `subjects` numbers those instead.
    """
    people = np.random.default_rng(seed).permutation(np.unique(subjects))
    if len(people) < max(folds, 2):
        need = f"{folds} folds. Add more, or lower protocol.folds" if folds else "training and testing. Add more"
        raise InputError(f"The usable {UNITS[split]} number {len(people)}, too few for {need}.")
    if folds:
        name, tested = f"{folds} folds by {split}", np.array_split(people, folds)
    elif partition:
        name, tested = f"by person, following {partition.source}", [people[np.isin(people, list(partition.test))]]
    else:
        count = min(max(1, round(test_share * len(people))), len(people) - 1)
        name, tested = f"by {split}, {test_share:.0%} held out at random", [people[:count]]

    splits = []
    for fold, test in enumerate(tested, start=1):
        # Rolled, so that the folds do not all validate on the same people.
        rest = np.roll(people[~np.isin(people, test)], -(fold - 1) * len(test))
        held_out = min(int(np.ceil(validation_share * len(rest))), len(rest) - 1)
        sides = [np.isin(subjects, side) for side in (rest[held_out:], rest[:held_out], test)]
        for view in np.unique(views).tolist() if per_view else [None]:
            train, validation, probe = (np.flatnonzero(side & ((views == view) | (view is None))) for side in sides)
            if len(probe) and not len(train):
                which = f"View {view} has" if view else "There is"
                raise InputError(f"{which} nobody to train on. Add people, or choose other views with data.views.")
            if len(probe):
                splits.append(Split(fold, view, train, validation, probe))
    if not splits:
        raise InputError("No test person has a usable walk. Check the partition, and what was skipped.")
    return name + (", one model a view" if per_view else ""), splits


def gallery_and_probes(
    subjects: np.ndarray, sequences: np.ndarray, convention: Convention | None, gallery: Sequence[str] = ()
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Masks of the walks to enrol, and of each named set of probes.

    `gallery` names the enrolled sequences. Failing that the dataset's convention does, and failing that each
    person's first half of sequences is enrolled, of those named "nm" if there are any.
    Without a convention, probes are grouped by condition.
    """
    known = np.unique(sequences).tolist()
    if absent := [name for name in gallery if name not in known]:
        raise InputError(f"No test person has the sequence {absent[0]!r}. Choose protocol.gallery from {known[:12]}.")
    if convention and not gallery:
        enrolled = np.isin(sequences, convention.gallery)
        probes = {name: np.isin(sequences, names) for name, names in convention.probes.items()}
    else:
        enrolled = np.isin(sequences, gallery) if gallery else _first_halves(subjects, sequences)
        conditions = np.array([condition_of(sequence) or "nm" for sequence in sequences])
        probes = {name: ~enrolled & (conditions == name) for name in dict.fromkeys(conditions.tolist())}
    probes = {name: mask for name, mask in probes.items() if mask.any()}
    if not enrolled.any() or not probes:
        raise InputError(
            f"The test people's sequences {known[:12]} leave no gallery or no probes. "
            "Identification needs two sequences a person; name the enrolled ones in protocol.gallery."
        )
    return enrolled, probes


def check_matchable(
    subjects: np.ndarray, views: np.ndarray, enrolled: np.ndarray, probes: Mapping[str, np.ndarray]
) -> None:
    """Refuse, before an encoder is trained, the masks of `gallery_and_probes` if they would give no sound figure."""
    if len(set(subjects[enrolled])) < 2:
        raise InputError(
            f"Of the test people, only {subjects[enrolled][0]} has a walk to enrol, and matching needs two. "
            "Add people, or test more of them with protocol.test_share or data.partition."
        )
    # Matching within one view is far easier, and must not pass for matching across views.
    within = [name for name, mask in probes.items() if len(set(views[mask | enrolled])) == 1]
    if 0 < len(within) < len(probes):
        view = views[enrolled][0]
        raise InputError(
            f"The {within[0]} probes have no gallery in another view than their own, {view}, while other probes do. "
            f"Enrol walks of a second view, or match within this one with --config.data.views={view}."
        )


def _first_halves(subjects: np.ndarray, sequences: np.ndarray) -> np.ndarray:
    own = defaultdict(set)
    for subject, sequence in zip(subjects, sequences, strict=True):
        own[subject].add(sequence)
    normal = {
        subject: [name for name in names if condition_of(name) == "nm"] or names for subject, names in own.items()
    }
    first = {subject: sorted(names)[: max(1, len(names) // 2)] for subject, names in normal.items()}
    return np.array([sequence in first[subject] for subject, sequence in zip(subjects, sequences, strict=True)])

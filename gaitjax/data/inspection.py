"""What is in a data folder or a label file. Nothing here imports JAX, so that it answers at once."""

import statistics
from pathlib import Path
from typing import Any

from gaitjax.data import layouts, pickles
from gaitjax.data.catalog import Reason, Skip, Walk, describe_skipped
from gaitjax.data.labels import find_labels, person_key, read_labels
from gaitjax.errors import InputError

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def inspect(path: str | Path) -> dict[str, Any]:
    """Counts for a label file or a folder. Images are counted and not decoded: a run finds the damaged ones."""
    if Path(path).suffix.lower() in _TABLE_SUFFIXES and not Path(path).expanduser().is_dir():
        return _labels(path)
    catalog = layouts.survey(path)
    skipped, lengths = list(catalog.skipped), {}
    for walk in catalog.walks:
        try:
            lengths[walk] = _length(walk)
        except InputError as error:
            skipped.append(Skip(walk.path, Reason.unreadable_walk.name, 1, str(error)))
    subjects = {walk.subject for walk in lengths}
    found = {
        "layout": catalog.layout,
        "dataset": catalog.name,
        "simulated": catalog.simulated,
        "subjects": len(subjects),
        "sequences": len(lengths),
        "frames": sum(lengths.values()),
        "views": sorted({walk.view for walk in lengths} - {""}),
        "skipped": sum(skip.amount for skip in skipped),
        "notes": describe_skipped(skipped),
        "skipped_paths": [skip.path for skip in skipped],
    }
    if file := find_labels(catalog):
        labels = read_labels(file)
        found |= {"labels": file, "without_label": sorted(name for name in subjects if person_key(name) not in labels)}
    return found


def _length(walk: Walk) -> int:
    if walk.storage == "pickle":
        return len(pickles.read_walk(walk.path))
    return 0 if walk.storage == "gei" else walk.files


def _labels(path: str | Path) -> dict[str, Any]:
    labels = read_labels(path).values()
    ages = [label.age for label in labels if label.age is not None]
    return {
        "subjects": len(labels),
        "with_age": len(ages),
        "mean_age": statistics.fmean(ages) if ages else None,
        "female": sum(label.sex == "F" for label in labels),
        "male": sum(label.sex == "M" for label in labels),
    }

"""What is in a data folder or a list of people. Nothing here imports JAX, so that it answers at once."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gaitjax.data import conventions, folders, layouts, pickles, tables, tree, video
from gaitjax.data.catalog import COLOUR, Catalog, Reason, Skip, Walk, describe_reading, describe_skipped
from gaitjax.data.labels import find_labels, is_label_header, person_key, read_labels
from gaitjax.errors import InputError

_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".json")


def inspect(path: str | Path) -> dict[str, Any]:
    """Counts for a dataset, a label file or a list of IDs. Few frames are decoded: a run finds the damaged ones."""
    file = Path(path).expanduser()
    if file.suffix.lower() not in _LIST_SUFFIXES or file.is_dir():
        try:
            return _folder(layouts.survey(path))
        except layouts.FootageError:
            return _folder(layouts.survey(path, colour=True))
    lines = tables.read_text(file).split("\n")
    if file.suffix.lower() == ".json" or tables.find_header(lines, conventions.is_partition_header):
        train, test = (set(map(person_key, side)) for side in conventions.read_partition(str(file)))
        return {
            "subjects": len(train | test),
            "train": len(train),
            "test": len(test),
            "on_both_sides": sorted(train & test),
        }
    if file.suffix.lower() == ".txt" and not tables.find_header(lines, is_label_header):
        return {"subjects": len(set(map(person_key, conventions.read_ids(str(file)))))}
    return _labels(file)


def _folder(catalog: Catalog) -> dict[str, Any]:
    skipped, lengths = list(catalog.skipped), {}
    for walk, held in _with_files(catalog.walks):
        try:
            lengths[walk] = _length(walk, held)
        except InputError as error:
            skipped.append(Skip(walk.path, Reason.unreadable_walk.name, 1, str(error)))
    subjects, first = {walk.subject for walk in lengths}, catalog.walks[0]
    notes = describe_skipped(skipped)
    if catalog.name == "folders" and (doubt := folders.doubt_about_people(catalog)):
        notes.append(f"The folders do not show who is who: {doubt}.")
    found = {
        "layout": catalog.layout,
        "dataset": catalog.name,
        "colour": first.storage in COLOUR,
        "simulated": catalog.simulated,
        "subjects": len(subjects),
        "sequences": len(lengths),
        "frames": sum(lengths.values()),
        "views": sorted({walk.view for walk in lengths} - {""}),
        "example": describe_reading(first),
        "skipped": sum(skip.amount for skip in skipped),
        "skipped_paths": [skip.path for skip in skipped],
    }
    # A fault in a list is told beside the counts, since a run may not need that list, or may name another.
    try:
        if file := find_labels(catalog):
            known = {key for key, label in read_labels(file).items() if label.age is not None or label.sex}
            found |= {
                "labels": file,
                "without_label": sorted(name for name in subjects if person_key(name) not in known),
            }
    except InputError as error:
        notes.append(str(error))
    try:
        if sides := conventions.partition(catalog):
            found |= {"partition": sides.source, "train": len(sides.train), "test": len(sides.test)}
    except InputError as error:
        notes.append(str(error))
    return found | {"notes": notes}


def _with_files(walks: list[Walk]) -> Iterator[tuple[Walk, tree.HeldFiles]]:
    """Only pickles and videos have to be opened, and only for them is an archive read."""
    archived = {walk for walk in walks if walk.storage in ("pickle", "video") and tree.archive_of(walk.path)}
    yield from ((walk, None) for walk in walks if walk not in archived)
    if archived:
        from gaitjax.data import gathering

        yield from gathering.with_files(sorted(archived))


def _length(walk: Walk, held: tree.HeldFiles) -> int:
    if walk.storage == "pickle":
        return pickles.count_frames(walk.path, held)
    if walk.storage == "video":
        return video.read_header(held[0] if held else walk.path).frames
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

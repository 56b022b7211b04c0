"""From the paths that a user names to walks that are ready for a model, or the reason that they are not."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from gaitjax import quality
from gaitjax.data import records
from gaitjax.data.catalog import Skip, Walk, describe_skipped
from gaitjax.data.energy import Recipe
from gaitjax.data.frames import read_gei
from gaitjax.data.layouts import FootageError, is_angle, survey
from gaitjax.data.records import Record
from gaitjax.data.samples import samples, walk_of_each_row
from gaitjax.data.tree import IMAGE_SUFFIXES
from gaitjax.data.workers import prepare_all
from gaitjax.errors import InputError
from gaitjax.video import find_walks, is_footage

logger = logging.getLogger(__name__)

Paths: TypeAlias = str | Path | Iterable[str | Path]

_INDEX = "walks.json"  # which `gaitjax silhouettes` writes beside its folders
_FRAME_RATES = 5, 1000
_LEAST_LEVELS = 8


class Camera(NamedTuple):
    """How footage is read: a clip of the `empty` scene, a `segmenter` file, and a frame rate to use for its own."""

    empty: str | Path | None = None
    segmenter: str | Path | None = None
    fps: float | None = None


class Observation(NamedTuple):
    """`records` holds the walk and its mirror image, or nothing if it is unusable. `facts` begin its answer."""

    records: tuple[Record, ...]
    view: str
    facts: dict[str, Any]


def observe(paths: Paths, recipe: Recipe, size: int, fewest_frames: int, camera: Camera) -> list[Observation]:
    """Every walk in some videos, folders of footage and folders of silhouettes, in order."""
    if camera.fps is not None:
        _check_rate(camera.fps, "--fps")
    found: list[Observation] = []
    for path in [paths] if isinstance(paths, str | Path) else paths:
        walks, filmed = _listed(path, colour=recipe.kind == "rgb")
        if filmed:
            found += [each for walk in walks for each in _filmed(walk, size, fewest_frames, camera)]
        elif recipe.needs_frames and any(walk.storage == "gei" for walk in walks):
            raise InputError(f"{path} holds GEIs, and this model needs frames ({recipe.name}). Give silhouettes.")
        else:
            found += _stored(walks, size, fewest_frames, camera.fps)
    if not found:
        raise InputError("No walk was given. Name a video, or a folder of silhouettes.")
    return found


def rows_of(walks: Sequence[Record], recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """A model's input for some records, and the record behind each of its rows."""
    frames = [record.frames for record in walks]
    return samples(walks, frames, recipe), walk_of_each_row(frames, recipe)


def _listed(path: str | Path, colour: bool) -> tuple[list[Walk], bool]:
    """The walks under a path, and whether they are footage in which the silhouettes have yet to be found."""
    file = Path(os.path.normpath(Path(path).expanduser().absolute()))
    if not colour and is_footage(path):
        return [Walk("", "", "", str(file), "video")], True
    if not colour and file.is_file() and file.suffix.lower() in IMAGE_SUFFIXES:
        _check_gei(file)
        return [Walk("", "", "", str(file), "gei", 1)], False
    try:
        catalog, filmed = survey(path, colour=colour), False
    except FootageError:  # a tree of videos, or of folders of frames
        catalog, filmed = survey(path, colour=True), True
    for line in describe_skipped(catalog.skipped):
        logger.warning(line)
    return catalog.walks, filmed


def _check_gei(file: Path) -> None:
    """A GEI is black beside the body, unlike a photograph, and has many greys, unlike one silhouette."""
    beside = read_gei(str(file), 64)[:32, [*range(8, 16), *range(48, 56)]]
    with Image.open(file) as image:
        few_levels = len(np.unique(image)) < _LEAST_LEVELS
    if few_levels or np.median(beside) > 16:
        raise InputError(f"{file} is one picture, and not a GEI. Give a video, or the folder of a whole walk.")


def _filmed(clip: Walk, size: int, fewest_frames: int, camera: Camera) -> Iterator[Observation]:
    for seen in find_walks(clip.path, empty=camera.empty, segmenter=camera.segmenter, fps=camera.fps):
        _check_rate(seen.fps, f"The frame rate of {clip.path}")
        record = records.from_masks(seen.masks(), size)
        found = _judged(clip, record if record.frames else None, [], fewest_frames, seen.fps)
        found.facts.update(walk=seen.number, start=round(seen.start, 2), end=round(seen.end, 2))
        yield found


def _stored(walks: list[Walk], size: int, fewest_frames: int, fps: float | None) -> Iterator[Observation]:
    for walk, (record, skipped) in zip(walks, prepare_all(walks, size), strict=True):
        # A GEI has no frames to count, and only some frames are kept of a walk in colour.
        fewest = fewest_frames if record and record.is_sequence else 1
        yield _judged(walk, record, skipped, fewest, fps or _indexed_rate(Path(walk.path).with_name(_INDEX)))


def _judged(walk: Walk, record: Record | None, skipped: list[Skip], fewest: int, fps: float | None) -> Observation:
    if record and record.is_sequence and fps not in (None, quality.FRAME_RATE):
        record = records.retimed(record, fps / quality.FRAME_RATE)
    both = (record, records.mirrored(record)) if record and record.frames else ()
    verdict = quality.assess(both, fewest)
    facts: dict[str, Any] = {"path": walk.path, "walk": None, "start": None, "end": None, "fps": fps}
    facts |= {"frames": record.frames if record else 0, **verdict._asdict(), "skipped": describe_skipped(skipped)}
    return Observation(() if verdict.quality == "unusable" else both, _view_of(walk), facts)


def _indexed_rate(index: Path) -> float | None:
    if not index.is_file():
        return None
    try:
        rate = float(json.loads(index.read_text(encoding="utf-8"))["fps"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{index} gives no frame rate. Delete it, or give the rate with --fps.") from None
    _check_rate(rate, f"The frame rate in {index}")
    return rate


def _check_rate(rate: float, source: str) -> None:
    least, most = _FRAME_RATES
    if not least <= rate <= most:
        raise InputError(f"{source} is {rate:g}. Gait needs from {least} to {most} frames a second.")


def _view_of(walk: Walk) -> str:
    """Given one person's folder or one walk's, the levels shift, and only the last name shows that it is a view."""
    name = Path(walk.path).stem
    return walk.view or (name if len(name) == 3 and is_angle(name) else "")

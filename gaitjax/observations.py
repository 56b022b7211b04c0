"""From the paths that a user names to walks that are ready for a model, or the reason that they are not."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gaitjax import quality
from gaitjax.data import records, timing
from gaitjax.data.catalog import Skip, Walk, describe_skipped
from gaitjax.data.energy import Recipe
from gaitjax.data.folders import is_angle
from gaitjax.data.frames import read_gei
from gaitjax.data.layouts import FootageError, survey
from gaitjax.data.records import Record
from gaitjax.data.samples import rows_of as rows_of  # documented here, beside `observe`
from gaitjax.data.tree import IMAGE_SUFFIXES, archive_of
from gaitjax.data.workers import prepare_all
from gaitjax.errors import InputError
from gaitjax.video import find_walks, is_footage
from gaitjax.video.segmenter import Segmenter
from gaitjax.video.source import open_source
from gaitjax.video.writing import retimed_masks, written_walks

logger = logging.getLogger(__name__)

type Paths = str | Path | Iterable[str | Path]

_LEAST_LEVELS = 8


class Camera(NamedTuple):
    """How footage is read: a clip of the `empty` scene, a `segmenter` file, and a frame rate to use for its own."""

    empty: str | Path | None = None
    segmenter: str | Path | None = None
    fps: float | None = None


class Observation(NamedTuple):
    """`records` holds the walk and its mirror image, or nothing if it is unusable. `facts` begin its answer.

    `footage` is what its times are counted in: a video, or the folder that `gaitjax silhouettes` made of one.
    """

    records: tuple[Record, ...]
    view: str
    facts: dict[str, Any]
    footage: str | None = None


def observe(paths: Paths, recipe: Recipe, size: int, fewest_frames: int, camera: Camera) -> list[Observation]:
    """Every walk in some videos, folders of footage and folders of silhouettes, in order.

    A faulty clip or folder raises InputError if it is the only one. Among several it is one unusable walk.
    """
    paths = [paths] if isinstance(paths, str | Path) else list(paths)
    _check_request(paths, camera)
    found: list[Observation] = []
    for path in paths:
        with _fault_noted(Walk("", "", "", str(_absolute(path)), "video"), found, alone=len(paths) == 1):
            walks, filmed = _listed(path, colour=recipe.kind == "rgb")
            if filmed:
                for clip in walks:
                    with _fault_noted(clip, found, alone=len(paths) == len(walks) == 1):
                        found += _filmed(clip, size, fewest_frames, camera)
            elif recipe.needs_frames and any(walk.storage == "gei" for walk in walks):
                raise InputError(f"{path} holds GEIs, and this model needs frames ({recipe.name}). Give silhouettes.")
            else:
                found += _stored(walks, size, fewest_frames, camera.fps)
    return found


def _check_request(paths: list[str | Path], camera: Camera) -> None:
    """A slip in the command is no clip's fault, and is said before any is read."""
    if not paths:
        raise InputError("No walk was given. Name a video, or a folder of silhouettes.")
    for path in paths:
        if not str(path).strip() or not _absolute(path).exists():
            raise InputError(f"{str(path)!r} does not exist. Name a video, or a folder of silhouettes.")
    if camera.fps is not None:
        timing.check_rate(camera.fps, "--fps")
    if camera.empty is not None:
        open_source(camera.empty)
    if camera.segmenter is not None:
        Segmenter(camera.segmenter)


@contextmanager
def _fault_noted(source: Walk, found: list[Observation], alone: bool) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        if alone:
            raise
        found.append(_judged(source, None, [], 0, None))
        found[-1].facts["reason"] = str(error).removeprefix(f"{source.path}: ")


def _absolute(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _listed(path: str | Path, colour: bool) -> tuple[list[Walk], bool]:
    """The walks under a path, and whether they are footage in which the silhouettes have yet to be found."""
    file = _absolute(path)
    if not colour and is_footage(path):
        return [Walk("", "", "", str(file), "video")], True
    if not colour and file.is_file() and file.suffix.lower() in IMAGE_SUFFIXES:
        _check_gei(file)
        return [Walk("", "", "", str(file), "gei", 1)], False
    try:
        catalog, filmed = survey(path, colour=colour), False
    except FootageError:  # a tree of videos, or of folders of frames
        catalog, filmed = survey(path, colour=True), True
        if archive := archive_of(catalog.walks[0].path):
            raise InputError(f"Walkers cannot be cut out of footage inside {archive}. Unpack it.") from None
    for line in describe_skipped(catalog.skipped):
        logger.warning(line)
    return catalog.walks, filmed


def _check_gei(file: Path) -> None:
    """A GEI is black beside the body, unlike a photograph, and has many greys, unlike one silhouette."""
    beside = read_gei(str(file), 64)[:32, [*range(8, 16), *range(48, 56)]]
    with Image.open(file) as image:
        few_levels = len(np.unique(np.asarray(image))) < _LEAST_LEVELS
    if few_levels or np.median(beside) > 16:
        raise InputError(f"{file} is one picture, and not a GEI. Give a video, or the folder of a whole walk.")


def _filmed(clip: Walk, size: int, fewest_frames: int, camera: Camera) -> list[Observation]:
    """All of a clip's walks or none, since those before a fault may be spoilt by it."""
    found = []
    for seen in find_walks(clip.path, empty=camera.empty, segmenter=camera.segmenter, fps=camera.fps):
        record = records.from_masks(retimed_masks(seen, clip.path), size)
        found.append(_judged(clip, record, [], fewest_frames, seen.fps)._replace(footage=clip.path))
        found[-1].facts.update(walk=seen.number, start=round(seen.start, 2), end=round(seen.end, 2))
    return found


def _stored(walks: list[Walk], size: int, fewest_frames: int, fps: float | None) -> Iterator[Observation]:
    places = [Path(walk.path).resolve() for walk in walks]
    written = {out: written_walks(out) for out in {place.parent for place in places}}
    for walk, place, (record, skipped) in zip(walks, places, prepare_all(walks, size), strict=True):
        times = written[place.parent].get(place.name)
        rate = timing.FRAME_RATE if times else fps  # `gaitjax silhouettes` has retimed its walks already
        if record and record.is_sequence and rate not in (None, timing.FRAME_RATE):
            record = records.retimed(record, rate / timing.FRAME_RATE)
        # A GEI has no frames to count, and only some frames are kept of a walk in colour.
        found = _judged(walk, record, skipped, fewest_frames if record and record.is_sequence else 1, rate)
        if times:
            found.facts.update(times, fps=rate)
        yield found._replace(footage=str(place.parent) if times else None)


def _judged(walk: Walk, record: Record | None, skipped: list[Skip], fewest: int, fps: float | None) -> Observation:
    both = (record, records.mirrored(record)) if record and record.frames else ()
    verdict = quality.assess(both, fewest)
    facts: dict[str, Any] = {"path": walk.path, "walk": None, "start": None, "end": None, "fps": fps}
    facts |= {"frames": record.frames if record else 0, **verdict._asdict(), "skipped": describe_skipped(skipped)}
    return Observation(() if verdict.quality == "unusable" else both, _view_of(walk), facts)


def _view_of(walk: Walk) -> str:
    """Given one person's folder or one walk's, the levels shift, and only the last name shows that it is a view."""
    name = Path(walk.path).stem
    return walk.view or (name if len(name) == 3 and is_angle(name) else "")

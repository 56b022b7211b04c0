"""From footage to its walks, each as soon as it has ended."""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gaitjax.errors import InputError
from gaitjax.video import background
from gaitjax.video.background import SHORTEST, Scene
from gaitjax.video.figures import find_figures
from gaitjax.video.segmenter import Segmenter
from gaitjax.video.sightings import Sighting
from gaitjax.video.source import Picture, Source, open_source, pictures
from gaitjax.video.stretches import Stretch, missed, stretches
from gaitjax.video.tracking import Track, Tracker

_LONGEST_SECONDS = 20  # of a track that is held in memory
_AHEAD = 8  # pictures
_TIMES_LISTED = 5

_log = logging.getLogger(__name__)


def find_walks(
    path: str | Path, *, empty: str | Path | None = None, segmenter: str | Path | None = None, fps: float | None = None
) -> Iterator[Sighting]:
    """Each walk in a fixed camera's video, or in a folder of its frames, in the order in which they end.

    `empty` is a clip or a photograph of the scene with nobody in it, `segmenter` an ONNX or TFLite file, and `fps`
    the frame rate of a folder, or of a video that states a wrong one. Footage without a walk raises InputError, and
    so does a damaged file, perhaps after the walks that came before the fault.
    """
    source, tally, number = open_source(path, fps), Counter[str](), 0
    lost: list[tuple[int, int]] = []
    network = None if segmenter is None else Segmenter(segmenter)
    known = None if empty is None else background.empty_scene(open_source(empty))
    if known and not known.steady:
        raise InputError(f"{empty}: the camera moves. Film the empty scene from where the walk was filmed.")
    for number, (stretch, shape) in enumerate(_walks(source, known, network, tally, lost), 1):
        start, end = stretch.first / source.rate, (stretch.first + len(stretch.figures)) / source.rate
        if 2 * sum(figure.grazes for figure in stretch.figures if figure) > len(stretch.figures):
            _log.warning(f"{path}: walk {number} touches the top or bottom of the picture. Film from further back.")
        yield Sighting(number, start, end, source.rate, stretch.direction, stretch.figures, shape)
    if not number:
        raise InputError(f"{path}: {_why_no_walk(tally, source.rate, empty)}")
    if (seconds := tally["unmatched"] / source.rate) >= 1:
        _log.warning(f"{path}: skipped {seconds:.0f} s in which the camera moves or most of the picture changes.")
    if lost:
        times = [f"{first / source.rate:.1f} to {last / source.rate:.1f} s" for first, last in lost[:_TIMES_LISTED]]
        more = f" and {len(lost) - len(times)} more times" if len(lost) > len(times) else ""
        _log.warning(
            f"{path}: left out what moves from {', '.join(times)}{more}, which lacks the outline of one person "
            "walking. If it is a walk, film it again, alone and against a background that the clothes stand out from."
        )


def _walks(
    source: Source, known: Scene | None, network: Segmenter | None, tally: Counter[str], lost: list[tuple[int, int]]
) -> Iterator[tuple[Stretch, tuple[int, ...]]]:
    """`tally` counts the frames of each kind, to explain a failure. `lost` gains the spans that were missed."""
    tracker = Tracker(source.rate)
    for tick, picture, scene in _ahead(_with_scenes(source, known)):
        found = find_figures(picture, scene) if scene.steady else None
        figures = [network.refined(figure, picture) if network else figure for figure in found or []]
        tally.update(
            frames=1,
            unmatched=int(found is None),
            something=int(bool(figures)),
            whole=int(any(not figure.cut and (figure.human or not figure.grazes) for figure in figures)),
            person=int(any(figure.human and not figure.cut for figure in figures)),
        )
        ended = [each for track in tracker.step(tick, figures) for each in _ended(track, source.rate, lost)]
        ended += [each for track in tracker.tracks for each in _overdue(track, source.rate, lost)]
        yield from ((stretch, picture.shape[:2]) for stretch in ended)
    for track in sorted(tracker.tracks, key=lambda track: track.last_seen):
        yield from ((stretch, picture.shape[:2]) for stretch in _ended(track, source.rate, lost))


def _with_scenes(source: Source, known: Scene | None) -> Iterator[tuple[int, Picture, Scene]]:
    scenes, until = iter([(math.inf, known)]) if known else background.scenes(source), 0.0
    for tick, picture in pictures(source):
        while tick >= until:
            until, scene = next(scenes)
        if picture.shape != scene.picture.shape:
            raise InputError(
                f"{source.path}: its frames and the empty scene differ in size. Film both with the same settings."
            )
        yield tick, picture, scene


def _ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The same items, made a little ahead of need on another core."""
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(next, items, None) for _ in range(_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item


def _ended(track: Track, rate: float, lost: list[tuple[int, int]]) -> list[Stretch]:
    found = list(stretches(track.figures, rate))
    lost += missed(track.figures, found, rate)
    return found


def _overdue(track: Track, rate: float, lost: list[tuple[int, int]]) -> list[Stretch]:
    """Take the older part out of a long track, and return its walks. One that has just begun is left whole."""
    if track.last_seen - next(iter(track.figures)) < _LONGEST_SECONDS * rate:
        return []
    found, kept_from = list(stretches(track.figures, rate)), track.last_seen - round(2 * rate)
    if found and (end := found[-1].first + len(found[-1].figures)) > kept_from:
        is_recent = track.last_seen - found[-1].first < _LONGEST_SECONDS * rate / 2
        kept_from = found.pop().first if is_recent else min(end, track.last_seen)
    lost += missed({tick: figure for tick, figure in track.figures.items() if tick < kept_from}, found, rate)
    track.figures = {tick: figure for tick, figure in track.figures.items() if tick >= kept_from}
    return found


def _why_no_walk(tally: Counter[str], rate: float, empty: str | Path | None) -> str:
    few = rate / 2
    if tally["frames"] < 2 * few:
        return f"too short to hold a walk, at {tally['frames'] / rate:.1f} s. Film at least two seconds of walking."
    if tally["unmatched"] > tally["frames"] / 4:
        cause = f"the camera moves, or {empty} shows another scene" if empty else "the camera moves"
        return f"{cause}, so the walker cannot be told from the background. Film from a tripod or a shelf."
    if tally["something"] < few:
        return (
            "the scene is empty: nobody moves in it. Film someone walking across the picture, at least "
            f"{2 * SHORTEST} pixels tall. For someone who stays in one part of it, give a clip of the scene in --empty."
        )
    if tally["whole"] < few:
        return "nobody is seen whole: what moves is cut by the picture's edge. Film from further back."
    if tally["person"] < max(few, tally["whole"] / 2):
        return "nobody walks: what moves does not have the shape of one person. Film one person, from head to foot."
    return (
        "nobody walks for long enough: someone is seen, but stays in place, or the camera follows them. "
        "Film two seconds of walking across, from a camera that stands still."
    )

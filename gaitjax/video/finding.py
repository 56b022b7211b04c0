"""From footage to its walks, in one pass."""

from collections.abc import Iterator
from pathlib import Path

from gaitjax.errors import InputError
from gaitjax.video import background
from gaitjax.video.figures import find_figures
from gaitjax.video.sightings import Sighting
from gaitjax.video.source import open_source, pictures
from gaitjax.video.tracking import Tracker


def find_walks(
    path: str | Path, *, empty: str | Path | None = None, segmenter: str | Path | None = None, fps: float | None = None
) -> Iterator[Sighting]:
    """Each walk in a fixed camera's video, or in a folder of its frames, as soon as it has ended."""
    source = open_source(path, fps)
    scenes = iter([(float("inf"), background.empty_scene(open_source(empty)))]) if empty else background.scenes(source)
    tracker, until, tracks, number = Tracker(source.rate), 0.0, [], 0
    for tick, picture in pictures(source):
        while tick >= until:
            until, scene = next(scenes)
        if not scene.steady:
            raise InputError(f"{path}: the camera moves. Film from a tripod, or stand the camera on something.")
        tracks += tracker.step(tick, find_figures(picture, scene) or [])
    for track in tracks + tracker.tracks:
        if len(ticks := [tick for tick, figure in track.items() if not figure.cut]) >= 15:
            number += 1
            way = "right" if track[ticks[-1]].centre > track[ticks[0]].centre else "left"
            figures = [track.get(tick) for tick in range(ticks[0], ticks[-1] + 1)]
            start, end = ticks[0] / source.rate, (ticks[-1] + 1) / source.rate
            yield Sighting(number, start, end, source.rate, way, figures, picture.shape[:2])
    if not number:
        raise InputError(f"{path}: the scene is empty: nobody walks through it. Film someone walking past the camera.")

"""Cutting a track into the stretches in which one person walks one way."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gaitjax.video.figures import Figure

_SLOWEST = 0.15  # body heights a second; the usual pace is 0.75
_LEAST_TRAVEL, _MISSED_TRAVEL = 0.3, 0.5  # body heights
_SHORTEST_SECONDS, _TURN_SECONDS = 0.5, 0.2
_DISTANCE = 3  # body heights from the camera, roughly, which turns growth into speed
_SAME_WAY = 0.4  # the cosine of the sharpest bend


class Stretch(NamedTuple):
    """`figures` begin at tick `first`, with None where the walker was not seen whole and alone."""

    first: int
    figures: list[Figure | None]
    direction: str


def stretches(track: Mapping[int, Figure], rate: float) -> Iterator[Stretch]:
    """The walks in a track: a stop or a turn ends one."""
    people = {tick: figure for tick, figure in track.items() if figure.human and not figure.cut}
    if len(people) < max(_SHORTEST_SECONDS * rate, sum(not figure.cut for figure in track.values()) / 2, 3):
        return
    people = _steady(people, rate)
    if len(people) < 3:
        return
    ticks = np.arange(min(people), max(people) + 1)
    velocities, trim = _velocities(people, ticks, rate), round(_TURN_SECONDS * rate)
    for start, stop in _runs(velocities):
        across, nearer = velocities[start:stop].sum(axis=0) / rate
        sideways = abs(across) >= abs(nearer) / 2
        # Someone who comes closer loses their legs to the edge; someone who walks along it only grazes it.
        during = ticks[start + trim * (start > 0) : max(0, stop - trim * (stop < len(ticks)))].tolist()
        kept = {tick: people[tick] for tick in during if tick in people and (sideways or not people[tick].grazes)}
        if len(kept) >= _SHORTEST_SECONDS * rate and np.hypot(across, nearer) >= _LEAST_TRAVEL:
            direction = ("left", "right")[int(across > 0)] if sideways else ("away", "towards")[int(nearer > 0)]
            yield Stretch(min(kept), [kept.get(tick) for tick in range(min(kept), max(kept) + 1)], direction)


def missed(track: Mapping[int, Figure], walks: Iterable[Stretch], rate: float) -> Iterator[tuple[int, int]]:
    """The first and last tick of each span in which the track travels in full view, and yet is in none of `walks`."""
    spans = [range(walk.first, walk.first + len(walk.figures)) for walk in walks]
    for is_kept, run in groupby(track, lambda tick: any(tick in span for span in spans)):
        if not is_kept and len(ticks := [tick for tick in run if not track[tick].cut]) >= _SHORTEST_SECONDS * rate:
            centres, heights, widths = np.array(
                [(f.centre, f.height, f.width) for f in map(track.__getitem__, ticks)]
            ).T
            # What lies flat is a long shadow, which comes into view before its owner does.
            if np.ptp(centres) >= _MISSED_TRAVEL * np.median(heights) and np.median(heights / widths) > 0.5:
                yield ticks[0], ticks[-1]


def _steady(people: Mapping[int, Figure], rate: float) -> dict[int, Figure]:
    """Without the figures that have lost a part behind something, or gained one from someone else."""
    heights, fills = np.array([(figure.height, figure.fill) for figure in people.values()]).T
    usual = _running_median(heights, int(rate / 2))
    bulk = fills * (heights / usual) ** 2
    bulk /= _running_median(bulk, int(1.5 * rate))
    alike = (np.abs(heights / usual - 1) < 0.15) & (bulk > 0.65) & (bulk < 1.4)
    return {tick: figure for (tick, figure), keep in zip(people.items(), alike, strict=True) if keep}


def _running_median(values: np.ndarray, reach: int) -> np.ndarray:
    """SciPy's would take longer to import than a second of video takes to read."""
    return np.median(sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1), axis=1)


def _velocities(people: Mapping[int, Figure], ticks: np.ndarray, rate: float) -> np.ndarray:
    """Across the picture and towards the camera at each tick, in body heights a second."""
    centres, heights = (
        np.interp(ticks, list(people), values)
        for values in zip(*((f.centre, f.height) for f in people.values()), strict=True)
    )
    # A head bobs with each step, so growth is measured over longer.
    across, growth = _slopes(centres, round(0.3 * rate)), _slopes(np.log(heights), round(0.7 * rate))
    return np.stack([across / heights, growth * _DISTANCE], axis=1) * rate


def _slopes(values: np.ndarray, reach: int) -> np.ndarray:
    """Of the line that best fits the values within `reach` of each."""
    width = min(2 * max(1, reach) + 1, len(values))
    offsets = np.arange(width) - (width - 1) / 2
    return np.pad(np.correlate(values, offsets / (offsets @ offsets)), (width // 2, (width - 1) // 2), "edge")


def _runs(velocities: np.ndarray) -> Iterator[tuple[int, int]]:
    start, heading = 0, np.zeros(2)
    for now, velocity in enumerate([*velocities, np.zeros(2)]):
        speed = np.hypot(*velocity)
        if speed < _SLOWEST or velocity @ heading < _SAME_WAY * speed * np.hypot(*heading):
            if now > start:
                yield start, now
            start, heading = now + 1, np.zeros(2)
        else:
            heading += velocity

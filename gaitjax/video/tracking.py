"""Following figures from one picture to the next.

To confuse two people is worse than to lose one, so a doubtful match starts a new track.
"""

from itertools import islice
from statistics import median
from typing import NamedTuple

import numpy as np

from gaitjax.video.figures import Figure

_LOST_SECONDS, _HIDDEN_SECONDS = 0.6, 2.5  # for which a track lasts unseen, and merged with another
_SETTLED = 5  # frames
_FURTHEST = 0.45  # body heights from where the figure was expected
_OTHER_CLOTHES = 0.5  # of the picture's mean, in any channel


class Place(NamedTuple):
    centre: float
    top: float
    height: float
    width: float


class Track:
    """One thing's figures by tick. A tick is missing where it was not seen by itself."""

    def __init__(self, tick: int, figure: Figure) -> None:
        self.figures = {tick: figure}
        self.last_seen = self.last_present = tick

    def expected(self, tick: int) -> Place:
        """Where it will be at `tick`, if it keeps its pace."""
        recent = list(islice(reversed(self.figures.items()), 15))
        # The centre of a figure that is still coming into the picture moves at half of its pace.
        whole = [(when, figure) for when, figure in recent if not figure.cut]
        paced = whole if len(whole) > 2 and not recent[0][1].cut else recent
        (last, newest), (first, oldest) = paced[0], paced[-1]
        centre = newest.centre + (newest.centre - oldest.centre) * (tick - last) / max(1, last - first)
        boxes = [(each.top, each.height, each.width) for _, each in recent[:7]]
        return Place(centre, *map(median, zip(*boxes, strict=True)))


class Tracker:
    """Takes each picture's figures in turn."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.tracks: list[Track] = []

    def step(self, tick: int, figures: list[Figure]) -> list[Track]:
        """Extend the tracks, and return those that have ended."""
        ended = [track for track in self.tracks if self._has_ended(track, tick)]
        self.tracks = [track for track in self.tracks if track not in ended]
        places = {track: track.expected(tick) for track in self.tracks}
        costs = {(each, at): _cost(each, places[each], figure) for each in places for at, figure in enumerate(figures)}
        owners: dict[int, Track] = {}
        for track, column in sorted(costs, key=costs.__getitem__):  # the surest matches first
            if costs[track, column] < 1 and column not in owners and track not in owners.values():
                owners[column] = track
        unseen = [track for track in self.tracks if track not in owners.values() and len(track.figures) >= _SETTLED]
        for column, figure in enumerate(figures):
            inside = [track for track in unseen if _holds(figure, places[track])]
            owner = owners.get(column)
            sharing = inside + ([owner] if owner and len(owner.figures) >= _SETTLED else [])
            if len(sharing) > 1 and self._came_together(sharing):
                for track in sharing:
                    track.last_present = tick
            elif owner:
                owner.figures[tick], owner.last_seen, owner.last_present = figure, tick, tick
            else:
                self.tracks.append(Track(tick, figure))
        return ended

    def _has_ended(self, track: Track, tick: int) -> bool:
        lost, hidden = ((tick - since) / self.rate for since in (track.last_present, track.last_seen))
        return lost > _LOST_SECONDS or hidden > _HIDDEN_SECONDS

    @staticmethod
    def _came_together(tracks: list[Track]) -> bool:
        """Whether two of them were ever seen apart. If not, they are one thing whose track was broken."""
        first, *others = sorted(tracks, key=lambda track: track.last_seen)
        return any(next(iter(other.figures)) + _SETTLED // 2 <= first.last_seen for other in others)


def _cost(track: Track, place: Place, figure: Figure) -> float:
    """Under 1 for a possible match."""
    centre, top, height, _ = place
    last, tallest = track.figures[track.last_seen], max(height, figure.height)
    across = abs(figure.centre - centre) / tallest / _FURTHEST
    # Either end will do, since the head or the legs may have been missed.
    down = min(abs(figure.top - top), abs(figure.bottom - top - height)) / tallest / _FURTHEST
    clothes = 0 if figure.cut or last.cut else np.abs(figure.colour - last.colour).max() / _OTHER_CLOTHES
    parts = across, down, clothes, abs(figure.height - height) / tallest / 0.6
    return float(np.linalg.norm(parts))


def _holds(figure: Figure, place: Place) -> bool:
    centre, top, height, width = place
    across = min(figure.right, centre + width / 2) - max(figure.left, centre - width / 2)
    down = min(figure.bottom, top + height) - max(figure.top, top)
    return across > 0 and down > 0 and across * down > 0.4 * width * height

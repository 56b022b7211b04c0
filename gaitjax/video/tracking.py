"""Following figures from one picture to the next."""

from gaitjax.video.figures import Figure

Track = dict[int, Figure]


class Tracker:
    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.tracks: list[Track] = []

    def step(self, tick: int, figures: list[Figure]) -> list[Track]:
        for figure in figures:
            for track in self.tracks:
                last = track[next(reversed(track))]
                if tick not in track and abs(last.centre - figure.centre) < last.height / 2:
                    track[tick] = figure
                    break
            else:
                self.tracks.append({tick: figure})
        ended = [track for track in self.tracks if tick - next(reversed(track)) > self.rate / 2]
        self.tracks = [track for track in self.tracks if tick - next(reversed(track)) <= self.rate / 2]
        return ended

"""One person walking one way, as silhouettes in their places in the picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gaitjax.data.frames import Mask
from gaitjax.video.figures import Figure
from gaitjax.video.source import shrunk

_TALL_ENOUGH = 128  # pixels: twice what a network is given


@dataclass(frozen=True)
class Sighting:
    """`start` and `end` are in seconds. `direction` is "left", "right", "towards" or "away"."""

    number: int
    start: float
    end: float
    fps: float
    direction: str
    figures: Sequence[Figure | None] = field(repr=False, compare=False)
    shape: tuple[int, ...] = field(repr=False)

    @property
    def frames(self) -> int:
        """How many frames the walk lasts, with those in which the walker was not seen whole."""
        return len(self.figures)

    def masks(self) -> Iterator[Mask | None]:
        """The whole picture in each frame, or None where the walker was lost, cut off or overlapped someone.

        A picture in which the walker is several times taller than any network needs is made smaller.
        """
        factor = max(1, min(figure.height for figure in self.figures if figure) // _TALL_ENOUGH)
        for figure in self.figures:
            if figure is None:
                yield None
                continue
            mask = np.zeros((self.shape[0] // factor, self.shape[1] // factor), bool)
            (top, above), (left, before) = divmod(figure.top, factor), divmod(figure.left, factor)
            blocks = np.pad(figure.mask() * np.uint8(255), ((above, factor - 1), (before, factor - 1)))
            body = shrunk(blocks, factor)[: mask.shape[0] - top, : mask.shape[1] - left] > 127
            mask[top : top + body.shape[0], left : left + body.shape[1]] = body
            mask[[0, -1]] = mask[:, [0, -1]] = False  # alignment would drop a body that only grazes the edge
            yield mask

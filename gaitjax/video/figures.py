"""The upright things in one picture that are not part of its scene."""

from typing import NamedTuple

import cv2
import numpy as np

from gaitjax.video import camera
from gaitjax.video.background import Scene
from gaitjax.video.source import Picture, shrunk


class Figure(NamedTuple):
    """A silhouette that fills rows `top` to `bottom - 1`, with its rows packed into bits."""

    left: int
    top: int
    right: int
    bottom: int
    centre: float
    cut: bool
    bits: np.ndarray

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    def mask(self) -> np.ndarray:
        return np.unpackbits(self.bits, axis=1, count=self.width)


def find_figures(picture: Picture, scene: Scene) -> list[Figure] | None:
    expected = cv2.LUT(scene.picture, camera.exposure(scene.small, shrunk(picture, scene.factor)))
    mask = cv2.medianBlur((camera.grey(cv2.absdiff(picture, expected)) > 25).view(np.uint8), 3)
    joined = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((len(mask) // 20 * 2 + 1, 3), np.uint8))
    found = []
    for left, top, width, height, _ in cv2.connectedComponentsWithStats(joined)[2][1:].tolist():
        body = mask[top : top + height, left : left + width]
        if height >= 24 and body.any():
            cut = left == 0 or left + width == mask.shape[1]
            centre = left + float(body.nonzero()[1].mean())
            found.append(Figure(left, top, left + width, top + height, centre, cut, np.packbits(body, axis=1)))
    return found

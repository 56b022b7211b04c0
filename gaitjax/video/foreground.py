"""Which pixels of a picture are a body, given how the picture would look with nobody in it."""

import math
from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from gaitjax.video import shadows
from gaitjax.video.camera import grey
from gaitjax.video.source import Picture

Binary: TypeAlias = UInt8[np.ndarray, "height width"]

_LEAST_CHANGE = 10  # levels of 255: compression moves a still scene by about this much
_NOISES = 4.5  # median deviations, or three standard ones
_FLUTTERS = 2.5
_SHARP = 18  # levels across three pixels


def thresholds(picture: Picture, expected: Picture, flutter: Binary) -> Float[np.ndarray, "height width"]:
    """The least change that counts at each pixel: above this picture's grain, and above leaves, water and screens."""
    change = _smooth(grey(picture).astype(np.float32) - grey(expected))
    # Row by row, since grass or gravel is coarser where it is nearer, and a person fills little of any row.
    steps = np.abs(change[:, 4::2] - change[:, :-4:2])
    grain = np.sort(steps, axis=1)[:, steps.shape[1] // 2, None] / np.float32(math.sqrt(2))
    grain = cv2.blur(np.minimum(grain, 2 * np.median(grain)), (1, 9))
    return np.maximum(flutter * np.float32(_FLUTTERS), np.maximum(_LEAST_CHANGE, _NOISES * grain))


def difference(picture: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The change in whichever channel changes most, after smoothing away grain."""
    return _largest(cv2.absdiff(_smooth(picture), _smooth(expected)))


def body_pixels(picture: Picture, expected: Picture, least: np.ndarray, height: float) -> tuple[Binary, np.ndarray]:
    """The body in a crop around someone about `height` pixels tall, and `shadows.dimming` of the crop."""
    seen, bare = _smooth(picture.astype(np.float32)), _smooth(expected.astype(np.float32))
    dimming = shadows.dimming(seen, bare, least)
    # The scene's own edges show as change when the camera is off by a fraction of a pixel.
    least = np.maximum(least, 0.6 * cv2.morphologyEx(grey(bare), cv2.MORPH_GRADIENT, block(3, 3)))
    outlined = _outlined(seen, bare, least, dimming, height)
    shade = shadows.soft_shade(seen, bare, outlined, height)
    change = _largest(cv2.absdiff(seen, bare * cv2.merge([shade] * 3)))
    evidence = change / np.maximum(least, 0.4 * cv2.dilate(change, block(3, 3)))
    # Neighbours vote, which removes specks, mends the seam where light clothes meet dark, and finds faint trousers.
    near, around = _smooth(np.minimum(evidence, 2)), cv2.blur(np.minimum(evidence, 1), (5, 7))
    body = ((near > 1) | ((near > 0.65) & (around > 0.68))) & (outlined > 0)
    body &= ~shadows.evident(picture, expected, dimming, body)
    mask = cv2.morphologyEx(body.view(np.uint8), cv2.MORPH_CLOSE, block(0.04 * height, 1))
    fill(mask, height**2 / 150)
    # The outline belongs halfway up the slope of its edge, so that contrast does not fatten the body.
    mask[(mask > cv2.erode(mask, block(3, 3))) & (change < 0.45 * cv2.dilate(change, block(5, 5)))] = 0
    return mask, dimming


def _outlined(seen: np.ndarray, bare: np.ndarray, least: np.ndarray, dimming: np.ndarray, height: float) -> Binary:
    """Generously, where a body may be: between sharp edges of the change, and wherever shade cannot explain it."""
    change = grey(seen - bare)
    edges = cv2.morphologyEx(change, cv2.MORPH_GRADIENT, block(3, 3)) > np.maximum(1.3 * least, _SHARP)
    solid = (dimming < shadows.DARKEST_SOFT) & (_largest(cv2.absdiff(seen, bare)) > 2 * least)
    outlined = cv2.morphologyEx((edges | solid).view(np.uint8), cv2.MORPH_CLOSE, block(0.1 * height, 0.14 * height))
    return fill(outlined, height**2)


def fill(mask: Binary, largest: float) -> Binary:
    """Fill the holes of up to `largest` pixels, in place."""
    outlines, nesting = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for number, outline in enumerate(outlines):
        if nesting[0, number, 3] >= 0 and cv2.contourArea(outline) <= largest:
            cv2.fillPoly(mask, [outline], (1,))
    return mask


def block(height: float, width: float) -> Binary:
    """A rectangle for morphology, with odd sides so that it has a centre."""
    return np.ones((int(height) // 2 * 2 + 1, int(width) // 2 * 2 + 1), np.uint8)


def _smooth(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (3, 3), 0)


def _largest(channels: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(channels)
    return np.maximum(np.maximum(red, green), blue)

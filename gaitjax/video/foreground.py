"""Which pixels of a picture are a body, given how the picture would look with nobody in it."""

import math
from functools import cache, reduce

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from gaitjax.video import shadows
from gaitjax.video.camera import grey
from gaitjax.video.source import Picture

type Binary = UInt8[np.ndarray, "height width"]

LEAST_CHANGE = 10  # levels of 255: compression moves a still scene by about this much
_LEAST_FAINT = 6
_NOISES = 4.5  # median deviations, or three standard ones
_FLUTTERS, _STRIPES = 2.5, 3
_SHARP = 18  # levels across three pixels
_FAINT, _FAINT_RUN = 0.4, 0.55  # of the threshold: at a pixel, and on average along a limb
_HALO = 0.15  # of the greatest change nearby
_LIMB = 0.1  # body heights


def noise_levels(picture: Picture, expected: Picture, flutter: Binary) -> Float[np.ndarray, "height width"]:
    """How far each pixel may change by itself: through this picture's grain, or as leaves, water and screens do."""
    change = _smooth(grey(picture).astype(np.float32) - grey(expected))
    # Row by row, since grass or gravel is coarser where it is nearer, and a person fills little of any row.
    steps = np.abs(change[:, 4::3] - change[:, :-4:3])
    grain = np.sort(steps, axis=1)[:, steps.shape[1] // 2, None] / np.float32(math.sqrt(2))
    grain = cv2.blur(np.minimum(grain, 2 * np.sort(grain, axis=0)[len(grain) // 2]), (1, 9))
    # A camera that drifts brings in a strip that the scene never held, and moves each level edge. Both fill a few
    # rows from side to side, where a shadow on a wall would fill many.
    across = np.sort(np.abs(change[:, ::4]), axis=1)
    thin = cv2.morphologyEx(across[:, across.shape[1] // 2, None].copy(), cv2.MORPH_TOPHAT, block(len(change) / 6, 1))
    stripe = cv2.dilate(thin, block(3, 1))
    return np.maximum(flutter * np.float32(_FLUTTERS), np.maximum(_NOISES * grain, _STRIPES * stripe))


def difference(picture: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The change in whichever channel changes most, after smoothing away grain."""
    return _largest(cv2.absdiff(_smooth(picture), _smooth(expected)))


def above_usual(change: np.ndarray) -> float:
    """Four times the median, which grain and uneven light seldom reach."""
    some = np.sort(change[::5, ::5], axis=None)
    return 4 * float(some[len(some) // 2])


def body_pixels(
    picture: Picture, expected: Picture, noise: np.ndarray, unrest: float, height: float
) -> tuple[Binary, np.ndarray]:
    """The body in a crop around someone about `height` pixels tall, and `shadows.dimming` of the crop.

    `noise` is the crop's part of `noise_levels`, and `unrest` is `above_usual` of the whole picture.
    """
    seen, bare = (_smooth(each).astype(np.float32) for each in (picture, expected))
    light, usual, moved = grey(seen), grey(bare), _largest(cv2.absdiff(seen, bare))
    dimming = shadows.dimming(seen, bare, np.maximum(noise, LEAST_CHANGE))
    # The scene's own edges show as change when the camera is off by a fraction of a pixel.
    noise = np.maximum(noise, 0.6 * cv2.morphologyEx(usual, cv2.MORPH_GRADIENT, block(3, 3)))
    # Faint change is judged against `unusual`, which is lower on smooth ground and higher where the light is uneven.
    least, unusual = np.maximum(noise, LEAST_CHANGE), np.maximum(noise, max(_LEAST_FAINT, unrest))
    # Generously, where a body may be: between sharp edges of the change, and wherever shade cannot explain it.
    edges = cv2.morphologyEx(light - usual, cv2.MORPH_GRADIENT, block(3, 3)) > np.maximum(1.3 * least, _SHARP)
    solid = (dimming < shadows.DARKEST_SOFT) & (moved > np.minimum(unusual, 2 * least))
    outlined = cv2.morphologyEx((edges | solid).view(np.uint8), cv2.MORPH_CLOSE, block(0.1 * height, 0.14 * height))
    mask = np.zeros_like(fill(outlined, height**2))
    if outlined.any():
        box, shade = bounds(outlined, 4), shadows.soft_shade(light, usual, outlined, height)
        change = _largest(cv2.absdiff(seen[box], bare[box] * cv2.merge([shade[box]] * 3)))
        body = _stands_out(change, least[box], unusual[box], outlined[box], height)
        body &= ~shadows.evident(picture[box], expected[box], dimming[box], body)
        mask[box] = _mended(body.view(np.uint8), change, height)
    return mask, dimming


def _stands_out(
    change: np.ndarray, least: np.ndarray, unusual: np.ndarray, allowed: Binary, height: float
) -> np.ndarray:
    """Plain change, and faint change that is joined to it and runs on as a limb does, where grain would not."""
    # A camera's sharpening draws a halo beside dark clothes, and they dim the ground. Both grow with the contrast.
    beside = cv2.dilate(change, block(3, 0.2 * height))
    evidence = change / np.maximum(np.maximum(least, _HALO * beside), 0.4 * cv2.dilate(change, block(3, 3)))
    # Neighbours vote, which removes specks and mends the seam where light clothes meet dark.
    near = _smooth(np.minimum(evidence, 2))
    capped = np.minimum(change / np.maximum(unusual, 0.4 * beside), 1)
    along = reduce(np.maximum, (cv2.filter2D(capped, -1, limb) for limb in _limbs(round(_LIMB * height / 2))))
    plain = (near > 1) & (allowed > 0)
    faint = (near * least > _FAINT * unusual) & (along > _FAINT_RUN) & (allowed > 0)
    # The ground under the feet is always a little darker, and must not lengthen the body.
    faint[bounds(plain.view(np.uint8))[0].stop :] = False
    return shadows.joined((plain | faint).view(np.uint8), plain)


@cache
def _limbs(reach: int) -> list[np.ndarray]:
    """Kernels that take the mean along an upright line, and along one that leans either way as a striding leg does."""
    side = 2 * reach + 1
    ends = (((reach + lean, 0), (reach - lean, side - 1)) for lean in (0, round(0.7 * reach), -round(0.7 * reach)))
    return [cv2.line(np.zeros((side, side), np.float32), *pair, (1 / side,)) for pair in ends]


def _mended(body: Binary, change: np.ndarray, height: float) -> Binary:
    mask = fill(cv2.morphologyEx(body, cv2.MORPH_CLOSE, block(0.04 * height, 1)), height**2 / 150)
    # The outline belongs halfway up the slope of its edge, so that contrast does not fatten the body.
    mask[(mask > cv2.erode(mask, block(3, 3))) & (change < 0.45 * cv2.dilate(change, block(5, 5)))] = 0
    return mask


def bounds(mask: Binary, margin: int = 0) -> tuple[slice, slice]:
    """The rows and columns that hold all of a mask."""
    left, top, width, height = cv2.boundingRect(mask)
    return slice(max(0, top - margin), top + height + margin), slice(max(0, left - margin), left + width + margin)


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

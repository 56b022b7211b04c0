"""How a camera's aim and exposure differ between two pictures of one scene."""

from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from gaitjax.video.source import Picture

_EXPOSURE_PIXELS = 1500
_CORNERS, _FEWEST_CORNERS = 60, 8
_STILL = 0.15  # pixels: less is not worth the blur of resampling
_BETTER = 0.9

Motion: TypeAlias = Float[np.ndarray, "2 3"]


def exposure(picture: Picture, target: Picture) -> UInt8[np.ndarray, "256 1 3"]:
    """The table for `cv2.LUT` that gives `picture` the gain, black level and white balance of `target`."""
    step = max(1, round((picture.size / 3 / _EXPOSURE_PIXELS) ** 0.5))
    x, y = (each[::step, ::step].reshape(-1, 3).T.astype(np.float32, order="C") for each in (picture, target))
    gain, offset = _middle((y + 1) / (x + 1)), np.float32(0)
    for _ in range(2):
        errors = np.abs(y - np.minimum(gain * x + offset, 255))
        weights = (errors <= 2.5 * _middle(errors) + 1) * np.where(np.maximum(x, y) < 253, 1, np.float32(1e-3))
        weights /= weights.sum(axis=1, keepdims=True)
        mean_x, mean_y = ((weights * each).sum(axis=1, keepdims=True) for each in (x, y))
        spread, shared = ((weights * (x - mean_x) * each).sum(axis=1, keepdims=True) for each in (x - mean_x, y))
        # A plain wall cannot tell gain from black level, so the fit leans towards gain alone.
        gain = (shared + 100 * (mean_y + 1) / (mean_x + 1)) / (spread + 100)
        offset = mean_y - gain * mean_x
    return np.rint(gain * np.arange(256) + offset).clip(0, 255).astype(np.uint8).T.reshape(256, 1, 3).copy()


def landmarks(picture: Picture) -> Float[np.ndarray, "corners 1 2"]:
    """Corners from all over the picture, faint ones too, so that those on a person are a minority."""
    apart = (picture.size / 3 / _CORNERS) ** 0.5 * 0.7
    found = cv2.goodFeaturesToTrack(grey(picture), _CORNERS, 1e-4, apart, blockSize=5)
    return np.zeros((0, 1, 2), np.float32) if found is None else found


def motion(picture: Picture, corners: np.ndarray, target: Picture) -> Motion | None:
    """The shift, roll and zoom that take `picture` to `target`, or None if the camera is not seen to have moved."""
    if len(corners) < _FEWEST_CORNERS:
        return None
    before, after = grey(picture), grey(target)
    ends, found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(15, 15), maxLevel=3)
    starts, ends = corners[found == 1], ends[found == 1]
    if len(starts) < _FEWEST_CORNERS or np.median(np.abs(ends - starts).max(axis=1)) < _STILL:
        return None
    matrix, agree = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=0.7)
    if matrix is None or agree.sum() < max(_FEWEST_CORNERS, len(starts) / 3):
        return None
    # Capped, so that lining a walker up with themselves counts for less than lining up the scene.
    errors = [np.minimum(cv2.absdiff(each, after), 12).mean() for each in (moved(before, matrix), before)]
    return matrix if errors[0] < _BETTER * errors[1] else None


def moved(picture: np.ndarray, matrix: Motion | None, factor: int = 1) -> np.ndarray:
    """`picture` after a motion that was measured on a copy `factor` times smaller."""
    if matrix is None:
        return picture
    return cv2.warpAffine(picture, matrix * [1, 1, factor], picture.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def reach(matrix: Motion | None, shape: tuple[int, ...]) -> float:
    """How far the motion takes the corner that it takes furthest, in pixels."""
    if matrix is None:
        return 0.0
    corners = np.array([[0, 0, 1], [shape[1], 0, 1], [0, shape[0], 1], [shape[1], shape[0], 1]])
    return float(np.abs(corners @ matrix.T - corners[:, :2]).max())


def grey(picture: Picture) -> UInt8[np.ndarray, "height width"]:
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)


def _middle(rows: np.ndarray) -> np.ndarray:
    half = rows.shape[1] // 2
    return np.partition(rows, half, axis=1)[:, half : half + 1]

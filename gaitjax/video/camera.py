"""How a camera's aim and exposure differ between two pictures of one scene."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8
from numpy.lib.stride_tricks import sliding_window_view

from gaitjax.video.source import Picture, shrunk

_EXPOSURE_PIXELS = 1000
_CORNERS, _FEWEST_CORNERS = 60, 8
_STILL = 0.15  # pixels: less is not worth the blur of resampling
_IN_PLACE = 0.35  # of the picture's detail: a smaller error needs no search
_LEVEL = 1  # of 255: edges that change by no more than this have not moved
_BETTER, _PLAINLY_BETTER = 0.95, 0.8  # of the error without any motion
_PLAIN_CHANGE = 20  # levels of 255
_FAINT_SIDE = 64  # blocks

type Motion = Float[np.ndarray, "2 3"]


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
        ratio = (mean_y + 1) / (mean_x + 1)
        gain = np.clip((shared + 100 * ratio) / (spread + 100), ratio / 2, ratio * 2)
        offset = mean_y - gain * mean_x
    return np.rint(gain * np.arange(256) + offset).clip(0, 255).astype(np.uint8).T.reshape(256, 1, 3).copy()


class Landmarks(NamedTuple):
    """Points to follow, as x and y. `slopes` is the gradient of the picture at each of `edges`."""

    corners: Float[np.ndarray, "corners 1 2"]
    edges: Int[np.ndarray, "edges 2"]
    slopes: Float[np.ndarray, "edges 2"]


def landmarks(picture: Picture) -> Landmarks:
    """Corners from all over the picture, faint ones too, so that those on a person are a minority, and edges."""
    apart = (picture.size / 3 / _CORNERS) ** 0.5 * 0.7
    corners = cv2.goodFeaturesToTrack(grey(picture), _CORNERS, 1e-4, apart, blockSize=5)
    detail = _detail(grey(picture))
    slopes = np.dstack([cv2.Sobel(detail, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]).reshape(-1, 2)
    steepest = np.argsort(np.abs(slopes[:, 0]) + np.abs(slopes[:, 1]))[-len(slopes) // 8 :: 3]
    edges = np.stack(np.divmod(steepest, picture.shape[1])[::-1], axis=1)
    return Landmarks(np.zeros((0, 1, 2), np.float32) if corners is None else corners, edges, slopes[steepest])


def motion(picture: Picture, marks: Landmarks, target: Picture) -> Motion | None:
    """The shift, roll and zoom that take `picture` to `target`, or None if the camera is not seen to have moved."""
    before, after = grey(picture), grey(target)
    x, y = marks.edges[::4].T
    if np.count_nonzero(np.abs(before[y, x] - after[y, x].astype(int)) > _LEVEL) < len(x) / 4:
        return None
    fine_before, fine_after = _detail(before), _detail(after)

    def errors(matrix: Motion | None) -> np.ndarray:
        # In upright strips, most of which must gain: lining a walker up with themselves helps only one or two.
        shifted = moved(fine_before, matrix, interpolation=cv2.INTER_CUBIC)
        return _strips(cv2.absdiff(shifted, fine_after))

    unmoved = errors(None)
    if median(unmoved / _strips(np.abs(fine_after))) < _IN_PLACE:
        return None
    best, least = None, _BETTER
    for guess in _by_corners(before, marks.corners, after), _by_edges(fine_before, marks, fine_after):
        if reach(guess, before.shape) > _STILL and (error := median(errors(guess) / unmoved)) < least:
            best, least = guess, error
    return best


def travels(pictures: Sequence[Picture]) -> Float[np.ndarray, "pictures 2"]:
    """How far the scene has slid since the first picture. Going from each to the next follows a pan of any length."""
    details = [_detail(grey(picture)) for picture in pictures]
    steps = np.zeros((len(details), 2))
    for number, (before, after) in enumerate(pairwise(details), 1):
        if np.median((unmoved := _strips(cv2.absdiff(before, after))) / _strips(np.abs(after))) >= _IN_PLACE:
            step = np.rint(cv2.phaseCorrelate(before.clip(-8, 8), after.clip(-8, 8))[0])
            shifted = moved(before, np.column_stack([np.eye(2), step]))
            steps[number] = step if np.median(_strips(cv2.absdiff(shifted, after)) / unmoved) < _PLAINLY_BETTER else 0
    return steps.cumsum(axis=0)


def faint_travels(pictures: Sequence[Picture], scene: Picture) -> Float[np.ndarray, "pictures 2"]:
    """`travels` for a nearly plain wall, whose marks are fainter than the grain until blocks of pixels are averaged.

    Whatever differs plainly from `scene` is painted out, since the walker would outweigh the wall.
    """
    bare, factor = grey(scene), max(2, round(max(scene.shape) / _FAINT_SIDE))
    details = []
    for picture in map(grey, pictures):
        plain = cv2.dilate((cv2.absdiff(picture, bare) > _PLAIN_CHANGE).view(np.uint8), np.ones((5, 5), np.uint8))
        details.append(_detail(shrunk(np.where(plain, bare, picture).astype(np.float32), factor)).clip(-3, 3))
    steps, (height, width) = np.zeros((len(details), 2)), details[0].shape
    rise, run = height // 4, width // 2
    # What stays in place, such as a darker corner of the lens, would hold the best match at no motion.
    still = np.mean(details, axis=0)
    for number, (before, after) in enumerate(pairwise(details), 1):
        likeness = cv2.matchTemplate(np.pad(after - still, ((rise, rise), (run, run))), before - still, cv2.TM_CCORR)
        x, y = np.subtract(cv2.minMaxLoc(likeness)[3], (run, rise))
        if abs(x) == run or abs(y) == rise:  # the best match lies further off, if there is one
            continue
        shared = np.s_[max(0, y) : height + min(0, y), max(0, x) : width + min(0, x)]
        shifted, unmoved = (
            _strips(cv2.absdiff(each[shared], after[shared]), 0.05)
            for each in (np.roll(before, (y, x), (0, 1)), before)
        )
        # Two thirds of the strips must gain, because a walker's soft shadow slides along a wall too.
        steps[number] = (x, y) if np.sort(shifted / unmoved)[4] < _PLAINLY_BETTER else 0
    return factor * steps.cumsum(axis=0)


def _strips(errors: np.ndarray, floor: float = 0.2) -> np.ndarray:
    columns = cv2.reduce(cv2.threshold(errors, 8, 0, cv2.THRESH_TRUNC)[1], 0, cv2.REDUCE_AVG)
    return cv2.resize(columns, (7, 1), interpolation=cv2.INTER_AREA)[0] + floor


def _by_corners(before: np.ndarray, corners: np.ndarray, after: np.ndarray) -> Motion | None:
    if len(corners) < _FEWEST_CORNERS:
        return None
    ends, found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(15, 15), maxLevel=3)
    starts, ends = corners[found == 1], ends[found == 1]
    if len(starts) < _FEWEST_CORNERS or np.median(np.abs(ends - starts).max(axis=1)) < _STILL:
        return None
    matrix, agree = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=0.7, maxIters=100)
    return matrix if matrix is not None and agree.sum() >= max(_FEWEST_CORNERS, len(starts) / 3) else None


def _by_edges(before: np.ndarray, marks: Landmarks, after: np.ndarray) -> Motion:
    """A shift and a roll, by robust Gauss-Newton steps. A bare corridor has no corners, but it has edges."""
    x, y = marks.edges.T
    middle_x, middle_y, radius = before.shape[1] / 2, before.shape[0] / 2, max(before.shape) / 2
    rolled = np.stack([middle_y - y, x - middle_x], axis=1) / radius
    effects = np.column_stack([marks.slopes, (marks.slopes * rolled).sum(axis=1)])
    wanted, guess = before[y, x], np.array([_slide(before, after, 0), _slide(before, after, 1), 0.0])
    for _ in range(8):
        ends = (marks.edges + guess[:2] + guess[2] * rolled).T[:, None].astype(np.float32, order="C")
        errors = wanted - cv2.remap(after, ends[0], ends[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
        weighted = effects.T / (1 + (errors / (3 * _middle(np.abs(errors)[None])[0] + 0.5)) ** 2)
        guess += (step := np.linalg.solve(weighted @ effects + 0.02 * len(errors) * np.eye(3), weighted @ errors))
        if np.abs(step).max() < _STILL / 3:
            break
    roll = guess[2] / radius
    return np.array([[1, -roll, guess[0] + roll * middle_y], [roll, 1, guess[1] - roll * middle_x]])


def _slide(before: np.ndarray, after: np.ndarray, axis: int) -> int:
    """The whole number of pixels that best lines up the means along an axis, or 0 unless it is plainly best."""
    first, second = (each.clip(-4, 4).mean(axis=axis) for each in (before, after))
    most = len(first) // 10
    errors = np.abs(sliding_window_view(np.pad(second, most), len(first)) - first).sum(axis=1)
    return int(errors.argmin()) - most if errors.min() < 0.8 * errors[most] else 0


def _detail(picture: np.ndarray) -> np.ndarray:
    """Without the finest grain, and without broad changes of light."""
    smooth = cv2.GaussianBlur(picture.astype(np.float32), (3, 3), 0)
    return smooth - cv2.blur(smooth, (11, 11))


def moved(
    picture: np.ndarray, matrix: Motion | None, factor: int = 1, interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """`picture` after a motion that was measured on a copy `factor` times smaller."""
    if matrix is None:
        return picture
    return cv2.warpAffine(
        picture, matrix * [1, 1, factor], picture.shape[1::-1], flags=interpolation, borderMode=cv2.BORDER_REPLICATE
    )


def moved_part(
    picture: Picture, matrix: Motion | None, factor: int, left: int, top: int, shape: tuple[int, ...]
) -> Picture:
    """A crop of `moved(picture, matrix, factor)`, for the cost of the crop alone."""
    if matrix is None:
        return picture[top : top + shape[0], left : left + shape[1]]
    shifted = matrix * [1, 1, factor] - [[0, 0, left], [0, 0, top]]
    return cv2.warpAffine(picture, shifted, (shape[1], shape[0]), borderMode=cv2.BORDER_REPLICATE)


def changed_share(difference: np.ndarray) -> float:
    """The share of the pixels that differ plainly."""
    return np.count_nonzero(difference > _PLAIN_CHANGE) / difference.size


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

"""The things in one picture that are not part of its scene, each cut out by itself.

They are found in a small copy of the picture, and only the regions around them are looked at closely.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from gaitjax.video import camera, foreground, shadows
from gaitjax.video.background import MOST_CHANGE, SHORTEST, Scene
from gaitjax.video.foreground import Binary, block
from gaitjax.video.source import Picture, shrunk

_CLOSE_UP = 128  # pixels: a taller region is reduced to about this, twice what a network is usually given
_DARK = 64  # levels of 255
_USUAL_FILL = 0.18  # of the square on a person's height


class Figure(NamedTuple):
    """A silhouette that fills rows `top` to `bottom - 1`, with its rows packed into bits.

    `fill` is its area over its height squared, and `colour` that of its upper half over the picture's. It is `cut`
    by a side of the picture, `grazes` its top or bottom, and is `human` if it has the proportions of one person.
    """

    left: int
    top: int
    right: int
    bottom: int
    centre: float
    fill: float
    cut: bool
    grazes: bool
    human: bool
    colour: np.ndarray
    bits: np.ndarray

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    def mask(self) -> Binary:
        return np.unpackbits(self.bits, axis=1, count=self.width)


def find_figures(picture: Picture, scene: Scene) -> list[Figure] | None:
    """The figures, or None if the picture as a whole is not of this scene."""
    small = shrunk(picture, scene.factor)
    table = camera.exposure(scene.small, small)
    bare = cv2.LUT(scene.small, table)
    if (motion := camera.motion(bare, scene.landmarks, small)) is not None:
        bare = camera.moved(scene.small, motion)
        bare = cv2.LUT(bare, table := camera.exposure(bare, small))
    difference = foreground.difference(small, bare)
    if camera.changed_share(difference) > MOST_CHANGE:
        return None
    noise = foreground.noise_levels(small, bare, camera.moved(scene.flutter, motion))

    unrest = foreground.above_usual(difference)
    changed = difference > np.maximum(noise, max(foreground.LEAST_CHANGE, unrest))

    figures, regions = [], deque(_regions(changed.view(np.uint8), SHORTEST / scene.factor))
    while regions:
        rows, columns, height = regions.popleft()
        left, top = columns.start * scene.factor, rows.start * scene.factor
        seen = picture[top : rows.stop * scene.factor, left : columns.stop * scene.factor]
        expected = camera.moved_part(scene.picture, motion, scene.factor, left, top, seen.shape)
        step = max(1, round(height * scene.factor / _CLOSE_UP))
        close, expected = shrunk(seen, step), cv2.LUT(shrunk(expected, step), table)
        limits = cv2.resize(noise[rows, columns], close.shape[1::-1])
        tall = height * scene.factor / step
        body, dimming = foreground.body_pixels(close, expected, limits, unrest, tall)
        if not body.any():
            continue
        if between := _between_two(body, SHORTEST / step):
            # Each is looked at again, since the outline depends on how tall the body is taken to be.
            row = rows.start + between * step // scene.factor
            above = row - rows.start - cv2.boundingRect(body)[1] * step // scene.factor
            below = cv2.boundingRect(body[between:])[3] * step // scene.factor
            regions += (slice(rows.start, row), columns, above), (slice(row, rows.stop), columns, below)
            continue
        box = foreground.bounds(body, 2)
        left, top = left + step * box[1].start, top + step * box[0].start
        for alone in _bodies(body[box], dimming[box], tall, SHORTEST / step):
            if step > 1:
                alone = (cv2.resize(alone * np.uint8(255), None, fx=step, fy=step) > 127).view(np.uint8)
            figures.append(figure_of(alone, left, top, picture, margin=scene.factor + step - 2))
    return figures


def figure_of(mask: Binary, left: int, top: int, picture: Picture, margin: int = 0) -> Figure:
    """The figure in a mask that lies at `left` and `top` in the picture. Within `margin` of an edge is cut by it."""
    x, y, width, height = cv2.boundingRect(mask)
    mask, left, top = mask[y : y + height, x : x + width], left + x, top + y
    right, bottom, mass = left + width, top + height, mask.sum(axis=0, dtype=int)
    cut, grazes = min(left, picture.shape[1] - right) <= margin, min(top, picture.shape[0] - bottom) <= margin
    half = height // 2 + 1
    colour = np.array(cv2.mean(picture[top : top + half, left:right], mask[:half])[:3])
    # The mean of a dark picture is mostly the walker, and changes with each step.
    colour /= np.maximum(cv2.mean(picture[::16, ::16])[:3], _DARK)
    centre, fill = left + 0.5 + float(mass @ np.arange(width) / mass.sum()), float(mass.sum() / height**2)
    human = width < 0.95 * height and _has_one_head(mask) and 0.06 < fill < (0.3 if grazes else 0.4)
    return Figure(left, top, right, bottom, centre, fill, cut, grazes, human, colour, np.packbits(mask, axis=1))


def _has_one_head(mask: Binary) -> bool:
    """Two people side by side have a wide top, or one with a dip in it."""
    height = len(mask)
    left, _, width, _ = cv2.boundingRect(top := mask[: height // 10 + 1])
    rise = top[:, left : left + width].sum(axis=0, dtype=int)
    dip = np.minimum(np.maximum.accumulate(rise), np.maximum.accumulate(rise[::-1])[::-1]) - rise
    return width < 0.36 * height and not (width > 0.22 * height and dip.max() > 0.025 * height)


def _regions(changed: Binary, shortest: float) -> Iterator[tuple[slice, slice, int]]:
    """Rows and columns around each patch of change, which do not overlap, and the patch's height."""
    # Anchored at opposite corners, since an opening by a block without a centre would shift the result.
    changed = cv2.dilate(cv2.erode(changed, square := np.ones((2, 2), np.uint8)), square, anchor=(0, 0))
    changed = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, block(len(changed) / 12, 3))
    around = np.zeros_like(changed)
    for left, top, width, height in _boxes(changed):
        if height >= shortest / 2:
            # A stocky patch may be only a coat, over trousers of the floor's shade that were not noticed.
            area = cv2.countNonZero(changed[top : top + height, left : left + width])
            whole = int(min(max(height, math.sqrt(area / _USUAL_FILL)), 2 * height))
            pad = 2 + whole // 6
            around[max(0, top - pad) : top + whole + pad, max(0, left - pad) : left + width + pad] = 1
    while True:
        boxes, area = _boxes(around), cv2.countNonZero(around)
        for left, top, width, height in boxes:
            around[top : top + height, left : left + width] = 1
        if cv2.countNonZero(around) == area:
            break
    for left, top, width, height in boxes:
        box = slice(top, top + height), slice(left, left + width)
        if (tall := cv2.boundingRect(changed[box])[3]) >= shortest:
            yield *box, tall


def _between_two(mask: Binary, shortest: float) -> int | None:
    """The row that parts one person from another directly above them, if there are two.

    A body may come in two pieces as well, but its pieces are stockier than a person, and two people are more
    slender than one.
    """
    _, top, _, height = cv2.boundingRect(mask)
    mass = mask.sum(axis=1, dtype=int)
    if height < 2 * shortest or mass.sum() > 0.11 * height**2:
        return None
    middle = mass[top + height // 4 : top + height * 3 // 4]
    narrowest = np.flatnonzero(middle == middle.min())
    row = top + height // 4 + int(narrowest[len(narrowest) // 2])
    for part in mass[:row], mass[row + 1 :]:
        body = np.trim_zeros(part)
        if (tall := len(body)) < shortest or mass[row] > 0.1 * tall or not 0.08 < body.sum() / tall**2 < 0.28:
            return None
    return row


def _boxes(mask: Binary) -> list[cv2.typing.Rect]:
    return list(map(cv2.boundingRect, _outlines(mask)))


def _outlines(mask: Binary) -> Sequence[np.ndarray]:
    return cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def _bodies(mask: Binary, dimming: np.ndarray, tall: float, shortest: float) -> Iterator[Binary]:
    """Each body by itself. Pieces above one another are one body, and two that only a shadow joins are two."""
    for group in _groups(mask & ~_stripes(mask, tall), tall, shortest):
        mass = group.sum(axis=0, dtype=int)
        trunks = _trunks(mass)
        borders = [0, *((before[1] + after[0]) // 2 for before, after in pairwise(trunks)), len(mass)]
        for (start, stop), (low, high) in zip(trunks, pairwise(borders), strict=True):
            stride = int(0.4 * mass[start:stop].max())
            _, top, _, height = cv2.boundingRect(group[:, max(low, start - stride) : min(high, stop + stride)])
            if height < shortest:
                continue
            centre = float(np.average(np.arange(start, stop), weights=mass[start:stop]))
            low, high = max(low, start - int(0.6 * height)), min(high, stop + int(0.6 * height))
            body = np.zeros_like(group)
            body[:, low:high] = group[:, low:high]
            body[shadows.lying_flat(body, dimming, centre, top, top + height)] = 0
            feet = body[top + height * 2 // 3 :]
            feet[:] = cv2.morphologyEx(feet, cv2.MORPH_OPEN, block(1, 0.03 * height))
            foreground.fill(body[: top + height * 3 // 5], height**2)
            if left_over := list(_groups(body, height, shortest)):
                yield max(left_over, key=cv2.countNonZero)


def _stripes(mask: Binary, tall: float) -> Binary:
    """Level lines, longer and thinner than a limb: an edge of the scene that has moved, or a shadow on the ground."""
    long, thick = (
        cv2.morphologyEx(mask, cv2.MORPH_OPEN, shape, borderValue=0)
        for shape in (block(1, 0.45 * tall), block(0.06 * tall, 1))
    )
    return long & ~thick


def _groups(mask: Binary, tall: float, shortest: float) -> Iterator[Binary]:
    specks = [outline for outline in _outlines(mask) if cv2.contourArea(outline) < tall**2 / 900]
    cv2.drawContours(mask := mask.copy(), specks, -1, (0,), cv2.FILLED)
    for outline in _outlines(cv2.dilate(mask, block(0.22 * tall, 0.08 * tall))):
        if cv2.boundingRect(outline)[3] >= shortest:
            group = cv2.drawContours(np.zeros_like(mask), [outline], -1, (1,), cv2.FILLED) & mask
            if cv2.boundingRect(group)[3] >= shortest:
                yield group


def _trunks(mass: np.ndarray) -> list[tuple[int, int]]:
    """The runs of columns in which something stands. Runs that are nearer than an arm's length are one."""
    standing = np.flatnonzero(mass >= 0.45 * mass.max())
    runs = np.split(standing, 1 + np.flatnonzero(np.diff(standing) > 0.4 * mass.max()))
    return [(int(run[0]), int(run[-1]) + 1) for run in runs]

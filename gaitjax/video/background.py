"""The scene without its people: the median of pictures from before and after each moment.

A median that is centred in time needs no empty first frame, and follows a lasting change, such as a lamp or a
parked car, at the moment that it happens. A second decoder runs ahead for it, so only its samples are held.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8

from gaitjax.errors import InputError
from gaitjax.video import camera, foreground
from gaitjax.video.source import Picture, Source, pictures, shrunk

_SAMPLES, _WINDOW_SECONDS = 21, 16
_RENEWED_AFTER = 2  # samples
_SMALL_SIDE = 180
_CACHED = 1 << 16  # bytes of each sample that are worked on at once, so that they stay in the processor's cache
SHORTEST = 24  # pixels: nothing shorter is taken for a person
# In shares of the picture's longer side: a camera may shake by the first, and creep at the second up to the third.
_SHAKE, _CREEP_A_SECOND, _FURTHEST = 0.03, 0.022, 0.09
_UNMATCHED, MOST_CHANGE = 0.3, 0.4  # shares of the pixels


class Scene(NamedTuple):
    """`small` is `factor` times smaller than `picture`. `flutter` is how far each of its pixels usually strays."""

    picture: Picture
    small: Picture
    factor: int
    flutter: UInt8[np.ndarray, "height width"]
    landmarks: camera.Landmarks
    steady: bool


def scenes(source: Source) -> Iterator[tuple[float, Scene]]:
    """Each scene in turn, with the tick before which it serves."""
    samples, window = _samples(source), deque[tuple[int, Picture]](maxlen=_SAMPLES)
    window.extend(islice(samples, _SAMPLES))
    scene, age = _scene(window, source), 0
    while coming := list(islice(samples, _RENEWED_AFTER)):
        yield window[_SAMPLES // 2 + _RENEWED_AFTER // 2][0], scene
        window.extend(coming)
        if (age := age + len(coming)) >= _SAMPLES or not _still_serves(scene, window):
            scene, age = _scene(window, source), 0
    yield math.inf, scene


def empty_scene(source: Source) -> Scene:
    """The scene in the first seconds of a clip that has nobody in it, or in one photograph."""
    return _scene(list(islice(_samples(source), _SAMPLES)), source)


def _samples(source: Source) -> Iterator[tuple[int, Picture]]:
    seconds = min(source.seconds or _WINDOW_SECONDS, _WINDOW_SECONDS)
    return pictures(source, every=max(2, math.ceil(seconds * source.rate / _SAMPLES)))


def _scene(window: Sequence[tuple[int, Picture]], source: Source) -> Scene:
    ticks, samples = zip(*window, strict=True)
    if min(samples[0].shape[:2]) < SHORTEST:
        raise InputError(f"{source.path}: the picture is too small to show a person. Film at a higher resolution.")
    factor = math.ceil(min(samples[0].shape[:2]) / _SMALL_SIDE)
    smalls = [shrunk(sample, factor) for sample in samples]
    middle = smalls[len(smalls) // 2]
    marks, matched, shakes = camera.landmarks(middle), [], []
    for sample, small in zip(samples, smalls, strict=True):
        table = camera.exposure(small, middle)
        matrix = camera.motion(middle, marks, cv2.LUT(small, table))
        back = None if matrix is None else cv2.invertAffineTransform(matrix)
        matched.append((camera.moved(cv2.LUT(sample, table), back, factor), camera.moved(cv2.LUT(small, table), back)))
        lost = camera.changed_share(foreground.difference(matched[-1][1], middle)) > _UNMATCHED
        shakes.append(1 if lost else camera.reach(matrix, small.shape) / max(small.shape))
    picture = _median([sample for sample, _ in matched])
    small = shrunk(picture, factor)
    flutter = _median([foreground.difference(each, small) for _, each in matched])
    seconds = (ticks[-1] - ticks[0]) / source.rate
    steady = _is_steady(shakes, camera.travels(smalls) / max(small.shape), seconds) and _is_steady(
        shakes, camera.faint_travels([each for _, each in matched], small) / max(small.shape), seconds
    )
    return Scene(picture, small, factor, flutter, camera.landmarks(small), steady)


def _still_serves(scene: Scene, window: Sequence[tuple[int, Picture]]) -> bool:
    """Whether a few of the samples show the same scene from the same place, which is far cheaper than a new one."""
    smalls = [shrunk(window[index][1], scene.factor) for index in range(1, len(window), 3)]
    smalls = [cv2.LUT(small, camera.exposure(small, scene.small)) for small in smalls]
    changed = foreground.difference(_median(smalls), scene.small) > foreground.LEAST_CHANGE
    is_alike = scene.steady and np.count_nonzero(changed) < (SHORTEST / scene.factor) ** 2 / 10
    return bool(is_alike) and camera.motion(scene.small, scene.landmarks, smalls[len(smalls) // 2]) is None


def _is_steady(shakes: Sequence[float], travels: np.ndarray, seconds: float) -> bool:
    """`shakes` are distances from the middle sample measured directly, and `travels` places found step by step."""
    steps = np.abs(np.diff(travels, axis=0, prepend=0)).max(axis=1)
    # Halved, since errors add up along the steps.
    strayed = np.maximum(shakes, np.abs(travels - travels[len(travels) // 2]).max(axis=1) / 2)
    allowed = np.clip(_CREEP_A_SECOND * seconds / 4, _SHAKE, _FURTHEST)  # the usual sample is a quarter of it away
    # Under half, because a camera that is knocked once leaves half of the samples on either side.
    return bool(np.quantile(strayed, 0.45) < allowed and np.median(steps) < _SHAKE)


def _median(layers: Sequence[np.ndarray]) -> np.ndarray:
    """Found a bit at a time, which on bytes is many times faster than sorting."""
    flat = [layer.reshape(-1) for layer in layers]
    result = np.zeros_like(flat[0])
    for start in range(0, len(result), _CACHED):
        median, *parts = (each[start : start + _CACHED] for each in (result, *flat))
        for bit in 128, 64, 32, 16, 8, 4, 2, 1:
            trial, above = median | bit, np.zeros_like(median)
            for part in parts:
                above += (part >= trial).view(np.uint8)
            median |= (above > len(layers) // 2).view(np.uint8) * np.uint8(bit)
    return result.reshape(layers[0].shape)

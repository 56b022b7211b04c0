"""A walk in colour: the silhouettes, painted in the walker's own colours over a scene that everyone shares."""

from typing import Any

import numpy as np
from jaxtyping import UInt8

from gaitjax.data.simulator.walks import walk

_WARDROBE = 99  # keeps this draw apart from those of a person's walks
_PARTS = (0.15, 0.52, 0.93)  # how far down the body the head, the top and the trousers end
_WALL, _FLOOR = (205, 205, 190), (170, 160, 150)
_TILE = 8


def film(seed: int, number: int, *, empty: int = 0, **settings: Any) -> UInt8[np.ndarray, "frames height width 3"]:
    """`walk(seed, number, **settings)` in RGB, with `empty` more frames of the bare scene before it and after it.

    A bag or a coat takes the colours of the body beside it, so that only its shape tells the condition.

    >>> film(0, 7, condition="bg", frames=10, empty=2).shape
    (14, 128, 96, 3)
    """
    masks = walk(seed, number, **settings)
    # It is segmentation that loses frames, and not the camera, so each lost one repeats a neighbour.
    kept = masks.any(axis=(1, 2))
    masks = masks[np.maximum.accumulate(np.where(kept, np.arange(len(masks)), kept.argmax()))]
    height, width = masks.shape[1:]

    random = np.random.default_rng([seed, number, _WARDROBE])
    skin = random.uniform(0.4, 0.9) * np.array([225, 165, 130])
    colours = np.array([skin, *random.uniform(10, 150, (3, 3))], np.uint8)
    filled = masks.any(axis=2)
    top, bottom = filled.argmax(axis=1)[:, None], height - filled[:, ::-1].argmax(axis=1)[:, None]
    by_row = colours[np.digitize((np.arange(height) - top) / (bottom - top), _PARTS)]
    masks, by_row = (np.pad(array, ((empty, empty), (0, 0), (0, 0))) for array in (masks, by_row))
    return np.where(masks[..., None], by_row[:, :, None], scene(height, width))


def scene(height: int, width: int) -> UInt8[np.ndarray, "height width 3"]:
    """A tiled wall and floor, lighter than anything that is worn."""
    rows, columns = np.indices((height, width))
    tiles = np.random.default_rng(0).integers(-12, 13, (height // _TILE + 1, width // _TILE + 1, 1))
    plain = np.where(rows[..., None] < 0.7 * height, _WALL, _FLOOR)
    return (plain + tiles[rows // _TILE, columns // _TILE]).astype(np.uint8)

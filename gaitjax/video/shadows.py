"""Telling a shadow from a body.

A shadow dims every channel alike, but so do grey clothes, and in grey video so does everything dark. So a dimmed
pixel is taken for shadow only on further evidence: a soft edge, the floor showing through, or lying flat at the feet.
"""

import cv2
import numpy as np
from jaxtyping import Bool, Float

from gaitjax.video.camera import grey
from gaitjax.video.source import Picture, shrunk

DARKEST_SOFT = 0.4  # share of the light that is left
_DARKEST_HARD = 0.2
_TINT = 0.06  # by how much the channels' shares may differ
_VEIL = 4  # levels, which keep a ratio of dark pixels steady
_COARSE = 100  # pixels of height, from which shade is smooth enough to be found at half the size


def dimming(seen: np.ndarray, bare: np.ndarray, least: np.ndarray) -> Float[np.ndarray, "height width"]:
    """The share of the light that is left, where less light explains the change. Elsewhere it is 0."""
    share = (grey(seen) + _VEIL) / (light := grey(bare) + _VEIL)
    red, green, blue = cv2.split(cv2.absdiff(seen, bare * cv2.merge([share] * 3)))
    tinted = np.maximum(np.maximum(red, green), blue) > np.maximum(0.6 * least, _TINT * share * light)
    return np.where(tinted | ((share - 1) * light > least), np.float32(0), share)


def soft_shade(seen: np.ndarray, bare: np.ndarray, outlined: np.ndarray, height: float) -> Float[np.ndarray, "h w"]:
    """The share of the light that would reach each pixel of a grey scene, carried in from around the body."""
    known, step = (outlined == 0).astype(np.float32), 2 if height > _COARSE else 1
    shares, known = (shrunk(each, step) for each in (known * (seen + _VEIL) / (bare + _VEIL), known))
    shade = np.ones_like(known)
    for reach in 0.4, 0.16, 0.06:
        side = (int(reach * height / step) | 1,) * 2
        shade = (cv2.blur(shares, side) + 0.02 * shade) / (cv2.blur(known, side) + 0.02)
    return cv2.resize(shade, seen.shape[::-1])


def evident(picture: Picture, expected: Picture, dimming: np.ndarray, body: np.ndarray) -> Bool[np.ndarray, "h w"]:
    """Dimmed pixels in which the scene's pattern still shows or, low down, its colour."""
    dimmed = body & (dimming > _DARKEST_HARD) & (dimming < 1)
    inner = cv2.erode(dimmed.view(np.uint8), np.ones((3, 3))).astype(np.float32)
    if not inner.any():
        return np.zeros_like(dimmed)
    seen, bare = (grey(each).astype(np.float32) for each in (picture, expected))
    weight = cv2.blur(inner, (7, 7)) + 1e-6

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values * inner, (7, 7)) / weight

    usual, power = mean(bare), mean(bare * bare)
    share = mean(seen) / (usual + 1e-3)
    pattern = share**2 * (power - usual**2)
    misfit = mean(seen * seen) - 2 * share * mean(seen * bare) + share**2 * power
    covered = (pattern > 50) & (misfit > 0.7 * pattern)
    shows = (pattern > 6) & (misfit < 0.4 * pattern)

    rows = np.flatnonzero(body.any(axis=1))
    low = np.arange(len(body))[:, None] > 0.35 * rows[0] + 0.65 * rows[-1]
    red, green, blue = cv2.split(expected)
    hue = cv2.subtract(np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue))
    coloured = low & (dimming > DARKEST_SOFT) & (hue * dimming > 12) & ~covered
    votes = cv2.blur(np.where(shows | coloured, inner, -inner), (9, 9))
    return dimmed & (votes > 0.05)


def joined(mask: np.ndarray, seeds: np.ndarray | slice) -> Bool[np.ndarray, "h w"]:
    """The pixels of each piece of `mask`, or of the ground around them, that `seeds` picks any of."""
    count, labels = cv2.connectedComponents(mask)
    pieces = np.asarray(labels, np.intp)
    return (np.bincount(pieces[seeds].ravel(), minlength=count) > 0)[pieces]


def lying_flat(body: np.ndarray, dimming: np.ndarray, centre: float, top: int, bottom: int) -> Bool[np.ndarray, "h w"]:
    """Dimmed pixels near the feet that are not part of anything upright.

    A shadow that reaches further than a stride does shows how dark it is, and may then be as dark as clothes.
    """
    height = bottom - top
    down = (np.arange(len(body))[:, None] - top) / height
    dimmed = (body > 0) & (dimming > _DARKEST_HARD) & (dimming < 1)
    if not dimmed[top + height // 2 :].any():
        return np.zeros_like(dimmed)
    beyond = dimmed & (down > 0.6) & (np.abs(np.arange(body.shape[1]) - centre) > 0.42 * height)
    darkest, highest, thickness = 0.5, 0.9, 0.1 * height
    if np.count_nonzero(across := beyond.sum(axis=0)) > 0.06 * height:
        darkest, highest = 0.75 * float(np.quantile(dimming[beyond], 0.25)), down[beyond.any(axis=1).argmax(), 0] - 0.03
        thickness = np.clip(1.4 * np.median(across[across > 0]), 0.05 * height, 0.15 * height)
    upright = cv2.morphologyEx(body, cv2.MORPH_OPEN, np.ones((int(thickness) | 1, 1), np.uint8), borderValue=0)
    legs = (upright > 0) & joined(upright, np.s_[: top + int(0.75 * height)])
    return beyond | (dimmed & (dimming > darkest) & (down > min(highest, 0.9)) & ~legs)

"""Silhouettes to energy images: arrays in, arrays out, under `jit` and `vmap`.

Frames are `(time, height, width)`, bool or float in [0, 1]. To batch walks of unequal length, pad them to
one length and mark the real frames in `valid`: padding changes no result, and nothing is compiled again.
"""

from gaitjax.images.alignment import Aligned, align
from gaitjax.images.augmentation import Augmentation, disturb, jitter, stretch
from gaitjax.images.bits import pack, unpack
from gaitjax.images.cycle import gait_period, whole_cycles
from gaitjax.images.energy import (
    Energies,
    afdei,
    cei,
    channels,
    combine,
    frame_differences,
    gei,
    gei_max,
    packed_energies,
    sobel_edge,
)
from gaitjax.images.moments import fuse_moments, hu_moments, log_moments

__all__ = [
    "Aligned",
    "Augmentation",
    "Energies",
    "afdei",
    "align",
    "cei",
    "channels",
    "combine",
    "disturb",
    "frame_differences",
    "fuse_moments",
    "gait_period",
    "gei",
    "gei_max",
    "hu_moments",
    "jitter",
    "log_moments",
    "pack",
    "packed_energies",
    "sobel_edge",
    "stretch",
    "unpack",
    "whole_cycles",
]

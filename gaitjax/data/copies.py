"""Finding walks that show the same recording, whatever their files are called and however they are stored."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from jaxtyping import UInt64
from numpy.lib.stride_tricks import sliding_window_view

from gaitjax.data.catalog import Walk
from gaitjax.data.packing import unpacked
from gaitjax.data.records import Record
from gaitjax.errors import InputError

logger = logging.getLogger(__name__)

_MOST_LINES = 10
_STRETCH = 8  # frames; a single pose may come again by chance, where the picture is small
_FEWEST_POSES = 4  # fewer are a fixed object or a speck, which any number of walks may show
_FEWEST_GREYS = 8  # a picture with fewer is a placeholder, and neither a GEI nor a photograph
_BITS = 64
_NONE = np.zeros(0, np.uint64)
_WEIGHTS = np.random.default_rng(0).integers(2**_BITS, size=_STRETCH, dtype=np.uint64) | np.uint64(1)


def find_copies(records: Iterable[Record]) -> list[list[int]]:
    """Groups of records, by their places, that have the same pictures or share a stretch of silhouettes."""
    prints = [np.unique(_fingerprints(record)) for record in records]
    every = np.concatenate([_NONE, *prints])
    every.sort()
    repeated, groups = set(every[1:][every[1:] == every[:-1]].tolist()), defaultdict(list)
    for at, own in enumerate(prints):
        for fingerprint in repeated.intersection(own.tolist()):
            groups[fingerprint].append(at)
    return list(map(list, sorted(set(map(tuple, groups.values())))))


def check_copies(
    groups: Iterable[Sequence[int]], walks: Sequence[Walk], labels: Mapping[int, int], task: str, unit: str
) -> None:
    """Refuse a copy that any seed could put on both sides of a split by `unit`, and warn of the others.

    `groups` hold places among `walks`. Only the places that have `labels` take part.
    """
    faults, harmless = [], []
    for one, other in sorted({pair for group in groups for pair in pairwise(at for at in group if at in labels)}):
        same = f"{walks[one].path} and {walks[other].path} show the same walk"
        if walks[one].subject != walks[other].subject:
            faults.append(f"{same} under two people. Remove one, or leave its person out of the labels or partition.")
        elif task == "identity":
            faults.append(f"{same}, which could be both enrolled and a probe. Remove one.")
        elif unit != "person":
            faults.append(f"{same}, which could be on both sides of a split by {unit}. Remove one.")
        elif labels[one] != labels[other]:
            faults.append(f"{same} under two names for its {task}. Remove one.")
        else:
            harmless.append(f"{same}, so it counts twice. Remove one.")
    if faults:
        raise InputError(_first_lines(faults))
    if harmless:
        logger.warning(_first_lines(harmless))


def _first_lines(lines: list[str]) -> str:
    more = [f"And {len(lines) - _MOST_LINES:,} more."] * (len(lines) > _MOST_LINES)
    return "\n".join(lines[:_MOST_LINES] + more)


def _fingerprints(record: Record) -> UInt64[np.ndarray, " prints"]:
    """One for each stretch, so that a copy is found although frames were cut from its ends."""
    if record.is_sequence:
        hashes = _frame_hashes(record.pixels)[unpacked(record.valid)]
        poses = hashes[np.sort(np.unique(hashes, return_index=True)[1])]
        if len(poses) >= _FEWEST_POSES:
            return sliding_window_view(poses, min(_STRETCH, len(poses))) @ _WEIGHTS[: len(poses)]
    elif len(np.unique(record.pixels[0])) >= _FEWEST_GREYS:
        return np.frombuffer(hashlib.sha256(record.pixels.tobytes()).digest(), np.uint64, 1)
    return _NONE


def _frame_hashes(words: np.ndarray) -> UInt64[np.ndarray, " time"]:
    """Each bit is the parity of a random share of the pixels, which XOR gives for 32 packed frames at once."""
    pixels = words[0].size
    scattered = words.reshape(len(words), pixels).take(_shuffled(pixels), axis=1)
    parities = np.bitwise_xor.reduceat(scattered, np.arange(_BITS) * pixels // _BITS, axis=1)
    return np.ascontiguousarray(np.packbits(unpacked(parities), axis=1)).view(np.uint64).ravel()


@cache
def _shuffled(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)

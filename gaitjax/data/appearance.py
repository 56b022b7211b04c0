"""Telling folders of silhouettes from folders of photographs, by a few of their frames."""

from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, TypeAlias

from PIL import Image

from gaitjax.data import tree
from gaitjax.data.catalog import MOST_PIXELS

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM")
DEEP_MODES = ("I", "I;16", "I;16B", "F")
UNREADABLE = (OSError, ValueError, SyntaxError, TypeError, EOFError, Image.DecompressionBombError)
MOST_GREY = 0.15  # of a silhouette's pixels; a soft or compressed edge takes far fewer
_SAMPLES = 7

Appearance: TypeAlias = Literal["silhouettes", "photographs"] | None


def of_leaves(leaves: Sequence[tree.Leaf]) -> Appearance:
    """What most of the frames are, or None if that is not plain."""
    if not leaves:
        return None
    ends = list(accumulate(leaf.files for leaf in leaves))
    sampled = [leaves[bisect(ends, (2 * step + 1) * ends[-1] // (2 * _SAMPLES))].path for step in range(_SAMPLES)]
    verdicts = {folder: of_folder(folder) for folder in set(sampled)}
    votes = Counter(verdict for folder in sampled if (verdict := verdicts[folder]))
    return votes.most_common(1)[0][0] if votes else None


def of_folder(folder: str) -> Appearance:
    """What three frames from across a walk all are, leaving aside those that do not tell."""
    files = tree.files_in(folder, tree.IMAGE_SUFFIXES)
    verdicts = {_of_image(files[len(files) * quarter // 4].path) for quarter in (1, 2, 3) if files} - {None}
    return verdicts.pop() if len(verdicts) == 1 else None


def _of_image(path: str) -> Appearance:
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.mode in DEEP_MODES or image.has_transparency_data or image.height * image.width > MOST_PIXELS:
                return None
            counts = image.convert("L").histogram()
    except UNREADABLE:
        return None
    levels = [level for level, count in enumerate(counts) if count]
    darkest, lightest = levels[0], levels[-1]

    def share_between(margin: float) -> float:
        gap = margin * (lightest - darkest)
        return sum(counts[level] for level in levels if darkest + gap < level < lightest - gap) / sum(counts)

    if share_between(1 / 4) > MOST_GREY:
        return "photographs"
    return "silhouettes" if darkest < lightest and share_between(1 / 32) <= MOST_GREY else None

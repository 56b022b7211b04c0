"""A walk in colour to a few whole frames, from the part of it in which someone is in the picture."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice, pairwise

import numpy as np
from jaxtyping import Bool, UInt8
from PIL import Image, ImageOps

from gaitjax.data import appearance, frames, tree, video
from gaitjax.data.catalog import COLOUR_FRAMES, Reason, Skip, Walk
from gaitjax.errors import InputError

_THUMBNAIL = 64  # small enough to average a camera's noise away, and to hold the longest walk in memory
_CHANGE = 20  # levels of 255, in any channel
_FEWEST_MOVING = 4  # pixels of a thumbnail
_LEAST_AREA = 0.5  # of the usual one: less is someone who is still coming in, or going out
_MOST_ON_A_SIDE = 2  # pixels
_LEAST_WHOLE = 0.25  # of the frames; with fewer, the picture is cropped too closely to ask for a whole body
_MEDIAN_FRAMES = 100

type _Numbered = Iterator[tuple[int, np.ndarray]]


def read_colour(
    walk: Walk, size: int, skipped: list[Skip], held: tree.HeldFiles = None
) -> UInt8[np.ndarray, "frames size size 3"]:
    """Up to `COLOUR_FRAMES`, each squeezed whole into a square as in the papers. Unreadable files join `skipped`.

    The walk is read twice, first as thumbnails, so that memory does not grow with its length times `size`.
    """
    if walk.storage == "video":
        read = partial(_from_video, held[0] if held else walk.path)
    elif walk.storage == "photos":
        read = partial(_from_photos, walk.path, held, skipped)
    else:
        from gaitjax.data import simulated  # it brings JAX, which reading a photograph does not need

        read = partial(_from_array, simulated.render(walk))
    thumbnails = dict(islice(read(_THUMBNAIL, None), frames.MOST_FRAMES + 1))
    if len(thumbnails) > frames.MOST_FRAMES:
        raise InputError(f"over the limit of {frames.MOST_FRAMES:,} frames a walk")
    if not thumbnails:
        raise InputError("no frame can be read")
    seen = np.array(list(thumbnails))[occupied(np.stack(list(thumbnails.values())))]
    chosen = set(seen[frames.spread_evenly(COLOUR_FRAMES, len(seen))].tolist())
    pictures = [pixels for _, pixels in islice(read(size, chosen), len(chosen))]
    return np.array(pictures, np.uint8).reshape(-1, size, size, 3)


def occupied(thumbnails: UInt8[np.ndarray, "time height width 3"]) -> Bool[np.ndarray, " time"]:
    """The frames in which someone is before a fixed camera: each stretch of motion, less its faint ends.

    Frames in which they are cut by the left or the right side are left out, if enough others remain.

    Distance from the median alone would not do. Someone who walks towards the camera is part of the median, and
    then it is the empty scene that differs from it.
    """
    steps = np.array([_changed(*pair).sum() >= _FEWEST_MOVING for pair in pairwise(thumbnails)], bool)
    moving = np.append(steps, False) | np.append(False, steps)
    if not moving.any():
        return moving
    scene = np.median(thumbnails[:: len(thumbnails) // _MEDIAN_FRAMES + 1], axis=0).astype(np.uint8)
    changed = np.stack([_changed(thumbnail, scene) for thumbnail in thumbnails])
    areas = changed.sum(axis=(1, 2))
    # Weighted by area, so that a long wait with leaves stirring in the wind does not set what is usual.
    usual = np.quantile(areas[moving], 0.25, weights=areas[moving] + 1e-9, method="inverted_cdf")
    clear, found = areas >= _LEAST_AREA * usual, np.zeros_like(moving)
    for start, stop in np.flatnonzero(np.diff(moving, prepend=False, append=False)).reshape(-1, 2):
        if len(inside := start + np.flatnonzero(clear[start:stop])):
            found[inside[0] : inside[-1] + 1] = True
    whole = found & (changed[:, :, [0, -1]].sum(axis=(1, 2)) <= _MOST_ON_A_SIDE)
    return whole if whole.sum() >= _LEAST_WHOLE * found.sum() else found


def _changed(picture: np.ndarray, other: np.ndarray) -> Bool[np.ndarray, "height width"]:
    """The pixels that differ, beyond the change of exposure that they all share."""
    difference = (picture.astype(np.int16) - other).reshape(-1, 3).T.copy()
    shared = np.median(difference[:, ::7], axis=1, keepdims=True).astype(np.int16)
    return (np.abs(difference - shared).max(axis=0) > _CHANGE).reshape(picture.shape[:2])


def _from_video(path: str | tree.Held, size: int, only: Collection[int] | None) -> _Numbered:
    """FFmpeg makes the thumbnails. It would blur the colours of the chosen frames, which are scaled as photos are."""
    for number, _, pixels in video.read_frames(path, size=size if only is None else None, only=only):
        yield number, _squeezed(Image.fromarray(pixels), size)


def _from_array(film: np.ndarray, size: int, only: Collection[int] | None) -> _Numbered:
    for number in range(len(film)) if only is None else sorted(only):
        yield number, _squeezed(Image.fromarray(film[number]), size)


def _from_photos(
    folder: str, held: tree.HeldFiles, skipped: list[Skip], size: int, only: Collection[int] | None
) -> _Numbered:
    files = tree.files_in(folder, tree.IMAGE_SUFFIXES, held)
    if appearance.of_folder(folder, held) == "silhouettes":
        raise InputError("silhouettes, where the other walks are in colour")
    for number in range(len(files)) if only is None else sorted(only):
        try:
            pixels = _squeezed(read_photo(files[number], size), size)
        except appearance.UNREADABLE as error:
            skipped.append(Skip(files[number].path, Reason.unreadable_frame.name, 1, frames.brief(error)))
        else:
            yield number, pixels


def read_photo(file: str | tree.File, size: int) -> Image.Image:
    """Upright and in RGB. It may come smaller than it was stored, though with neither side under `size`."""
    with frames.open_frame(file) as image:
        if image.mode in appearance.DEEP_MODES:
            raise InputError("more than 8 bits deep, as a depth map is, and not a photograph")
        image.draft("RGB", (size, size))  # a JPEG decodes faster at a fraction of its size
        return ImageOps.exif_transpose(image).convert("RGB")


def _squeezed(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))

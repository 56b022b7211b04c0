"""A video or a folder of frames as pictures of one size, evenly spaced in time."""

import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8

from gaitjax.data import appearance, footage, frames, timing, tree, video
from gaitjax.errors import InputError

type Picture = UInt8[np.ndarray, "height width 3"]
type _Timed = Iterator[tuple[float, Callable[[], Picture]]]

_SLOWEST_THINNED, _FASTEST = 23.5, 30.5  # frames a second
_SHORT_SIDE = 720  # the most that is kept
_DECODING_THREADS, _TIMED_FRAMES = 2, 25
_SPARSE = 8  # ticks between pictures, from which the frames that no other is built on need not be decoded
_NOT_FOOTAGE = (*tree.IMAGE_SUFFIXES, tree.PICKLE_SUFFIX, ".zip", ".7z", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".rar")

_log = logging.getLogger(__name__)


class Source(NamedTuple):
    """`rate` is that of `pictures`, and `stored_rate` the file's. `seconds` is 0 if the file does not say."""

    path: Path
    rate: float
    stored_rate: float
    seconds: float
    timed: Callable[[bool], _Timed]


def is_footage(path: str | Path) -> bool:
    """Whether `path` is a folder of camera frames, or a file that could be nothing but a video."""
    path = Path(path).expanduser()
    if path.is_dir():
        return appearance.of_folder(str(path)) == "photographs"
    return path.is_file() and not path.name.lower().endswith(_NOT_FOOTAGE)


def open_source(path: str | Path, fps: float | None = None) -> Source:
    """A video, a folder of frames or one photograph. `fps` replaces the file's own timing."""
    if fps is not None:
        timing.check_rate(fps, "The frame rate given")
    name, path = str(path), Path(path).expanduser()
    if not name.strip() or not path.exists():
        raise InputError(f"{name!r} does not exist. Give a video, or a folder of its frames.")
    if path.is_dir() or path.name.lower().endswith(tree.IMAGE_SUFFIXES):
        files, stored = _photographs(path), fps or timing.FRAME_RATE
        return Source(path, _thinned(stored), stored, len(files) / stored, partial(_from_photographs, files, stored))
    if not path.stat().st_size:
        raise InputError(f"{path} is an empty file, and not a video. Copy or download it again.")
    try:
        header = video.read_header(path)
        stored = fps or _usual_rate(path, header.rate)
    except InputError as error:
        raise _unreadable(path, error) from None
    seconds = header.frames / (fps or header.rate or stored)
    return Source(path, _thinned(stored), stored, seconds, partial(_from_video, path, fps))


def pictures(source: Source, every: int = 1) -> Iterator[tuple[int, Picture]]:
    """Pictures, each with its tick: its time multiplied by `source.rate`. Where frames were lost, so are ticks.

    `every` is the least number of ticks from one picture to the next.
    """
    tick, wanted, shape = -1, 0, None
    # A frame that is only a little early or late takes the next tick, so that jitter neither drops nor adds one.
    early = 0.75 * source.rate / source.stored_rate
    for seconds, read in source.timed(every >= _SPARSE):
        if (exact := seconds * source.rate) < tick + 1 - early:
            continue
        tick = max(tick + 1, math.floor(exact + 0.25))
        if tick < wanted:
            continue
        try:
            picture = _reduced(read())
        except appearance.UNREADABLE as error:
            if every == 1:
                _log.warning(f"{source.path}: skipped the frame at {seconds:.2f} s ({frames.brief(error)}).")
            continue
        if picture.shape != (shape := shape or picture.shape):
            raise InputError(f"{source.path}: the frames change size at {seconds:.1f} s. Give one camera's frames.")
        wanted = tick + every
        yield tick, picture
    if shape is None:
        raise InputError(f"{source.path}: no frame can be read. Give a video, or a folder of its frames.")


def _usual_rate(path: Path, stated: float) -> float:
    """A file states its mean rate, which dropped frames and pauses lower. This is the rate between those."""
    intervals = np.diff([seconds for seconds, _ in islice(video.decode(path), _TIMED_FRAMES)])
    if not stated or not len(intervals):
        return timing.FRAME_RATE
    usual = np.quantile(intervals, 0.5, method="lower")
    measured = float(1 / intervals[np.abs(intervals / usual - 1) < 0.35].mean())
    return measured if measured > 1.02 * stated else stated


def _thinned(rate: float) -> float:
    """Networks learn from 25 to 30 frames a second. Taking every second or third frame keeps the spacing even."""
    even = rate / math.ceil(rate / _FASTEST)
    return even if even >= min(rate, _SLOWEST_THINNED) else 30.0


def _reduced(picture: Picture) -> Picture:
    # OpenCV averages whole blocks several times faster than it does fractions of them.
    factor = math.ceil(min(picture.shape[:2]) / _SHORT_SIDE)
    return shrunk(picture, factor)


def shrunk(picture: np.ndarray, factor: int) -> np.ndarray:
    """The mean of each block of `factor` by `factor` pixels. What is left over at the right and bottom is dropped."""
    if factor == 1:
        return picture
    height, width = (max(1, side // factor) for side in picture.shape[:2])
    picture = picture[: height * factor, : width * factor]
    if factor > 2 and factor % 2 == 0:  # halving has a vectorised path
        return shrunk(shrunk(picture, 2), factor // 2)
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)


def _photographs(path: Path) -> list[str]:
    if not path.is_dir():
        return [str(path)]
    if not (files := tree.files_in(str(path), tree.IMAGE_SUFFIXES)):
        raise InputError(f"{path} holds no frames. Give one video, or the folder that holds one video's frames.")
    return [entry.path for entry in files]


def _from_photographs(files: list[str], rate: float, sparse: bool) -> _Timed:
    def read(file: str) -> Picture:
        return np.asarray(footage.read_photo(file, _SHORT_SIDE))

    for number, file in enumerate(files):
        yield number / rate, partial(read, file)


def _from_video(path: Path, rate: float | None, sparse: bool) -> _Timed:
    try:
        decoded = video.decode(path, threads=_DECODING_THREADS, every_frame=bool(rate) or not sparse)
        for number, (seconds, picture) in enumerate(decoded):
            yield number / rate if rate else seconds, partial(picture, one_field=True)
    except InputError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: InputError) -> InputError:
    return InputError(f"{path}: {error}. Give a whole video, such as an MP4, MOV, MKV or AVI file.")

"""The least time that this machine could take over some work, on all its cores."""

import time
import timeit
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from PIL import Image

_SAMPLED_FILES = 3000


class Limit(NamedTuple):
    """`seconds` is a function, so that nothing is measured for a race that is left out."""

    name: str
    seconds: Callable[[], float]


def matmul(operations: float) -> Limit:
    """For so many multiplications and additions, counted as the plain definition of the work has them."""
    return Limit("matmul", lambda: operations / matmul_peak())


def reading(size: int) -> Limit:
    """For reading so many bytes once."""
    return Limit("bandwidth", lambda: size / bandwidth())


def decoding(folder: Path) -> Limit:
    """For opening and decoding every PNG in a folder with the fastest of Pillow, OpenCV and kornia-rs."""

    def seconds() -> float:
        files = sorted(map(str, folder.rglob("*.png")))
        sample = files[:: max(1, len(files) // _SAMPLED_FILES)]
        with ProcessPoolExecutor(cores := joblib.cpu_count(), get_context("spawn")) as pool:
            return np.mean(list(pool.map(_decoding, [sample] * cores))) * len(files) / len(sample) / cores

    return Limit("decoding", seconds)


def decoding_video(clip: Path) -> Limit:
    """For decoding a clip once."""

    def seconds() -> float:
        import av

        start = time.process_time()
        with av.open(clip) as container:
            deque(container.decode(video=0), 0)
        return (time.process_time() - start) / joblib.cpu_count()

    return Limit("decoding", seconds)


@cache
def matmul_peak() -> float:
    """Float32 operations a second."""
    a, b = np.random.default_rng(0).random((2, 3072, 3072), np.float32)
    return 2 * len(a) ** 3 / _best(lambda: a @ b)


@cache
def bandwidth() -> float:
    """Bytes read a second."""
    blocks = np.ones((joblib.cpu_count(), 2**28), np.uint8)
    with ThreadPoolExecutor(len(blocks)) as pool:
        return blocks.size / _best(lambda: list(pool.map(np.max, blocks)))


def _decoding(files: Sequence[str]) -> float:
    import cv2

    from gaitjax.data.plain_png import read

    readers = (lambda file: cv2.imread(file, cv2.IMREAD_GRAYSCALE)), (lambda file: Image.open(file).load()), read
    return min(_best(lambda each=each: deque(map(each, files), 0), 2) for each in readers)


def _best(work: Callable[[], object], turns: int = 5) -> float:
    return min(timeit.repeat(work, number=1, repeat=turns))

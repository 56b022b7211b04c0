"""Energy images in NumPy and OpenCV. As a script, what `gaitjax images` does for folders of PNG frames.

python benchmarks/peers/opencv_images.py FOLDER OUT

The script leaves out what gaitjax also does: removing specks, dropping cut frames, and trimming to whole cycles.
"""

import csv
import multiprocessing
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from gaitjax.runtime import keep_freed_memory

SIZE = 100
_WALKS: list[tuple[Path | np.ndarray, int]] = []  # which forked workers inherit


def plain_cei(frames: np.ndarray) -> np.ndarray:
    """The definition as it is usually written, in floats."""
    frames = frames.astype(np.float32)
    motion = np.abs(np.diff(frames, axis=0)).mean(axis=0) if len(frames) > 1 else 0
    return 255 * np.maximum((frames.mean(axis=0) + edge(frames.max(axis=0))) / 2, motion)


def tuned_cei(frames: np.ndarray) -> np.ndarray:
    """The fastest that we could make it."""
    return energies(frames)["cei"]


def energies(frames: np.ndarray) -> dict[str, np.ndarray]:
    """Sums in bytes, differences by exclusive or. Frames are 0 and 1, and the images run to 255."""
    counter = np.uint8 if len(frames) < 256 else np.uint16
    body, changes = frames.sum(axis=0, dtype=counter), (frames[1:] ^ frames[:-1]).sum(axis=0, dtype=counter)
    gei, afdei = body * np.float32(255 / len(frames)), changes * np.float32(255 / max(len(frames) - 1, 1))
    blend = cv2.addWeighted(gei, 0.5, edge((body > 0).view(np.uint8)), 127.5, 0)
    return {"gei": gei, "afdei": afdei, "cei": np.maximum(blend, afdei)}


def edge(image: np.ndarray) -> np.ndarray:
    return np.minimum(cv2.magnitude(cv2.Sobel(image, cv2.CV_32F, 1, 0), cv2.Sobel(image, cv2.CV_32F, 0, 1)), 1)


def fused_images(make_cei: Callable, files: list[Path], periods: list[int], from_disk: bool) -> Callable:
    """The CEI of whole cycles, fused with its Hu moments, from one array of aligned frames a walk, on all cores."""
    cores = os.process_cpu_count()
    _WALKS[:] = zip(files if from_disk else map(np.load, files), periods, strict=True)
    cv2.setNumThreads(1)
    pool = multiprocessing.get_context("fork").Pool(cores)
    shares = [slice(len(files) * at // cores, len(files) * (at + 1) // cores) for at in range(cores)]
    return lambda: pool.map(partial(_fused, make_cei), shares)[0]


def _fused(make_cei: Callable, share: slice) -> np.ndarray:
    """Only a few images are sent back, to be checked."""
    fused = []
    for walk, period in _WALKS[share]:
        frames = np.load(walk) if isinstance(walk, Path) else walk
        spare = len(frames) % period if 0 < period <= len(frames) else 0
        cei = make_cei(frames[spare // 2 :][: len(frames) - spare])
        hu = cv2.HuMoments(cv2.moments(cei))
        level = min(abs(np.mean(np.sign(hu) * np.log10(np.abs(hu) + 1e-300))), 255)
        fused.append(cv2.convertScaleAbs(cei, alpha=0.5, beta=level / 2))
    return np.stack(fused)[:100]


def aligned(file: str) -> np.ndarray | None:
    """Cut to the body, scaled to SIZE rows, and centred on the column that halves its mass."""
    image = cv2.imread(file, cv2.IMREAD_GRAYSCALE)
    left, top, width, height = cv2.boundingRect(image)
    if not height:
        return None
    body = cv2.resize(image[top : top + height, left : left + width], (max(1, round(width * SIZE / height)), SIZE))
    below = cv2.reduce(body, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[0].cumsum()
    centre = below.searchsorted(below[-1] // 2)
    return cv2.copyMakeBorder(body, 0, 0, SIZE // 2, SIZE // 2, cv2.BORDER_CONSTANT)[:, centre : centre + SIZE]


def write_walk(root: Path, out: Path, walk: tuple[str, list[str]]) -> list[list]:
    folder, names = walk
    frames = [frame for name in sorted(names) if (frame := aligned(f"{folder}/{name}")) is not None]
    rows = []
    for kind, image in energies((np.array(frames) > 127).view(np.uint8)).items() if frames else ():
        file = out / kind / f"{Path(folder).relative_to(root)}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(file), cv2.convertScaleAbs(image))
        rows.append([file, *cv2.HuMoments(cv2.moments(image / 255)).ravel()])
    return rows


if __name__ == "__main__":
    keep_freed_memory()
    cv2.setNumThreads(1)
    root, out = map(Path, sys.argv[1:])
    out.mkdir()
    walks = ((folder, names) for folder, _, names in os.walk(root) if names)
    with multiprocessing.get_context("fork").Pool() as pool, (out / "hu_moments.csv").open("w", newline="") as table:
        for rows in pool.imap(partial(write_walk, root, out), walks, 8):
            csv.writer(table).writerows(rows)

"""CEI, Hu moments and their fusion, from prepared data, beside a NumPy + OpenCV loop.

    python benchmarks/energy_images.py CASIA-B [--walks 4096]

Each side starts from aligned frames in the form that it stores: packed words, or one uint8 array a walk.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
import numpy as np
from timing import take_turns

from gaitjax import runtime
from gaitjax.data.builder import GaitWalks
from gaitjax.data.energy import Recipe, energy_images
from gaitjax.data.layouts import survey
from gaitjax.data.records import Record


def plain_cei(frames: np.ndarray) -> np.ndarray:
    """The definition as it is usually written, in floats."""
    frames = frames.astype(np.float32)
    motion = np.abs(np.diff(frames, axis=0)).mean(axis=0) if len(frames) > 1 else 0
    return 255 * np.maximum((frames.mean(axis=0) + edge(frames.max(axis=0))) / 2, motion)


def tuned_cei(frames: np.ndarray) -> np.ndarray:
    """The fastest that we could make it: sums in bytes, differences by exclusive or."""
    counter = np.uint8 if len(frames) < 256 else np.uint16
    body, changes = frames.sum(axis=0, dtype=counter), (frames[1:] ^ frames[:-1]).sum(axis=0, dtype=counter)
    blend = cv2.addWeighted(body.astype(np.float32), 127.5 / len(frames), edge((body > 0).view(np.uint8)), 127.5, 0)
    return np.maximum(blend, changes * np.float32(255 / max(len(frames) - 1, 1)))


def edge(image: np.ndarray) -> np.ndarray:
    return np.minimum(cv2.magnitude(cv2.Sobel(image, cv2.CV_32F, 1, 0), cv2.Sobel(image, cv2.CV_32F, 0, 1)), 1)


def opencv_loop(make_cei: Callable, walks: Iterable[np.ndarray], periods: list[int]) -> np.ndarray:
    fused = []
    for frames, period in zip(walks, periods, strict=True):
        spare = len(frames) % period if 0 < period <= len(frames) else 0
        cei = make_cei(frames[spare // 2 :][: len(frames) - spare])
        hu = cv2.HuMoments(cv2.moments(cei))
        level = min(abs(np.mean(np.sign(hu) * np.log10(np.abs(hu) + 1e-300))), 255)
        fused.append(cv2.convertScaleAbs(cei, alpha=0.5, beta=level / 2))
    return np.stack(fused)


def unpacked(record: Record) -> np.ndarray:
    bits = np.arange(32, dtype=np.uint32)
    frames = (record.pixels[:, None] >> bits[:, None, None] & 1).astype(np.uint8)
    return frames[(record.valid[:, None] >> bits & 1).astype(bool)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--walks", type=int, default=4096)
    flags = parser.parse_args()
    runtime.configure()
    prepared = GaitWalks(survey(flags.path), size=64).prepare()
    rows = range(min(flags.walks, len(prepared.walks)))
    records = list(prepared.records(rows))
    walks, periods = list(map(unpacked, records)), [record.period for record in records]
    ours = energy_images(records, len(rows), Recipe()).images.astype(int)
    for make_cei in (plain_cei, tuned_cei):
        agree = np.mean(np.abs(ours - opencv_loop(make_cei, walks, periods)).max(axis=(1, 2)) <= 1)
        print(f"{agree:.1%} of {len(rows):,} walks are within one grey level of {make_cei.__name__}")
    print("\n| prepared data | gaitjax, µs a walk | plain loop | tuned loop |\n|---|---|---|---|")

    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{row}.npy") for row in rows]
        for file, frames in zip(files, walks, strict=True):
            np.save(file, frames)
        print_row("in memory", lambda: records, lambda: walks, periods)
        print_row("read from disk", lambda: prepared.records(rows), lambda: map(np.load, files), periods)


def print_row(name: str, records: Callable, walks: Callable, periods: list[int]) -> None:
    seconds = take_turns(
        {
            "ours": lambda: energy_images(records(), len(periods), Recipe()),
            "plain": lambda: opencv_loop(plain_cei, walks(), periods),
            "tuned": lambda: opencv_loop(tuned_cei, walks(), periods),
        }
    )
    ours, *peers = (1e6 * each / len(periods) for each in seconds.values())
    print(f"| {name} | {ours:.1f} | " + " | ".join(f"{peer:.0f} ({peer / ours:.1f}x)" for peer in peers) + " |")


if __name__ == "__main__":
    main()

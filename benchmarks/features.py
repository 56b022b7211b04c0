"""Real features for the benchmarks: pixels of CASIA-B's gait energy images."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

CONDITIONS = ("nm", "bg", "cl")
LAST_TRAINING_SUBJECT = 74


class Features(NamedTuple):
    """One row a walk. `condition` indexes CONDITIONS, `subject` runs from 1 to 124 and `view` is in degrees."""

    x: Float[np.ndarray, "walks columns"]
    condition: Int[np.ndarray, " walks"]
    subject: Int[np.ndarray, " walks"]
    view: Int[np.ndarray, " walks"]


def load_energy_images(path: str | Path) -> tuple[list[str], Float[np.ndarray, "walks 64 64"]]:
    """Each walk's name, such as "001/nm-01/090", and its gait energy image."""
    with np.load(path) as file:
        return file["names"].tolist(), file["gei"]


def casia_b_features(path: str | Path, columns: int) -> Features:
    """The `columns` pixels of image columns 10 to 53 that vary most among the training people, in image order."""
    names, images = load_energy_images(path)
    subjects, sequences, views = zip(*(name.split("/") for name in names), strict=True)
    subject = np.array(subjects).astype(int)
    pixels = images[:, :, 10:54].reshape(len(images), -1).astype(np.float32)
    chosen = np.sort(np.argsort(-pixels[subject <= LAST_TRAINING_SUBJECT].var(axis=0), kind="stable")[:columns])
    condition = np.array([CONDITIONS.index(sequence[:2]) for sequence in sequences])
    return Features(np.ascontiguousarray(pixels[:, chosen]), condition, subject, np.array(views).astype(int))

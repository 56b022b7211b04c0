"""Real features for the benchmarks: pixels of CASIA-B's gait energy images."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from gaitjax.data.builder import GaitWalks
from gaitjax.data.energy import Recipe, energy_images
from gaitjax.data.layouts import survey

CONDITIONS = ("nm", "bg", "cl")
LAST_TRAINING_SUBJECT = 74


class Features(NamedTuple):
    """One row a walk. `condition` indexes CONDITIONS, `subject` runs from 1 to 124 and `view` is in degrees."""

    x: Float[np.ndarray, "walks columns"]
    condition: Int[np.ndarray, " walks"]
    subject: Int[np.ndarray, " walks"]
    view: Int[np.ndarray, " walks"]


def casia_b_features(path: str | Path, columns: int) -> Features:
    """The `columns` pixels of image columns 10 to 53 that vary most among the training people, in image order."""
    prepared = GaitWalks(survey(path), size=64).prepare()
    subjects, sequences, views = zip(*(walk[:3] for walk in prepared.walks), strict=True)
    recipe = Recipe("gei", moments=False, whole_cycles=False, width=44)
    images = energy_images(prepared.records(range(len(views))), len(views), recipe).images
    subject = np.array(subjects).astype(int)
    pixels = images.reshape(len(images), -1) / np.float32(255)
    chosen = np.sort(np.argsort(-pixels[subject <= LAST_TRAINING_SUBJECT].var(axis=0), kind="stable")[:columns])
    condition = np.array([CONDITIONS.index(sequence[:2]) for sequence in sequences])
    return Features(np.ascontiguousarray(pixels[:, chosen]), condition, subject, np.array(views).astype(int))

"""What both sides of a race are given. Networks get noise, which takes as long as anything else."""

from typing import NamedTuple

import numpy as np

AGE_GROUPS, BATCH = 18, 32
PEOPLE, VIEWS, EMBEDDING = 74, 14, 256
POPULATION, ELM_UNITS, SHRINKAGE = 30, 2048, 0.1


class Rows(NamedTuple):
    """Features, their classes, and the person behind each."""

    x: np.ndarray
    y: np.ndarray
    subjects: np.ndarray


def grey_images(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The age CNN's input and labels."""
    random = np.random.default_rng(0)
    return random.integers(256, size=(count, 100, 100), dtype=np.uint8), random.integers(AGE_GROUPS, size=count)


def colour_batches(shape: tuple[int, ...]) -> np.ndarray:
    """`shape` is (batches, images, height, width)."""
    return np.random.default_rng(0).random((*shape, 3), np.float32)


def clips(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Walks of 96 frames of 64x44 zeros and ones, and their people, who have eight each."""
    return np.random.default_rng(0).integers(2, size=(count, 96, 64, 44), dtype=np.uint8), np.arange(count) // 8


def embeddings(people: int) -> tuple[np.ndarray, ...]:
    """A gallery, probes, and the subjects and views of both. A person is a point, and a walk that point plus noise."""
    random = np.random.default_rng(0)
    subjects, views = np.divmod(np.arange(people * VIEWS), VIEWS)
    points = random.standard_normal((people, EMBEDDING), np.float32)[subjects]
    return *(points + 1.4 * random.standard_normal(points.shape, np.float32) for _ in range(2)), subjects, views


def gamma_for(train: Rows) -> float:
    return float(0.5 / train.x.var(axis=0).sum())


def bands(x: np.ndarray, count: int) -> list[np.ndarray]:
    """With each band scaled to a mean variance of 1, gaitjax and cca-zoo solve the same problem."""
    return [np.ascontiguousarray(v / np.sqrt(v.var(axis=0, ddof=1).mean())) for v in np.array_split(x, count, 1)]

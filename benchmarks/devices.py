"""Scoring a population of feature subsets: shared between devices, on one device, and by the CPU's incremental form.

python benchmarks/devices.py [ROWS]
"""

import sys
import timeit
from functools import partial
from unittest import mock

import jax
import numpy as np

from gaitjax import runtime, search
from gaitjax.numerics import linalg
from gaitjax.stage import Examples
from gaitjax.stages import fitness
from gaitjax.stages.selection import subset_cost

FEATURES, POPULATION, ITERATIONS = 256, 30, 10


def select(errors_for: partial, shared: bool) -> None:
    with mock.patch.object(linalg, "accelerated", lambda: shared):
        cost = subset_cost(errors_for(), size_weight=0.01)
    swarm = search.swarm("mfo", FEATURES, population=POPULATION, iterations=ITERATIONS)
    list(search.iterate(jax.random.key(0), swarm, lambda points, ceilings: cost(points > 0.5, ceilings)))


def main(rows: int) -> None:
    runtime.configure()
    generator, y = np.random.default_rng(0), np.arange(rows) % 3
    x = 0.2 * generator.normal(size=(3, FEATURES))[y] + generator.normal(size=(rows, FEATURES))
    examples, cut = Examples(x.astype(np.float32), y, np.arange(rows), 3), 2 * rows // 3
    sides = examples.take(slice(cut)), examples.take(slice(cut, None))
    knn, kelm = partial(fitness.knn_errors, *sides, 1), partial(fitness.kelm_errors, *sides, 10.0)
    contestants = {
        "k-NN, incremental": partial(select, partial(knn, incremental=True), False),
        "k-NN, one device": partial(select, partial(knn, incremental=False), False),
        "k-NN, all devices": partial(select, partial(knn, incremental=False), True),
        "KELM, one device": partial(select, kelm, False),
        "KELM, all devices": partial(select, kelm, True),
    }
    print(f"{jax.local_device_count()} x {jax.devices()[0].device_kind}, {rows} random rows of {FEATURES}\n")
    for name, work in contestants.items():
        print(f"{name:20}{min(timeit.repeat(work, number=1, repeat=4)):7.3f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 900)

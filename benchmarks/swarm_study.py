"""Does each search, and each paper's improvement, beat random search and using all features?

    python benchmarks/swarm_study.py CASIA-B [--quick]

The task is walking condition from pixels of the gait energy image. Each seed divides people 001-074 into 50 to
match against and 24 to search on. Every search gets those rows and the same number of evaluations, and its subset
is then scored by 1-NN on all walks of people 075-124. Differences are paired by seed, in points, with a 95%
t-interval over seeds: the test people are the same throughout, and no allowance is made for comparing many searches.
"""

import argparse
import sys
import time
from typing import NamedTuple

import jax
import numpy as np
from features import CONDITIONS, LAST_TRAINING_SUBJECT, casia_b_features
from scipy import stats

from gaitjax.search import ALGORITHMS
from gaitjax.stage import Examples
from gaitjax.stages.engmwce import engmwce
from gaitjax.stages.fitness import knn_errors, references_and_queries
from gaitjax.stages.selection import swarm_selection

REFERENCE_PEOPLE = 50
IMPROVEMENTS = {"newton_mfo": "mfo", "improved_mrfo": "mrfo"}
EVERYTHING = "all features"


class Size(NamedTuple):
    references: int
    queries: int
    columns: int
    population: int
    evaluations: int
    seeds: int


FULL = Size(2000, 1000, 512, 30, 3000, 10)
QUICK = Size(300, 150, 64, 10, 100, 3)


def one_seed(rows: Examples, size: Size, seed: int) -> dict[str, tuple[float, float, float]]:
    """For each way of selecting: the features kept, and the accuracy on the search's people and on the test people."""
    random, key = np.random.default_rng(seed), jax.random.key(seed)
    people = np.split(random.permutation(LAST_TRAINING_SUBJECT) + 1, [REFERENCE_PEOPLE])
    train, validation = (
        rows.take(random.choice(np.flatnonzero(np.isin(rows.subjects, part)), count, replace=False))
        for part, count in zip(people, (size.references, size.queries), strict=True)
    )
    stages = {
        name: swarm_selection(algorithm=name, population=size.population, evaluations=size.evaluations)
        for name in ALGORITHMS
    } | {"engmwce": engmwce()}
    masks = {name: stage.fit(key, train, validation)["mask"] for name, stage in stages.items()}
    masks[EVERYTHING] = np.ones(size.columns, bool)
    stacked = np.array(list(masks.values()))
    searched, tested = (
        100 * (1 - knn_errors(*references_and_queries(key, train, queries), 1)(stacked, np.ones(len(stacked))))
        for queries in (validation, rows.take(rows.subjects > LAST_TRAINING_SUBJECT))
    )
    return dict(zip(masks, zip(stacked.sum(axis=1), searched, tested, strict=True), strict=True))


def difference(these: np.ndarray, those: np.ndarray) -> str:
    gains = these - those
    if not gains.any():
        return ""
    mean, reach = gains.mean(), stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
    verdict = "better" if mean > reach else "worse" if mean < -reach else "no clear difference"
    return f"{mean:+.2f} ± {reach:.2f}, {verdict}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="a folder of CASIA-B's silhouettes")
    parser.add_argument("--quick", action="store_true", help="a size that only shows that the script works")
    arguments = parser.parse_args()
    size = QUICK if arguments.quick else FULL
    data = casia_b_features(arguments.path, size.columns)
    rows = Examples(data.x, data.condition, data.subject, len(CONDITIONS))
    runs, start = [], time.perf_counter()
    for seed in range(size.seeds):
        runs.append(one_seed(rows, size, seed))
        print(f"seed {seed} done after {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
    kept, searched, tested = ({name: np.array([run[name][i] for run in runs]) for name in runs[0]} for i in range(3))

    print("{} + {} rows, {} columns, population {}, {} evaluations, {} seeds".format(*size), end="")
    print(f", on {jax.devices()[0].device_kind}\n")
    print("| selection | features | search accuracy, % | test accuracy, % | against random | against all features |")
    print("|---" * 6 + "|")
    for name, accuracies in tested.items():
        print(
            f"| {name} | {kept[name].mean():.0f} | {searched[name].mean():.2f} | {accuracies.mean():.2f} "
            f"| {difference(accuracies, tested['random'])} | {difference(accuracies, tested[EVERYTHING])} |"
        )
    print("\n| improvement | against | search accuracy | test accuracy |\n|---|---|---|---|")
    for name, plain in IMPROVEMENTS.items():
        gains = (difference(accuracy[name], accuracy[plain]) or "identical" for accuracy in (searched, tested))
        print(f"| {name} | {plain} | {' | '.join(gains)} |")


if __name__ == "__main__":
    main()

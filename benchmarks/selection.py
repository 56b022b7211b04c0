"""Whether feature selection finds subsets as good as mealpy's, and how soon. speed.py times equal iterations.

    python benchmarks/selection.py CASIA-B

The task is walking condition. Both sides minimise 0.99 x the 1-NN error + 0.01 x the share selected on the same
rows of people 001-074, and are then scored on all walks of people 075-124. Every run of gaitjax compiles afresh.
The time to reach mealpy's final cost is set against its whole run and, in brackets, the time it took to get there.
In that race a search follows the same schedule, and then carries on as in its last iteration, up to 4 times as long.
"""

import argparse
import itertools
import math
import time
from typing import NamedTuple

import jax
import mealpy  # noqa: F401  # before the clock starts
import numpy as np
from features import CONDITIONS, LAST_TRAINING_SUBJECT, casia_b_features
from inputs import POPULATION
from peers import scikit
from peers.scikit import accuracy, finished_swarm

from gaitjax import search
from gaitjax.checks import labelled
from gaitjax.search.contract import Clock, budgeted
from gaitjax.stage import Examples
from gaitjax.stages.fitness import knn_errors, references_and_queries
from gaitjax.stages.selection import subset_cost, swarm_selection

OVERTIME = 4
LAST_REFERENCE_SUBJECT = 50
PEERS = ("mfo", "mrfo")


class Size(NamedTuple):
    references: int
    queries: int
    columns: int
    iterations: int


SIZES = {"small": Size(600, 300, 256, 100), "large": Size(2000, 1000, 1792, 50)}


class Run(NamedTuple):
    seconds: float
    mask: np.ndarray
    cost: float
    seconds_to_best: float = math.nan


def split(path: str, size: Size, seed: int) -> tuple[Examples, Examples, Examples]:
    """Rows to match against, rows of other people to search on, and every row of the test people."""
    data, random = casia_b_features(path, size.columns), np.random.default_rng(seed)
    rows = Examples(data.x, data.condition, data.subject, len(CONDITIONS))
    part = np.digitize(data.subject, [LAST_REFERENCE_SUBJECT, LAST_TRAINING_SUBJECT], right=True)
    train = rows.take(random.choice(np.flatnonzero(part == 0), size.references, replace=False))
    validation = rows.take(random.choice(np.flatnonzero(part == 1), size.queries, replace=False))
    return train, validation, rows.take(part == 2)


def run_peer(algorithm: str, iterations: int, train: Examples, validation: Examples, seed: int) -> Run:
    start = time.perf_counter()
    model = finished_swarm(algorithm, iterations, train, validation, seed)
    seconds, history = time.perf_counter() - start, model.history
    after_best = sum(history.list_epoch_time[np.argmin(history.list_global_best_fit) + 1 :])
    return Run(seconds, model.g_best.solution > 0.5, model.g_best.target.fitness, seconds - after_best)


def run_ours(algorithm: str, iterations: int, train: Examples, validation: Examples, seed: int) -> Run:
    jax.clear_caches()
    start = time.perf_counter()
    stage = swarm_selection(algorithm=algorithm, population=POPULATION, iterations=iterations)
    state = stage.fit(jax.random.key(seed), train, validation)
    return Run(time.perf_counter() - start, state["mask"], float(state["curve"][-1]))


def race(peer: Run, algorithm: str, iterations: int, train: Examples, validation: Examples, seed: int) -> str:
    """How long a search takes to be as good as the peer, or how far it got."""
    jax.clear_caches()
    start, key, rules = time.perf_counter(), jax.random.key(seed), search.ALGORITHMS[algorithm]
    cost_of = subset_cost(knn_errors(*references_and_queries(key, *labelled(train, validation)), 1), 0.01)

    def move(key: jax.Array, swarm: search.Swarm, costs: jax.Array, clock: Clock) -> search.Swarm:
        return rules.move(key, swarm, costs, clock._replace(iterations=iterations))

    evaluations = rules.evaluations(POPULATION, OVERTIME * iterations)
    swarm = budgeted(rules._replace(move=move), train.x.shape[1], POPULATION, evaluations)
    for _, info in search.iterate(key, swarm, lambda points, ceilings: cost_of(points > 0.5, ceilings)):
        if float(info.best_cost) <= peer.cost:
            seconds, used = (
                time.perf_counter() - start,
                math.ceil((int(info.evaluations) / POPULATION - 1) / rules.passes),
            )
            ratios = f"{peer.seconds / seconds:.1f}x ({peer.seconds_to_best / seconds:.1f}x)"
            return f"{seconds:.2f} s at iteration {used}, {ratios}"
    return f"never: {float(info.best_cost):.4f} after {OVERTIME * iterations} iterations"


def compare_searches(name: str, algorithm: str, path: str, seed: int) -> str:
    train, validation, test = split(path, SIZES[name], seed)
    task = algorithm, SIZES[name].iterations, train, validation, seed
    ours, peer = run_ours(*task), run_peer(*task)
    races = [race(peer, each, *task[1:]) for each in (algorithm, "ga")]
    # One query may change sides between float32 here and scikit-learn's float64.
    np.testing.assert_allclose(ours.cost, scikit.subset_cost(ours.mask, train, validation), atol=1 / len(validation.y))
    accuracies = (accuracy(mask, train, test) for mask in (peer.mask, ours.mask, np.ones_like(ours.mask)))
    return (
        f"| {name} | {algorithm} | {seed} | {' | '.join(races)} "
        f"| {peer.cost:.4f} / {ours.cost:.4f} | {' / '.join(f'{value:.1%}' for value in accuracies)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="a folder of CASIA-B's silhouettes")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--algorithms", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    for name in arguments.sizes:
        print("{}: {} + {} rows, {} columns, {} iterations of {}\n".format(name, *SIZES[name], POPULATION))
    print(
        "| size | search | seed | to mealpy's final cost "
        "| the same by GA "
        "| cost: mealpy / gaitjax | test accuracy: mealpy / gaitjax / all features |"
    )
    print("|---" * 7 + "|")
    for name, algorithm, seed in itertools.product(arguments.sizes, arguments.algorithms, arguments.seeds):
        print(compare_searches(name, algorithm, arguments.path, seed), flush=True)


if __name__ == "__main__":
    main()

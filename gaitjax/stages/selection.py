"""Any search as a stage that selects features."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from gaitjax import journal, search
from gaitjax.checks import check_choice, check_share, features, labelled
from gaitjax.errors import InputError
from gaitjax.stage import Examples, Inputs, Stage, State
from gaitjax.stages.fitness import Errors, check_fitness_settings, kelm_errors, knn_errors, references_and_queries


def swarm_selection(
    *,
    algorithm: str = "mfo",
    population: int = 30,
    iterations: int = 100,
    evaluations: int | None = None,
    fitness: str = "knn",
    threshold: float | str = 0.5,
    size_weight: float = 0.01,
    neighbours: int = 1,
    C: float = 10.0,
    max_rows: int | None = None,
) -> Stage:
    """Search for the features with the least (1 - w) error + w share selected, where w is `size_weight`.

    A point of the search selects the coordinates above `threshold`, or above their own mean if that is "mean".
    The error is that of `neighbours`-NN, or of an RBF KELM with this `C`, on held-out people; `max_rows` caps the
    rows on each side. `evaluations` overrides `iterations`, so that algorithms can be compared at equal work.
    """
    size: dict[str, Any] = {"population": population, "iterations": iterations, "evaluations": evaluations}
    budget = search.budget(algorithm, **size)
    check_choice("fitness", fitness, ("knn", "kelm"))
    check_fitness_settings(neighbours, max_rows)
    if not (isinstance(C, Real) and float(C) > 0):
        raise InputError(f"C={C!r} is not allowed. Give one positive number.")
    if isinstance(threshold, str):
        check_choice("threshold", threshold, ["mean"])
    else:
        check_share("threshold", threshold)
    check_share("size_weight", size_weight, ends=(0,))

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        references, queries = references_and_queries(key, *labelled(train, validation), max_rows)
        width = references.x.shape[1]
        errors_of = (
            knn_errors(references, queries, neighbours) if fitness == "knn" else kelm_errors(references, queries, C)
        )
        cost_of = subset_cost(errors_of, size_weight)
        steps = search.iterate(
            key, search.swarm(algorithm, width, **size), lambda x, ceilings: cost_of(selected(x, threshold), ceilings)
        )
        spent, costs = [0], []
        with journal.progress(budget, "subset") as bar, journal.live_curves() as add_point:
            for swarm, info in steps:
                best = swarm.best
                spent.append(int(info.evaluations))
                costs.append(float(info.best_cost))
                add_point(spent[-1], {"selection/cost": costs[-1]})
                bar.update(spent[-1] - spent[-2])
        mask = selected(np.asarray(best), threshold)
        everything = float(cost_of(np.ones((1, width), bool), np.array([np.inf]))[0])
        # Only if no subset scored under the cost of an empty one, as with one feature and the "mean" rule.
        mask = mask if mask.any() else ~mask
        # A search step spends a varying number of evaluations, so the curve is read off at even intervals.
        curve = np.array(costs)[
            np.searchsorted(spent[1:], [*range(population, budget, population), budget], "right") - 1
        ]
        lines = {algorithm: curve.tolist(), "all features": [everything] * len(curve)}
        journal.record(
            curves={"Selection cost": {"x": f"evaluations / {population}", "lines": lines}},
            selected=int(mask.sum()),
            features=width,
            evaluations=spent[-1],
            cost=costs[-1],
            cost_of_all_features=everything,
        )
        return {"mask": mask, "curve": curve.astype(np.float32)}

    return Stage(fit, keep_selected)


def selected(points: Float[np.ndarray, "... features"], threshold: float | str) -> Bool[np.ndarray, "... features"]:
    """The features that each point selects. It works on JAX arrays too."""
    return points > (points.mean(axis=-1, keepdims=True) if threshold == "mean" else threshold)


def subset_cost(errors_of: Errors, size_weight: float) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """`cost(masks, ceilings)`: 1 for an empty mask, and exact wherever it is under the ceiling."""

    def cost(masks: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
        xp = masks.__array_namespace__()
        penalty, empty = size_weight * masks.mean(axis=1), ~masks.any(axis=1)
        errors = errors_of(masks, xp.where(empty, search.UNUSED, (ceilings - penalty) / (1 - size_weight)))
        return xp.where(empty, 1, (1 - size_weight) * errors + penalty)

    return cost


def keep_selected(state: State, x: Inputs) -> Inputs:
    """The columns under `state["mask"]`, in their first order."""
    return features(x, len(state["mask"]))[:, np.flatnonzero(state["mask"])]

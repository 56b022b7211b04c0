"""The contract that every search follows, and the bookkeeping that all of them share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

type Points = Float[Array, "population dimensions"]
type Costs = Float[Array, " population"]

UNUSED = -math.inf
"""The ceiling of a candidate that is neither scored nor counted."""


class Swarm(NamedTuple):
    """The state of any search over the unit cube.

    A cost at or above its candidate's ceiling changes nothing, so a cost function may give up on a candidate
    as soon as it knows that much, and return any such value.
    """

    candidates: Points
    ceilings: Costs
    kept: Points  # Flames, personal bests, food sources: whatever the algorithm remembers.
    kept_costs: Costs
    best: Float[Array, " dimensions"]
    best_cost: Float[Array, ""]
    evaluations: Int[Array, ""]
    steps: Int[Array, ""]
    extra: Any


class Info(NamedTuple):
    """One point of the convergence curve."""

    evaluations: Int[Array, ""]
    best_cost: Float[Array, ""]


class Search(NamedTuple):
    """`init(key) -> state` and `step(key, state, costs) -> (state, info)`, with the costs of `state.candidates`.

    Costs are handed in, as gradients are to an optax update, so one compiled search serves every cost function.
    The search is over when every ceiling is `UNUSED`.
    """

    init: Callable[[jax.Array], Swarm]
    step: Callable[[jax.Array, Swarm, Costs], tuple[Swarm, Info]]


class Clock(NamedTuple):
    """Iteration t of T, counted from 1. It runs on evaluations spent, so t need not be whole."""

    iteration: Float[Array, ""]
    iterations: float

    @property
    def progress(self) -> Float[Array, ""]:
        """t / T."""
        return jnp.minimum(self.iteration / self.iterations, 1)


class Algorithm(NamedTuple):
    """`move` takes in the candidates' costs and proposes the next; an iteration takes `passes` moves."""

    move: Callable[[jax.Array, Swarm, Costs, Clock], Swarm]
    passes: int = 1
    extra: Callable[[Points], Any] = lambda candidates: ()

    def evaluations(self, population: int, iterations: int) -> int:
        """What the first population and `iterations` iterations spend."""
        return population * (1 + self.passes * iterations)


def budgeted(algorithm: Algorithm, dimensions: int, population: int, evaluations: int) -> Search:
    """The search that starts from uniform points and follows `algorithm` for exactly `evaluations` evaluations."""
    per_iteration = population * algorithm.passes

    def init(key: jax.Array) -> Swarm:
        points = jax.random.uniform(key, (population, dimensions), jnp.float32)
        unknown, zero = jnp.full(population, jnp.inf, jnp.float32), jnp.int32(0)
        return Swarm(points, unknown, points, unknown, points[0], unknown[0], zero, zero, algorithm.extra(points))

    def step(key: jax.Array, swarm: Swarm, costs: Costs) -> tuple[Swarm, Info]:
        # NaN is under no ceiling, so it never wins.
        costs = jnp.where(costs < swarm.ceilings, costs, jnp.inf).astype(jnp.float32)
        winner = jnp.argmin(costs)
        swarm = swarm._replace(
            best=jnp.where(costs[winner] < swarm.best_cost, swarm.candidates[winner], swarm.best),
            best_cost=jnp.minimum(costs[winner], swarm.best_cost),
            evaluations=swarm.evaluations + jnp.sum(swarm.ceilings > UNUSED, dtype=jnp.int32),
        )
        iteration = 1 + (swarm.evaluations - population) / per_iteration
        moved = algorithm.move(key, swarm, costs, Clock(iteration, (evaluations - population) / per_iteration))
        affordable = np.arange(population) < evaluations - swarm.evaluations
        moved = moved._replace(
            candidates=jnp.clip(moved.candidates, 0, 1),
            ceilings=jnp.where(affordable, moved.ceilings, UNUSED),
            steps=swarm.steps + 1,
        )
        return moved, Info(swarm.evaluations, swarm.best_cost)

    return Search(init, step)


def uniforms(key: jax.Array, like: Points, *, each_coordinate: int = 0, each_member: int = 0) -> list[Array]:
    """Draws in [0, 1): first arrays shaped `like`, then columns.

    They are cut from one block, because every call to the generator adds to the time spent compiling.
    """
    population, dimensions = like.shape
    widths = [dimensions] * each_coordinate + [1] * each_member
    block = jax.random.uniform(key, (population, sum(widths)), jnp.float32)
    return jnp.split(block, np.cumsum(widths[:-1]), axis=1)


def pick(draws: Float[Array, "population 1"], count: int) -> Int[Array, " population"]:
    """Uniform draws as indices below `count`."""
    return (draws[:, 0] * count).astype(jnp.int32)


def keep_improvements(swarm: Swarm, costs: Costs) -> Swarm:
    """Each member keeps its candidate if that beats what it had, which is then the next one's ceiling."""
    kept = jnp.where((costs < swarm.kept_costs)[:, None], swarm.candidates, swarm.kept)
    kept_costs = jnp.minimum(costs, swarm.kept_costs)
    return swarm._replace(kept=kept, kept_costs=kept_costs, ceilings=kept_costs)


def keep_fittest(swarm: Swarm, costs: Costs) -> Swarm:
    """Keep the better half of old and new, sorted, the old first in a tie. The last is the next ones' ceiling."""
    pooled = jnp.concatenate([swarm.kept_costs, costs])
    order = jnp.argsort(pooled)[: len(costs)]
    kept = jnp.concatenate([swarm.kept, swarm.candidates])[order]
    return swarm._replace(kept=kept, kept_costs=pooled[order], ceilings=jnp.full_like(costs, pooled[order[-1]]))

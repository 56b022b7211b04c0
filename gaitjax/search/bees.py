"""Artificial bee colony (Karaboga 2005), changing several coordinates a visit as Akay and Karaboga do."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from gaitjax.search.contract import Algorithm, Clock, Costs, Points, Swarm, pick, uniforms

MODIFICATION_RATE = 0.1
PATIENCE = 50


class _Hive(NamedTuple):
    visiting: Int[Array, " population"]
    failures: Int[Array, " population"]


def _start(sources: Points) -> _Hive:
    return _Hive(jnp.arange(len(sources), dtype=jnp.int32), jnp.zeros(len(sources), jnp.int32))


def _take_best_visits(swarm: Swarm, costs: Costs) -> tuple[Swarm, Int[Array, " population"]]:
    """Each source takes the best of its visitors' finds if that is better, and counts the failures otherwise."""
    visits = swarm.extra.visiting == jnp.arange(len(costs))[:, None]
    finder = jnp.argmin(jnp.where(visits, costs, jnp.inf), axis=1)
    better = visits.any(axis=1) & (costs[finder] < swarm.kept_costs)
    swarm = swarm._replace(
        kept=jnp.where(better[:, None], swarm.candidates[finder], swarm.kept),
        kept_costs=jnp.where(better, costs[finder], swarm.kept_costs),
    )
    return swarm, jnp.where(better, 0, swarm.extra.failures + visits.sum(axis=1, dtype=jnp.int32))


def _move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock) -> Swarm:
    """Employed bees visit every source, then onlookers choose by quality; each tries x + U[-1, 1] (x - another).

    A scout replaces the source that has failed most, once that is more than `PATIENCE` times in a row.
    """
    swarm, failures = _take_best_visits(swarm, costs)
    population, dimensions = swarm.kept.shape
    change, stride, wheel, partner, forced = uniforms(key, swarm.kept, each_coordinate=2, each_member=3)
    bees, employed = jnp.arange(population, dtype=jnp.int32), swarm.steps % 2 == 0
    quality = jnp.cumsum(jnp.where(swarm.kept_costs >= 0, 1 / (1 + swarm.kept_costs), 1 - swarm.kept_costs))
    visiting = jnp.where(employed, bees, jnp.sum(quality[:-1] < wheel * quality[-1], axis=1, dtype=jnp.int32))
    sources = swarm.kept[visiting]
    others = swarm.kept[(visiting + 1 + pick(partner, population - 1)) % population]
    changed = (change < MODIFICATION_RATE) | (jnp.arange(dimensions) == pick(forced, dimensions)[:, None])
    candidates = sources + changed * (2 * stride - 1) * (sources - others)
    scouts = employed & (bees == jnp.argmax(failures)) & (failures > PATIENCE)
    kept_costs = jnp.where(scouts, jnp.inf, swarm.kept_costs)
    return swarm._replace(
        candidates=jnp.where(scouts[:, None], stride, candidates),
        ceilings=kept_costs[visiting],
        kept_costs=kept_costs,
        extra=_Hive(visiting, failures),
    )


BEES = Algorithm(_move, passes=2, extra=_start)

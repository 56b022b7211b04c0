"""Uniform random search: what a swarm has to beat with the same number of evaluations."""

import jax
import jax.numpy as jnp

from gaitjax.search.contract import Algorithm, Clock, Costs, Swarm, uniforms


def _move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock) -> Swarm:
    (points,) = uniforms(key, swarm.candidates, each_coordinate=1)
    return swarm._replace(candidates=points, ceilings=jnp.full_like(costs, swarm.best_cost))


RANDOM_SEARCH = Algorithm(_move)

"""The firefly algorithm (Yang 2008)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gaitjax.search.contract import Algorithm, Clock, Costs, Points, Swarm, uniforms

ABSORPTION = 10.0
FIRST_JITTER = 0.5
LAST_JITTER = 0.01


def _move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock) -> Swarm:
    """Each firefly moves exp(-g d^2) of the way to every brighter one, dimmest first, and then jitters.

    d^2 is the mean squared difference, so that attraction does not vanish as dimensions are added.
    """

    def attract(fireflies: Points, source: Array) -> tuple[Points, None]:
        toward = swarm.candidates[source] - fireflies
        attraction = (costs[source] < costs) * jnp.exp(-ABSORPTION * jnp.mean(toward**2, axis=1))
        return fireflies + attraction[:, None] * toward, None

    fireflies, _ = jax.lax.scan(attract, swarm.candidates, jnp.argsort(-costs))
    (jitter,) = uniforms(key, fireflies, each_coordinate=1)
    width = FIRST_JITTER * (LAST_JITTER / FIRST_JITTER) ** clock.progress
    return swarm._replace(candidates=fireflies + width * (jitter - 0.5))


FIREFLIES = Algorithm(_move)

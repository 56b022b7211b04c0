"""Ant colony optimisation for continuous domains (Socha and Dorigo 2008)."""

import jax
import jax.numpy as jnp
import numpy as np

from gaitjax.search.contract import Algorithm, Clock, Costs, Swarm, keep_fittest

LOCALITY = 0.1
SPREAD = 0.85


def _move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock) -> Swarm:
    """Each ant picks a guide from the archive by rank, and samples a Gaussian as wide as the archive around it."""
    swarm = keep_fittest(swarm, costs)
    population = len(costs)
    guide_key, noise_key = jax.random.split(key)
    log_weights = -0.5 * (np.arange(population) / (LOCALITY * population)) ** 2
    guides = swarm.kept[jax.random.categorical(guide_key, log_weights, shape=(population,))]
    width = SPREAD * jnp.abs(guides[:, None] - swarm.kept).sum(axis=1) / (population - 1)
    return swarm._replace(candidates=guides + width * jax.random.normal(noise_key, guides.shape, guides.dtype))


ANTS = Algorithm(_move)

"""A real-coded genetic algorithm in which parents and children compete to survive."""

import jax
import jax.numpy as jnp

from gaitjax.search.contract import Algorithm, Clock, Costs, Swarm, keep_fittest, pick, uniforms

MUTATION_RATE = 0.01


def _move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock) -> Swarm:
    """Tournaments of two, uniform crossover, and a fresh draw for 1% of the genes, or one gene if that is more."""
    swarm = keep_fittest(swarm, costs)
    population, dimensions = swarm.kept.shape
    side, mutation, fresh, *entrants = uniforms(key, swarm.kept, each_coordinate=3, each_member=4)
    # The population is sorted, so the lower index wins a tournament.
    mothers = swarm.kept[pick(jnp.minimum(*entrants[:2]), population)]
    fathers = swarm.kept[pick(jnp.minimum(*entrants[2:]), population)]
    children = jnp.where(side < 0.5, mothers, fathers)
    return swarm._replace(candidates=jnp.where(mutation < max(MUTATION_RATE, 1 / dimensions), fresh, children))


GENETIC = Algorithm(_move)

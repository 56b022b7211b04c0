"""Whale optimisation (Mirjalili and Lewis 2016)."""

import jax
import jax.numpy as jnp

from gaitjax.search.contract import Algorithm, Clock, Costs, Swarm, pick, uniforms


def _move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock) -> Swarm:
    """Half the whales spiral toward x*. The rest go to z - A |C z - x|, with z = x* if |A| < 1, else any whale."""
    whales = swarm.candidates
    reach, weight, coin, turn, partner = uniforms(key, whales, each_coordinate=2, each_member=3)
    reach = 2 * (1 - clock.progress) * (2 * reach - 1)
    prey = jnp.where(jnp.abs(reach) < 1, swarm.best, whales[pick(partner, len(whales))])
    encircling = prey - reach * jnp.abs(2 * weight * prey - whales)
    turn = 2 * turn - 1
    spiralling = jnp.abs(swarm.best - whales) * jnp.exp(turn) * jnp.cos(2 * jnp.pi * turn) + swarm.best
    return swarm._replace(
        candidates=jnp.where(coin < 0.5, encircling, spiralling), ceilings=jnp.full_like(costs, swarm.best_cost)
    )


WHALES = Algorithm(_move)

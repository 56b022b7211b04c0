"""Crow search (Askarzadeh 2016)."""

import jax
import jax.numpy as jnp

from gaitjax.search.contract import Algorithm, Clock, Costs, Swarm, keep_improvements, pick, uniforms

AWARENESS = 0.1
FLIGHT_LENGTH = 2.0


def _move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock) -> Swarm:
    """Each crow flies toward another's hiding place, unless that crow notices and leads it to a random point."""
    swarm = keep_improvements(swarm, costs)
    crows = swarm.candidates
    decoy, followed, noticed, flight = uniforms(key, crows, each_coordinate=1, each_member=3)
    following = crows + FLIGHT_LENGTH * flight * (swarm.kept[pick(followed, len(crows))] - crows)
    return swarm._replace(candidates=jnp.where(noticed < AWARENESS, decoy, following))


CROWS = Algorithm(_move)

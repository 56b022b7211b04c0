"""Particle swarm optimisation with Clerc and Kennedy's constriction coefficients."""

import jax
import jax.numpy as jnp

from gaitjax.search.contract import Algorithm, Clock, Costs, Swarm, keep_improvements, uniforms

INERTIA = 0.7298
PULL = 1.4962
TOP_SPEED = 0.2


def _move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock) -> Swarm:
    """v = w v + c r (own best - x) + c r' (x* - x), then x = x + v."""
    swarm = keep_improvements(swarm, costs)
    particles = swarm.candidates
    own, social = uniforms(key, particles, each_coordinate=2)
    velocity = INERTIA * swarm.extra + PULL * (own * (swarm.kept - particles) + social * (swarm.best - particles))
    velocity = jnp.clip(velocity, -TOP_SPEED, TOP_SPEED)
    return swarm._replace(candidates=particles + velocity, extra=velocity)


PARTICLES = Algorithm(_move, extra=jnp.zeros_like)

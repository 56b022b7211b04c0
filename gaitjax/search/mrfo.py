"""Manta ray foraging (Zhao, Zhang and Wang 2020), and a variant with opposition and an adaptive population."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gaitjax.search.contract import UNUSED, Algorithm, Clock, Costs, Points, Swarm, keep_improvements, uniforms


def _draws(key: jax.Array, swarm: Swarm) -> list[Array]:
    return uniforms(key, swarm.kept, each_coordinate=4, each_member=3)


def _forage_or_somersault(swarm: Swarm, draws: list[Array], clock: Clock, foraging: Array) -> Points:
    """With x* the best so far and p the ray in front, each ray makes one of three moves.

    chain       x + r (p - x) + a (x* - x)    a = 2 r' sqrt(-ln r'')
    cyclone     z + r (p - x) + b (z - x)     b = 2 exp(u (T - t + 1) / T) sin(2 pi u); z is x* with probability t/T
    somersault  x + 2 (u x* - u' x)
    """
    follow, first, second, redrawn, coin, u, other_u = draws
    rays, chained = swarm.kept, coin < 0.5
    # A ray makes one move, so `first` can be r' in a chain and the random point z in a cyclone.
    target = jnp.where(chained | (other_u < clock.progress), swarm.best, first)
    in_front = jnp.concatenate([target[:1], rays[:-1]])
    chain = 2 * first * jnp.sqrt(-jnp.log(1 - second))
    cyclone = 2 * jnp.exp(u * (1 - clock.progress + 1 / clock.iterations)) * jnp.sin(2 * jnp.pi * u)
    foraged = jnp.where(chained, rays + chain * (target - rays), target + cyclone * (target - rays))
    moved = jnp.where(foraging, foraged + follow * (in_front - rays), rays + 2 * (u * swarm.best - other_u * rays))
    return jnp.where((moved < 0) | (moved > 1), redrawn, moved)


def _move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock) -> Swarm:
    swarm = keep_improvements(swarm, costs)
    return swarm._replace(candidates=_forage_or_somersault(swarm, _draws(key, swarm), clock, swarm.steps % 2 == 0))


def _improved_move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock) -> Swarm:
    """Each iteration resizes the school and tries every ray's opposite, 1 - x, before the usual two moves.

    The school starts with min(10 D, N) rays. Its size is multiplied by 1 + U[-0.5, 0.5] and held between a
    quarter of that start and N. The fittest stay, and newcomers start at random.
    """
    swarm = keep_improvements(swarm, costs)
    draws = _draws(key, swarm)
    phase, slots = swarm.steps % 3, jnp.arange(len(costs))
    resizing = phase == 0
    scaled = jnp.round(swarm.extra * (0.5 + draws[-1][0, 0])).astype(jnp.int32)
    floor = max(2, _first_size(swarm.kept) // 4)
    size = jnp.where(resizing & (swarm.steps > 0), jnp.clip(scaled, floor, len(costs)), swarm.extra)
    order = jnp.where(resizing, jnp.argsort(swarm.kept_costs), slots)
    kept, kept_costs = swarm.kept[order], jnp.where(slots < size, swarm.kept_costs[order], jnp.inf)
    opposites = jnp.where(jnp.isinf(kept_costs)[:, None], draws[0], 1 - kept)
    return swarm._replace(
        candidates=jnp.where(resizing, opposites, _forage_or_somersault(swarm, draws, clock, phase == 1)),
        ceilings=jnp.where(slots < size, kept_costs, UNUSED),
        kept=kept,
        kept_costs=kept_costs,
        extra=size,
    )


def _first_size(rays: Points) -> int:
    return min(10 * rays.shape[1], len(rays))


MRFO = Algorithm(_move, passes=2)
IMPROVED_MRFO = Algorithm(_improved_move, passes=3, extra=lambda rays: jnp.int32(_first_size(rays)))

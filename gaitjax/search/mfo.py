"""Moth-flame optimisation (Mirjalili 2015), and a variant that sets the number of flames by Newton's method."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gaitjax.search.contract import Algorithm, Clock, Costs, Swarm, keep_fittest, uniforms


def _move(key: jax.Array, swarm: Swarm, costs: Costs, clock: Clock, *, newton: bool) -> Swarm:
    """Moth i circles flame min(i, n): x = |F - x| exp(s) cos(2 pi s) + F, with s in [-1 - t/T, 1].

    The flames are the best points so far, and their number n falls from N to 1 as round(N - t (N - 1) / T).
    """
    swarm = keep_fittest(swarm, costs)
    most = rank_of_mean_cost(swarm.kept_costs) if newton else len(costs)
    burning = jnp.floor(most - clock.progress * (most - 1) + 0.5).astype(jnp.int32)
    flames = swarm.kept[jnp.minimum(jnp.arange(len(costs)), burning - 1)]
    (draws,) = uniforms(key, flames, each_coordinate=1)
    turn = 1 - (2 + clock.progress) * draws
    spiral = jnp.exp(turn) * jnp.cos(2 * jnp.pi * turn)
    return swarm._replace(candidates=jnp.abs(flames - swarm.candidates) * spiral + flames)


def rank_of_mean_cost(sorted_costs: Costs) -> Float[Array, ""]:
    """The rank d in [1, N] at which the line through the sorted costs meets their mean; N if all are equal.

    Newton's method solves a piecewise linear equation in one step from the piece that brackets the root,
    so it is started there.
    """
    excess = sorted_costs - sorted_costs[0]
    excess -= excess.mean()
    below = jnp.clip(jnp.sum(excess <= 0), 1, len(excess) - 1)
    slope = excess[below] - excess[below - 1]
    return jnp.where(slope > 0, below - excess[below - 1] / slope, len(excess))


MFO = Algorithm(partial(_move, newton=False))
NEWTON_MFO = Algorithm(partial(_move, newton=True))

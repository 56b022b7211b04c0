"""Two ways to run a search to its end, which visit the same points given the same key."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from gaitjax.search.contract import UNUSED, Costs, Info, Search, Swarm

Cost = Callable[[Any, Any], Any]
"""`cost(candidates, ceilings)` gives one cost a candidate. It is free to ignore the ceilings."""

# A step takes under a millisecond to run and, with a CPU's full optimiser, longer to compile than a small search takes.
_QUICK_COMPILATION: dict[str, Any] = {"xla_backend_optimization_level": 1, "xla_cpu_use_fusion_emitters": False}


def minimize(key: jax.Array, search: Search, cost: Cost) -> Swarm:
    """The final state, from one loop that works under `jit` and `vmap`."""

    def advance(swarm: Swarm) -> Swarm:
        return _advance(search, key, swarm, cost(swarm.candidates, swarm.ceilings))[0]

    return jax.lax.while_loop(lambda swarm: (swarm.ceilings > UNUSED).any(), advance, search.init(key))


def iterate(key: jax.Array, search: Search, cost: Cost) -> Iterator[tuple[Swarm, Info]]:
    """Each step in turn. `cost` runs outside the compiled step on NumPy arrays, so it can be any Python."""
    swarm, advance = _compiled(_start)(search, key), _compiled(_advance)
    while ((ceilings := np.asarray(swarm.ceilings)) > UNUSED).any():
        swarm, info = advance(search, key, swarm, np.asarray(cost(np.asarray(swarm.candidates), ceilings), np.float32))
        yield swarm, info


def _start(search: Search, key: jax.Array) -> Swarm:
    return search.init(key)


def _advance(search: Search, key: jax.Array, swarm: Swarm, costs: Costs) -> tuple[Swarm, Info]:
    return search.step(jax.random.fold_in(key, swarm.steps), swarm, costs)


@functools.cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(function, static_argnums=0, compiler_options=_compiler_options())


@functools.cache
def _compiler_options() -> dict[str, Any]:
    """Those of `_QUICK_COMPILATION` that this release of XLA knows."""
    known = {}
    for name, value in _QUICK_COMPILATION.items() if jax.default_backend() == "cpu" else ():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda: None).lower().compile({name: value})
            known[name] = value
    return known

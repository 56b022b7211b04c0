"""Population searches that minimise any cost over the unit cube, under one contract."""

import functools

from gaitjax.errors import InputError
from gaitjax.search.ants import ANTS
from gaitjax.search.bees import BEES
from gaitjax.search.contract import UNUSED, Algorithm, Info, Search, Swarm, budgeted
from gaitjax.search.crows import CROWS
from gaitjax.search.fireflies import FIREFLIES
from gaitjax.search.genetic import GENETIC
from gaitjax.search.mfo import MFO, NEWTON_MFO
from gaitjax.search.mrfo import IMPROVED_MRFO, MRFO
from gaitjax.search.particles import PARTICLES
from gaitjax.search.random_search import RANDOM_SEARCH
from gaitjax.search.runner import iterate, minimize
from gaitjax.search.whales import WHALES

__all__ = ["ALGORITHMS", "UNUSED", "Algorithm", "Info", "Search", "Swarm", "budget", "iterate", "minimize", "swarm"]

ALGORITHMS = {
    "mfo": MFO,
    "newton_mfo": NEWTON_MFO,
    "mrfo": MRFO,
    "improved_mrfo": IMPROVED_MRFO,
    "ga": GENETIC,
    "pso": PARTICLES,
    "bee_colony": BEES,
    "ant_colony": ANTS,
    "whale": WHALES,
    "crow": CROWS,
    "firefly": FIREFLIES,
    "random": RANDOM_SEARCH,
}


def budget(algorithm: str, *, population: int, iterations: int, evaluations: int | None = None) -> int:
    """How many evaluations a search spends: `evaluations` if given, else what its iterations take."""
    if algorithm not in ALGORITHMS:
        raise InputError(f"algorithm={algorithm!r} is unknown. Choose from {', '.join(map(repr, ALGORITHMS))}.")
    _check_count("population", population, 2)
    _check_count("iterations", iterations, 1)
    if evaluations is None:
        return ALGORITHMS[algorithm].evaluations(population, iterations)
    _check_count("evaluations", evaluations, population + 1)
    return evaluations


# Equal settings give the same Search, and so the same compiled step.
@functools.lru_cache
def swarm(
    algorithm: str, dimensions: int, *, population: int = 30, iterations: int = 100, evaluations: int | None = None
) -> Search:
    """One of `ALGORITHMS`. To compare them, give each the same `evaluations`, which overrides `iterations`.

    >>> import jax
    >>> found = minimize(jax.random.key(0), swarm("mfo", 2), lambda x, ceilings: ((x - 0.7) ** 2).sum(axis=1))
    >>> [round(float(x), 2) for x in found.best], int(found.evaluations)
    ([0.7, 0.7], 3030)
    """
    total = budget(algorithm, population=population, iterations=iterations, evaluations=evaluations)
    _check_count("dimensions", dimensions, 1)
    return budgeted(ALGORITHMS[algorithm], dimensions, population, total)


def _check_count(name: str, value: int, least: int) -> None:
    if not hasattr(value, "__index__") or value < least:
        raise InputError(f"{name}={value!r} is not allowed. Give a whole number of at least {least}.")

"""The searches: one contract for all, and the papers' two against plain loops."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

from gaitjax.errors import InputError
from gaitjax.search import ALGORITHMS, UNUSED, budget, iterate, minimize, swarm
from gaitjax.search.contract import uniforms
from gaitjax.search.mfo import rank_of_mean_cost

# Away from the origin, toward which MRFO and whales drift, and from the centre, which opposition leaves alone.
OPTIMUM = np.array([0.83, 0.21, 0.67, 0.12, 0.74], np.float32)
EVALUATIONS = 4007


def sphere(points, ceilings=None):
    return ((points - OPTIMUM) ** 2).sum(axis=-1)


def small_search(algorithm):
    return swarm(algorithm, len(OPTIMUM), population=20, evaluations=EVALUATIONS)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_contract(algorithm):
    seen = []

    def counted(points, ceilings):
        assert points.shape == (20, 5) and points.min() >= 0 and points.max() <= 1
        seen.extend(sphere(points[ceilings > UNUSED]))
        return sphere(points)

    def lazy(points, ceilings):
        return np.where(sphere(points) < ceilings, sphere(points), np.nan)

    search, key = small_search(algorithm), jax.random.key(0)
    for state, info in iterate(key, search, counted):
        assert info.evaluations == len(seen) and info.best_cost == min(seen) == sphere(np.asarray(state.best))
    assert len(seen) == EVALUATIONS
    # The best of this many uniform points costs about 0.02.
    assert min(seen) < (0.05 if algorithm == "random" else 2e-3)
    *_, (again, _) = iterate(key, search, lazy)
    np.testing.assert_array_equal(again.best, state.best)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_whole_search_maps_over_seeds(algorithm):
    keys = jax.random.split(jax.random.key(1), 3)
    searches = jax.vmap(lambda key: minimize(key, small_search(algorithm), sphere))
    found = jax.jit(searches, compiler_options={"xla_backend_optimization_level": 0})(keys)
    assert found.evaluations.tolist() == [EVALUATIONS] * 3
    assert np.median(found.best_cost) < (0.05 if algorithm == "random" else 5e-3)


def test_both_runners_visit_the_same_points():
    search, keys = small_search("random"), jax.random.split(jax.random.key(2))
    stepped = [list(iterate(key, search, sphere))[-1][0].best for key in keys]
    np.testing.assert_array_equal(jax.vmap(lambda key: minimize(key, search, sphere).best)(keys), stepped)
    assert (stepped[0] != stepped[1]).all()


def steps(search, count):
    """The state before and after each step, and the key between them."""
    step, state = jax.jit(search.step), search.init(jax.random.key(3))
    for key in jax.random.split(jax.random.key(4), count):
        before, (state, _) = state, step(key, state, sphere(state.candidates))
        yield jax.tree.map(np.array, before), key, state


@pytest.mark.parametrize("algorithm", ["mfo", "newton_mfo"])
def test_mfo_equals_a_plain_loop(algorithm):
    size, total, flames = 7, 5, []
    for t, (before, key, after) in enumerate(steps(swarm(algorithm, 5, population=size, iterations=total), total), 1):
        (draws,) = map(np.asarray, uniforms(key, before.kept, each_coordinate=1))
        moths = before.candidates
        flames = sorted([*flames, *moths.copy()], key=sphere)[:size]
        most = root_by_scipy([sphere(flame) for flame in flames]) if algorithm == "newton_mfo" else size
        burning = math.floor(most - t * (most - 1) / total + 0.5)
        for i, d in np.ndindex(moths.shape):
            flame, s = flames[min(i + 1, burning) - 1][d], (-1 - t / total - 1) * draws[i, d] + 1
            moths[i, d] = abs(flame - moths[i, d]) * math.exp(s) * math.cos(2 * math.pi * s) + flame
        np.testing.assert_array_equal(after.kept, flames)
        np.testing.assert_allclose(after.candidates, moths.clip(0, 1), atol=1e-5)
    assert burning == 1


def root_by_scipy(costs):
    return brentq(lambda rank: np.interp(rank, np.arange(len(costs)) + 1, costs) - np.mean(costs), 1, len(costs))


def test_newton_rank():
    for costs in np.sort(np.random.default_rng(0).exponential(size=(10, 9)) ** 3):
        assert rank_of_mean_cost(jnp.asarray(costs)) == pytest.approx(root_by_scipy(costs), abs=1e-4)
    assert rank_of_mean_cost(jnp.full(9, 0.3)) == 9


def test_mrfo_equals_a_plain_loop():
    size, total, rays, moves = 7, 4, None, set()
    for step, (before, key, after) in enumerate(steps(swarm("mrfo", 5, population=size, iterations=total), 2 * total)):
        r, r1, r2, redrawn, coin, u, u2 = map(np.asarray, uniforms(key, before.kept, each_coordinate=4, each_member=3))
        rays = [min(pair, key=sphere) for pair in zip(rays or before.candidates, before.candidates, strict=True)]
        best, t = min(rays, key=sphere), step // 2 + 1
        for i, x in enumerate(rays):
            if step % 2:
                move, moved = "somersault", x + 2 * (u[i] * best - u2[i] * x)
            elif coin[i] < 0.5:
                a = 2 * r1[i] * np.sqrt(-np.log(1 - r2[i]))
                move, moved = "chain", x + r[i] * ((rays[i - 1] if i else best) - x) + a * (best - x)
            else:
                move, z = ("cyclone", best) if u2[i] < t / total else ("exploring cyclone", r1[i])
                b = 2 * np.exp(u[i] * (total - t + 1) / total) * np.sin(2 * np.pi * u[i])
                moved = z + r[i] * ((rays[i - 1] if i else z) - x) + b * (z - x)
            moves.add(move)
            expected = np.where((moved < 0) | (moved > 1), redrawn[i], moved)
            np.testing.assert_allclose(after.candidates[i], expected, atol=1e-5)
    assert len(moves) == 4


def test_improved_mrfo_tries_opposites_and_keeps_the_fittest():
    sizes = [20]
    for step, (before, _, after) in enumerate(steps(small_search("improved_mrfo"), 90)):
        size = int(np.sum(after.ceilings > UNUSED))
        if step % 3:
            assert size == sizes[-1]
            continue
        assert 5 <= size <= 20 and abs(size - sizes[-1]) <= sizes[-1] / 2 + 0.5
        stayed = min(size, sizes[-1])
        costs = np.minimum(before.kept_costs, sphere(before.candidates))[: sizes[-1]]
        np.testing.assert_allclose(after.kept_costs[:stayed], np.sort(costs)[:stayed], rtol=1e-5)
        np.testing.assert_array_equal(after.candidates[:stayed], 1 - after.kept[:stayed])
        sizes.append(size)
    assert np.diff(sizes).min() < 0 < np.diff(sizes).max()


def test_iterations_set_the_budget():
    spent = [budget(name, population=10, iterations=5) for name in ("mfo", "mrfo", "improved_mrfo")]
    assert spent == [60, 110, 160]


@pytest.mark.parametrize(
    "bad", [{"algorithm": "bat"}, {"population": 1}, {"iterations": 2.5}, {"evaluations": 30}, {"dimensions": 0}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        swarm(**{"algorithm": "mfo", "dimensions": 3} | bad)

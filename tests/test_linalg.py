import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gaitjax.numerics import blas, linalg
from gaitjax.numerics.blocks import mean_and_variance
from gaitjax.stages.kelm import kelm_scores, kernel_matrix


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda x: np.repeat(x, 2, 1)[:, ::2], jnp.asarray])
def test_products_and_solves_in_every_layout(layout):
    a, b = normal(9, 4), normal(4, 4, seed=1)
    assert_allclose(linalg.matmul(layout(a), layout(b)), a @ b, atol=1e-5)
    assert_allclose(linalg.squared_distances(layout(a), layout(b)), cdist(a, b, "sqeuclidean"), atol=1e-4)
    gram = linalg.lower_scatter(layout(a))
    assert_allclose(np.tril(gram), np.tril(a.T @ a), atol=1e-5)
    matrix, factor = a.T @ a + np.eye(4), linalg.cholesky(gram, 1.0)
    assert_allclose(linalg.ridge_solve(gram, layout(b), 1.0), np.linalg.solve(matrix, b), atol=1e-5)
    twice = linalg.triangular_solve(factor, linalg.triangular_solve(factor, layout(b)), transposed=True)
    assert_allclose(twice, np.linalg.solve(matrix, b), atol=1e-5)
    assert np.isnan(linalg.ridge_solve(-gram, layout(b), 1.0)).all()


@pytest.mark.parametrize(("steps", "factorisations"), [(blas.PATH_STEPS, range(2, 3)), (3, range(5, 13))])
def test_the_path_from_shared_factorisations_equals_one_for_each_ridge(monkeypatch, steps, factorisations):
    x, ridges, calls, cholesky = normal(400, 8), np.logspace(-2, 2.5, 10, dtype=np.float32), [], blas.cholesky
    gram, targets = kernel_matrix(x, x, gamma=0.1), np.c_[x[:, :2] > 0, np.zeros(400)].astype(np.float32)
    monkeypatch.setattr(blas, "PATH_STEPS", steps)
    monkeypatch.setattr(blas, "cholesky", lambda *arguments: calls.append(1) or cholesky(*arguments))
    fast, plain = (
        linalg.ridge_path(np.tril(gram), targets, ridges),
        linalg.ridge_path(jnp.asarray(gram), targets, ridges),
    )
    assert len(calls) in factorisations
    assert_allclose(np.tensordot(gram, fast, 1), np.tensordot(gram, plain, 1), atol=5e-3)


def test_kelm_scores_work_under_vmap():
    x, targets, strengths = normal(20, 3), normal(20, 2), np.array([0.5, 8], np.float32)
    gram = kernel_matrix(x, x)
    found = jax.jit(jax.vmap(lambda C: kelm_scores(gram, gram, targets, C)))(strengths)
    assert_allclose(found, [gram @ np.linalg.solve(gram + np.eye(20) / C, targets) for C in strengths], atol=1e-4)


def test_moments_keep_their_digits_far_from_the_origin():
    x = np.c_[normal(1000, 2) + 1e4, np.full(1000, 0.1, np.float32)]
    mean, variance = mean_and_variance(x)
    assert_allclose(mean, x.mean(axis=0, dtype=float), rtol=1e-6)
    assert_allclose(variance[:2], x.var(axis=0, dtype=float)[:2], rtol=1e-4)
    assert variance[2] == 0

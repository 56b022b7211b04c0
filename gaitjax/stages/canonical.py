"""Directions of greatest correlation between views, and of greatest separation between groups.

Every method whitens a covariance, shrunk toward a multiple of the identity, by its Cholesky factor, and then
solves one symmetric eigenproblem. The pass over the rows runs on the accelerator if there is one. What follows
does not grow with the rows, and runs in the host's LAPACK, which has nothing to compile.
"""

from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from gaitjax.checks import check_factorised, features
from gaitjax.errors import InputError
from gaitjax.numerics.blocks import SUMMED_ROWS, mean_and_variance, spans
from gaitjax.numerics.linalg import cholesky, lower_scatter, matmul, placed, triangular_solve

NEGLIGIBLE = 1e-5
"""Over the largest eigenvalue or variance: float32 cannot tell anything smaller from zero."""

type Matrix = Float[np.ndarray, "features columns"]


class Moments(NamedTuple):
    """Second moments of several views side by side, each in its `parts` of the coordinates.

    A view with more features than rows is held in an orthonormal basis of its rows, which loses nothing.
    Only the lower triangle of `covariance` may be read. `sums` adds up the centred rows of each group.
    """

    rows: int
    means: list[np.ndarray]
    bases: list[Matrix | None]
    parts: list[slice]
    covariance: Float[np.ndarray, "coordinates coordinates"]
    sums: Float[np.ndarray, "groups coordinates"]


class Directions(NamedTuple):
    """One matrix of weights a view, and how strong each column is, strongest first."""

    weights: list[Matrix]
    strengths: Float[np.ndarray, " columns"]


def moments(views: dict[str, np.ndarray], groups: Int[np.ndarray, " rows"] | None = None) -> Moments:
    """One pass over flat views of any type. `groups` counts from 0 without gaps."""
    rows = len(next(iter(views.values())))
    means, bases, reduced = [], [], []
    for name, x in views.items():
        mean, variance = mean_and_variance(x)
        if not variance.any():
            raise InputError(f"Every row of {name} is the same. See whether the stage before it collapsed.")
        basis, shift = None, mean
        if x.shape[1] > rows:
            basis, triangle = scipy.linalg.qr((features(x) - mean).T, mode="economic", overwrite_a=True)
            x, shift = triangle.T, np.zeros(rows, np.float32)
        means.append(mean)
        bases.append(basis)
        reduced.append((x, shift))
    edges = np.cumsum([0, *(len(shift) for _, shift in reduced)])
    parts = [slice(*edge) for edge in pairwise(edges)]
    scatter: Any = 0
    sums = np.zeros((0 if groups is None else groups.max() + 1, edges[-1]), np.float32)
    for span in spans(rows, SUMMED_ROWS):
        block = np.empty((span.stop - span.start, edges[-1]), np.float32)
        for (x, shift), part in zip(reduced, parts, strict=True):
            np.subtract(x[span], shift, out=block[:, part], dtype=np.float32)
        scatter += lower_scatter(placed(block))
        if groups is not None:
            entries = np.ones(len(block), np.float32), (groups[span], np.arange(len(block)))
            sums += scipy.sparse.csr_array(entries, shape=(len(sums), len(block))) @ block
    return Moments(rows, means, bases, parts, np.asarray(scatter) / (rows - 1), sums)


def correlated(data: Moments, shrinkage: float, components: int | None) -> Directions:
    """Maximise the sum over pairs of views of w_i' C_ij w_j, for a fixed sum of w_i' C_ii w_i.

    The strengths are the eigenvalues over (views - 1): for two views, the canonical correlations. The
    eigenvalues sum to zero, so those above their mean are the positive ones.
    """
    factors = _factors(data, shrinkage)
    whitened = {
        (i, j): triangular_solve(factors[j], triangular_solve(factors[i], data.covariance[b, a].T).T)
        for (i, a), (j, b) in combinations(enumerate(data.parts), 2)
    }
    if len(factors) == 2:
        second, strengths, first = _singular(whitened[0, 1], components)
        return _directions(data, factors, [first, second], strengths)
    matrix = np.zeros_like(data.covariance)
    for (i, j), block in whitened.items():
        matrix[data.parts[j], data.parts[i]] = block
    values, vectors = _leading(matrix, components, floor=NEGLIGIBLE**0.5)
    views = len(factors)
    return _directions(data, factors, [vectors[part] * views**0.5 for part in data.parts], values / (views - 1))


def correlated_within_groups(data: Moments, shrinkage: float, components: int | None) -> Directions:
    """As `correlated` for two views, with C_12 = X' G Y / (rows - 1), where G marks pairs of rows in one group.

    X' G Y is the sum over groups of the outer product of their sums, so G is never built.
    """
    factors = _factors(data, shrinkage)
    a, b = (triangular_solve(factor, data.sums[:, part].T) for factor, part in zip(factors, data.parts, strict=True))
    most = min(len(data.sums) - 1, components or len(data.sums))
    first, strengths, second = _singular(matmul(a, b.T) / (data.rows - 1), most)
    return _directions(data, factors, [first, second], strengths)


def separating(
    data: Moments, counts: Int[np.ndarray, " groups"], shrinkage: float, components: int | None
) -> Directions:
    """Fisher's directions for one view: the strengths are the variance between groups over that within them."""
    between = data.sums / np.sqrt(counts[:, None] * (data.rows - 1), dtype=np.float32)
    within = data.covariance - lower_scatter(between)
    if within.trace() <= NEGLIGIBLE * data.covariance.trace():
        raise InputError("The rows of each group are all alike. A discriminant needs several different rows a group.")
    factors = _factors(data._replace(covariance=within), shrinkage)
    most = min(len(counts) - 1, components or len(counts))
    vectors, strengths, _ = _singular(triangular_solve(factors[0], between.T), most)
    return _directions(data, factors, [vectors], strengths**2)


def _factors(data: Moments, shrinkage: float) -> list[np.ndarray]:
    """For each view, the Cholesky factor of (1 - shrinkage) C + shrinkage trace(C) / features I."""
    factors = []
    for part, mean in zip(data.parts, data.means, strict=True):
        covariance = data.covariance[part, part]
        ridge = shrinkage * covariance.trace() / len(mean)
        factor = cholesky((1 - shrinkage) * covariance, ridge)
        # Rounding can leave a singular matrix a tiny positive pivot, whose inverse would swamp the result.
        sound = factor.diagonal() ** 2 > NEGLIGIBLE * (1 - shrinkage) * covariance.diagonal()
        sound &= shrinkage > 0 or len(mean) < data.rows
        check_factorised(np.where(sound, 0, np.nan), "Raise `shrinkage`, for example to 0.1.")
        factors.append(factor)
    return factors


def _leading(matrix: np.ndarray, most: int | None, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs of a lower triangle that are above `floor` times the largest, largest first."""
    values, vectors = scipy.linalg.eigh(matrix, driver="evd", overwrite_a=True)
    if not values[-1] > NEGLIGIBLE**2:
        raise InputError("The features have nothing in common with each other or with the labels. Use `concatenate`.")
    kept = np.flatnonzero(values > floor * values[-1])[::-1][:most]
    return values[kept], vectors[:, kept]


def _singular(matrix: np.ndarray, most: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s and V of the leading singular values, by way of the smaller Gram matrix."""
    if matrix.shape[0] < matrix.shape[1]:
        return _singular(matrix.T, most)[::-1]
    squares, right = _leading(lower_scatter(matrix), most, floor=NEGLIGIBLE)
    values = np.sqrt(squares)
    return matmul(matrix, right) / values, values, right


def _directions(
    data: Moments, factors: list[np.ndarray], vectors: list[np.ndarray], strengths: np.ndarray
) -> Directions:
    """Undo the whitening, and fix the signs so that each column's largest weight in the first view is positive."""
    weights = []
    for factor, basis, whitened in zip(factors, data.bases, vectors, strict=True):
        found = triangular_solve(factor, whitened, transposed=True)
        weights.append(found if basis is None else matmul(basis, found))
    largest = weights[0][np.abs(weights[0]).argmax(axis=0), np.arange(len(strengths))]
    return Directions([np.where(largest < 0, -each, each) for each in weights], strengths)

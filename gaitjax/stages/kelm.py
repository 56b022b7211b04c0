"""Kernel extreme learning machine: scores = K(x, X) (K(X, X) + I / C)^-1 Y."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gaitjax import journal
from gaitjax.checks import check_choice, check_positive, features
from gaitjax.errors import InputError
from gaitjax.numerics.blocks import in_blocks, lower_pairs, mean_and_variance
from gaitjax.numerics.linalg import (
    cholesky,
    compiled,
    in_place,
    inner,
    matmul,
    namespace,
    placed,
    ridge_solve,
    squared_distances,
    triangular_solve,
)
from gaitjax.stage import Examples, Inputs, Stage, State
from gaitjax.stages.classifier import ClassWeight, Rows, all_classes, check_class_weight, folds
from gaitjax.stages.ridge import System, Weights, fit_ridge, one_hot, primal
from gaitjax.stages.seeds import generator

KERNELS = ("linear", "polynomial", "rbf")

RELATIVE_GAMMA = (0.125, 0.5, 2.0)
"""The widths tried, over the rows' mean squared distance from their centre. The middle one is the default."""

LANDMARK_JITTER = 1e-6
"""Over the trace: it lets landmarks coincide."""

GRAM_EXPONENT = -20.0
"""Beside a diagonal of 1, float32 cannot see less, and a factorisation's products of it would be subnormal."""


@compiled("kernel", "degree")
def kernel_matrix(
    a: Float[Array, "rows features"],
    b: Float[Array, "others features"],
    kernel: str = "rbf",
    gamma: Float[ArrayLike, ""] = 1.0,
    degree: int = 3,
    offset: Float[ArrayLike, ""] = 1.0,
    least_exponent: float = -87.0,
) -> Float[Array, "rows others"]:
    """a.b, (gamma a.b + offset)^degree or exp(-gamma |a - b|^2). `kernel` and `degree` are static under `jit`."""
    if kernel == "rbf":
        exponents = squared_distances(a, b)
        exponents *= -gamma
        # Subnormal numbers, which a CPU computes very slowly, begin at the default.
        return in_place("exp", in_place("maximum", exponents, least_exponent))
    if kernel == "linear":
        return inner(a, b)
    base = power = gamma * inner(a, b) + offset
    for _ in range(degree - 1):
        power = power * base
    return power


def kelm_scores(
    gram: Float[Array, "rows rows"],
    cross: Float[Array, "queries rows"],
    targets: Float[Array, "rows classes"],
    C: Float[ArrayLike, ""],
) -> Float[Array, "queries classes"]:
    """Fit on the kernel matrix `gram` and one-hot `targets`, and score `cross`. NaN if the factorisation fails."""
    return matmul(cross, ridge_solve(gram, targets, 1 / C))


def kelm(
    *,
    kernel: str = "rbf",
    C: float | Sequence[float] | None = None,
    gamma: float | Sequence[float] | None = None,
    degree: int = 3,
    offset: float = 1.0,
    class_weight: ClassWeight = None,
    exact_rows: int = 16_384,
    landmarks: int = 4096,
) -> Stage:
    """A classifier equal to kernel ridge regression on one-hot targets, with alpha = 1 / C.

    `C` and `gamma` are each a number, a list to choose from on the validation rows, or None for a list scaled
    to the data. Kernels of degree 1 are solved exactly for any number of rows. Others are approximated beyond
    `exact_rows` rows, in the span of `landmarks` random rows (Nystrom's method).
    """
    check_choice("kernel", kernel, KERNELS)
    check_class_weight(class_weight)
    for name, value in {"C": C, "gamma": gamma}.items():
        check_positive(name, value)
    for name, value in {"degree": degree, "exact_rows": exact_rows, "landmarks": landmarks}.items():
        check_positive(name, value, whole=True)
    if not offset >= 0:
        raise InputError(f"offset={offset!r} must not be negative, or the kernel is not positive definite.")
    pairs = partial(kernel_matrix, kernel=kernel, degree=degree, offset=float(offset))
    affine = kernel == "linear" or (kernel == "polynomial" and degree == 1)

    def block_scores(state: State, x: Any) -> Any:
        if "rows" in state:
            return matmul(pairs(x - state["centre"], state["rows"], gamma=state["gamma"]), state["weights"])
        return matmul(x, state["weights"]) + state["bias"]

    def scores(state: State, x: Inputs) -> Any:
        width = len(state["centre"] if "rows" in state else state["weights"])
        return in_blocks(block_scores, state, x, width, len(state["weights"]))

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        data = folds(train, validation)
        mean, variance = mean_and_variance(data.train.x)
        # Only the RBF kernel is blind to a shift, and distances far from the origin lose their digits.
        centre = mean if kernel == "rbf" else np.zeros_like(mean)
        spread = float(np.sum(variance + (mean - centre) ** 2)) or 1.0
        gammas = np.divide(RELATIVE_GAMMA, spread) if gamma is None else np.ravel(gamma)
        settings = [{}] if kernel == "linear" else [{"gamma": float(each)} for each in gammas]

        def build(rows: Rows, weights: Weights, gamma: float = 1.0) -> System:
            count, width = rows.x.shape
            if affine and width < min(count, exact_rows):
                journal.record(solver="primal")
                return _affine(rows, weights, gamma, offset if kernel == "polynomial" else 0)
            if count <= exact_rows:
                journal.record(solver="dual")
                return _dual(pairs, rows, weights, centre, gamma)
            chosen = np.sort(generator(key).permutation(count)[:landmarks])
            journal.record(solver=f"Nystrom approximation on {len(chosen)} of {count} rows")
            return _nystrom(pairs, rows, weights, centre, gamma, chosen)

        return fit_ridge(build, scores, data, settings, C, class_weight)

    return Stage(fit, lambda state, x: all_classes(scores(state, x), state["columns"]))


def _expansion(rows: Any, weights: Any, centre: np.ndarray, gamma: float) -> State:
    return {"rows": rows, "weights": weights, "centre": centre, "gamma": np.asarray(gamma, np.float32)}


def _dual(pairs: Any, rows: Rows, weights: Weights, centre: np.ndarray, gamma: float) -> System:
    """(R K R + I / C) solution = R Y, with R the square roots of the weights."""
    x = placed(features(rows.x) - centre)
    roots = np.ones((len(x), 1), np.float32) if weights is None else np.sqrt(weights[:, None])

    def weighted(these: slice, those: slice) -> Any:
        block = pairs(x[these], x[those], gamma=gamma, least_exponent=GRAM_EXPONENT)
        return block if weights is None else block * roots[these] * roots[those].T

    targets = roots * one_hot(rows.y, rows.classes)
    return System(lower_pairs(weighted, len(x)), targets, lambda found: _expansion(x, roots * found, centre, gamma))


def _affine(rows: Rows, weights: Weights, gamma: float, offset: float) -> System:
    """gamma a.b + offset is the dot product of the rows (sqrt(gamma) x, sqrt(offset))."""
    slope, constant = float(gamma) ** 0.5, float(offset) ** 0.5

    def expand(x: Any) -> Any:
        return namespace(x).pad(slope * x, ((0, 0), (0, 1)), constant_values=constant)

    return primal(expand, rows, weights, lambda found: {"weights": slope * found[:-1], "bias": constant * found[-1]})


def _nystrom(pairs: Any, rows: Rows, weights: Weights, centre: np.ndarray, gamma: float, chosen: np.ndarray) -> System:
    """With L L' the landmarks' kernel matrix, dot products of L^-1 K(landmarks, x) approximate the kernel."""
    landmarks = placed(features(rows.x[chosen]) - centre)
    gram = pairs(landmarks, landmarks, gamma=gamma, least_exponent=GRAM_EXPONENT)
    factor = cholesky(gram, LANDMARK_JITTER * gram.diagonal().sum())
    return primal(
        lambda x: triangular_solve(factor, pairs(landmarks, x - centre, gamma=gamma)).T,
        rows,
        weights,
        lambda found: _expansion(landmarks, triangular_solve(factor, found, transposed=True), centre, gamma),
    )

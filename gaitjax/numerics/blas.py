"""The CPU forms of `linalg`'s functions, for NumPy float32 arrays.

They compile nothing, and use symmetry where XLA does not. All go through SciPy's BLAS: NumPy ships a second
copy, and the idle threads of one spin while the other works.
"""

import numpy as np
import scipy  # which loads `linalg`, a fifth of a second, only when it is first used

PATH_SPAN = 200
"""Ridges within this factor of each other share a factorisation."""

PATH_TOLERANCE = 1e-3
"""The residual over the target: close enough to choose a ridge by."""

PATH_STEPS = 40


def _transpose_of(a: np.ndarray) -> tuple[np.ndarray, bool]:
    """`a.T` for BLAS without a copy: a column-major array, and whether BLAS has yet to transpose it."""
    return (a, True) if a.flags.f_contiguous else (a.T, False)


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`."""
    (left, turn_left), (right, turn_right) = _transpose_of(b), _transpose_of(a)
    out = np.empty((b.shape[1], a.shape[0]), np.float32, order="F")
    return scipy.linalg.blas.sgemm(1, left, right, c=out, trans_a=turn_left, trans_b=turn_right, overwrite_c=True).T


def lower_scatter(x: np.ndarray) -> np.ndarray:
    """The lower triangle of `x.T @ x`."""
    array, turn = _transpose_of(x)
    return scipy.linalg.blas.ssyrk(1, array, trans=turn).T


def cholesky(gram: np.ndarray, ridge: float | np.ndarray, overwrite: bool = False) -> np.ndarray:
    """The lower factor of gram + diag(ridge), or NaN."""
    matrix = np.array(gram, np.float32, order="C", copy=None if overwrite else True)
    matrix.flat[:: len(matrix) + 1] += ridge
    factor, failed = scipy.linalg.lapack.spotrf(matrix.T, overwrite_a=True, clean=False)
    if failed or not np.isfinite(factor.diagonal()).all():
        factor.fill(np.nan)
    return factor.T


def triangular_solve(factor: np.ndarray, b: np.ndarray, transposed: bool = False) -> np.ndarray:
    """factor^-1 b, or factor^-T b."""
    return scipy.linalg.blas.strsm(1, factor.T, b.T, side=1, trans_a=transposed).T


def _cholesky_solve(factor: np.ndarray, b: np.ndarray) -> np.ndarray:
    return scipy.linalg.lapack.spotrs(factor.T, b)[0]


def ridge_solve(
    gram: np.ndarray, targets: np.ndarray, ridge: float | np.ndarray, overwrite: bool = False
) -> np.ndarray:
    """(gram + diag(ridge))^-1 targets, or NaN."""
    return _cholesky_solve(cholesky(gram, ridge, overwrite), targets)


def ridge_path(gram: np.ndarray, targets: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """The solution for each ridge, from one factorisation a band of ridges where that is cheaper than one each.

    With M = (gram + pivot I)^-1, (gram + ridge I)^-1 = M (I + (ridge - pivot) M)^-1. The bracket is well
    conditioned, and has the same Krylov space for every ridge, so one Lanczos run solves them all.
    """
    size, outputs = targets.shape
    solutions = np.empty((size, len(ridges), outputs), np.float32)
    solved = np.zeros(len(ridges), bool)
    bands = np.log(ridges / ridges.min()) // np.log(PATH_SPAN)
    for band in (np.flatnonzero(bands == each) for each in np.unique(bands)):
        # A factorisation costs size^3 / 3, and each of some 15 steps 2 size^2 a column, for at least 16 columns.
        if (len(band) - 1) * size / 3 > 30 * max(outputs, 16):
            pivot = np.sqrt(ridges[band].min()) * np.sqrt(ridges[band].max())
            factor = cholesky(gram, pivot)
            inner, solved[band] = _shifted_lanczos(factor, targets, (ridges[band] - pivot).astype(np.float32))
            solutions[:, band] = _cholesky_solve(factor, inner.reshape(-1, size).T).reshape(size, -1, outputs)
    for index in np.flatnonzero(~solved):
        solutions[:, index] = ridge_solve(gram, targets, ridges[index])
    return solutions


def _shifted_lanczos(factor: np.ndarray, targets: np.ndarray, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve (I + shift M) z = target for each shift and column, and say which shifts converged.

    The tridiagonal system is eliminated as it grows (direct Lanczos), so no basis is kept, and `residual`
    is the signed norm of what is left to solve.
    """
    tiny = np.finfo(np.float32).tiny
    norms = np.linalg.norm(targets, axis=0)[:, None]
    vector = np.ascontiguousarray(targets.T / np.maximum(norms, tiny), np.float32)
    previous, beta = np.zeros_like(vector), np.zeros_like(norms)
    shift = shifts[:, None, None]
    solution, direction = np.zeros((2, len(shifts), *vector.shape), np.float32)
    residual, pivot = norms * np.ones_like(shift), np.ones_like(shift)
    for _ in range(PATH_STEPS):
        image = _cholesky_solve(factor, vector.T).T - beta * previous
        alpha = np.sum(image * vector, axis=1, keepdims=True)
        image -= alpha * vector
        pivot = 1 + shift * alpha - (shift * beta) ** 2 / pivot
        direction = (vector - shift * beta * direction) / pivot
        solution += residual * direction
        beta = np.linalg.norm(image, axis=1, keepdims=True)
        residual = -residual * shift * beta / pivot
        previous, vector = vector, image / np.maximum(beta, tiny)
        if not (np.abs(residual) > PATH_TOLERANCE * norms).any():
            break
    return solution, (np.abs(residual) <= PATH_TOLERANCE * norms).all(axis=(1, 2))

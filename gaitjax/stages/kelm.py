"""Kernel extreme learning machine: scores = K(x, X) (K(X, X) + I / C)^-1 Y."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gaitjax.stages.linalg import inner, matmul, ridge_solve, squared_distances

KERNELS = ("linear", "polynomial", "rbf")


def kernel_matrix(
    a: Float[Array, "rows features"],
    b: Float[Array, "others features"],
    kernel: str = "rbf",
    gamma: Float[ArrayLike, ""] = 1.0,
    degree: int = 3,
    offset: Float[ArrayLike, ""] = 1.0,
) -> Float[Array, "rows others"]:
    """a.b, (gamma a.b + offset)^degree or exp(-gamma |a - b|^2). `kernel` and `degree` are static under `jit`."""
    if kernel == "rbf":
        return jnp.exp(-gamma * squared_distances(a, b))
    return inner(a, b) if kernel == "linear" else (gamma * inner(a, b) + offset) ** degree


def kelm_scores(
    gram: Float[Array, "rows rows"],
    cross: Float[Array, "queries rows"],
    targets: Float[Array, "rows classes"],
    C: Float[ArrayLike, ""],
) -> Float[Array, "queries classes"]:
    """Fit on the kernel matrix `gram` and one-hot `targets`, and score `cross`. NaN if the factorisation fails."""
    return matmul(cross, ridge_solve(gram, targets, 1 / C))

"""Small pieces of linear algebra that work under `jit` and `vmap`, at full float32 precision on every device."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def inner(a: Float[ArrayLike, "rows features"], b: Float[ArrayLike, "others features"]) -> Float[Array, "rows others"]:
    """The dot product of each row of `a` with each row of `b`."""
    return jnp.einsum("rf,of->ro", a, b, precision="highest")


def matmul(a: Float[ArrayLike, "rows inner"], b: Float[ArrayLike, "inner columns"]) -> Float[Array, "rows columns"]:
    """`a @ b`, without the rounding that accelerators apply by default."""
    return jnp.matmul(a, b, precision="highest")


def squared_distances(
    a: Float[Array, "rows features"], b: Float[Array, "others features"]
) -> Float[Array, "rows others"]:
    """|a - b|^2 for each pair of rows. Centre both first if they lie far from the origin."""
    return jnp.maximum(jnp.sum(a * a, axis=1)[:, None] + jnp.sum(b * b, axis=1) - 2 * inner(a, b), 0)


def mean_and_scale(x: Float[Array, "rows features"]) -> tuple[Float[Array, " features"], Float[Array, " features"]]:
    """Each column's mean and standard deviation, with a scale of 1 for a constant column."""
    # Measured from the first row, a constant column is exactly zero whatever the rounding.
    shifted = x - x[0]
    deviation = jnp.std(shifted, axis=0)
    return x[0] + jnp.mean(shifted, axis=0), jnp.where(deviation > 0, deviation, 1)


def ridge_solve(
    gram: Float[Array, "size size"], targets: Float[Array, "size outputs"], ridge: Float[ArrayLike, "*#size"]
) -> Float[Array, "size outputs"]:
    """(gram + diag(ridge))^-1 targets. It is NaN on failure: pass it to `checks.check_factorised`."""
    matrix = gram + jnp.eye(len(gram), dtype=gram.dtype) * ridge
    return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(matrix, symmetrize_input=False), True), targets)

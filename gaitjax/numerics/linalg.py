"""Small pieces of linear algebra, at full float32 precision on every device.

Given JAX arrays each is one compiled program, and works under `jit` and `vmap`. Given only NumPy arrays it runs
in the host's BLAS and compiles nothing. `placed` puts data where it is fastest.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gaitjax.numerics import blas


def accelerated() -> bool:
    """Whether JAX computes on anything but the CPU."""
    return jax.default_backend() != "cpu"


def placed(tree: Any) -> Any:
    """The arrays on the accelerator if there is one, else in NumPy. Traced values are left alone."""
    place: Any = jnp.asarray if accelerated() else np.asarray
    return jax.tree.map(lambda x: x if isinstance(x, jax.core.Tracer) else place(x), tree)


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, else `numpy`."""
    return jnp if any(isinstance(x, jax.Array) for x in jax.tree.leaves(arrays)) else np


def compiled(*static: str, host: Callable | None = None) -> Callable[[Callable], Callable]:
    """Like `jax.jit`, but NumPy arguments go to `host`, or to the function itself if it is written for both."""

    def decorate(function: Callable) -> Callable:
        jitted = jax.jit(function, static_argnames=static)

        @functools.wraps(function)
        def dispatch(*arguments: Any, **keywords: Any) -> Any:
            if namespace(arguments, keywords) is jnp:
                return jitted(*arguments, **keywords)
            # Overflow is as silent as in JAX: callers check their results.
            with np.errstate(all="ignore"):
                return (host or function)(*arguments, **keywords)

        return dispatch

    return decorate


def in_place(name: str, x: Any, *operands: Any) -> Any:
    """An elementwise function that reuses a NumPy array's memory, as XLA would by fusing."""
    return getattr(np, name)(x, *operands, out=x) if isinstance(x, np.ndarray) else getattr(jnp, name)(x, *operands)


@compiled(host=blas.matmul)
def matmul(a: Float[ArrayLike, "rows inner"], b: Float[ArrayLike, "inner columns"]) -> Float[Array, "rows columns"]:
    """`a @ b`, without the rounding that accelerators apply by default."""
    return jnp.matmul(a, b, precision="highest")


@compiled()
def inner(a: Float[Array, "rows features"], b: Float[Array, "others features"]) -> Float[Array, "rows others"]:
    """The dot product of each row of `a` with each row of `b`."""
    return matmul(a, b.T)


@compiled(host=blas.lower_scatter)
def lower_scatter(x: Float[Array, "rows features"]) -> Float[Array, "features features"]:
    """`x.T @ x`. Only its lower triangle may be read."""
    return matmul(x.T, x)


def squared_norms(x: Float[Array, "rows features"]) -> Float[Array, " rows"]:
    """|x|^2 for each row."""
    return np.einsum("rf,rf->r", x, x) if isinstance(x, np.ndarray) else jnp.sum(x * x, axis=1)


@compiled()
def squared_distances(
    a: Float[Array, "rows features"], b: Float[Array, "others features"]
) -> Float[Array, "rows others"]:
    """|a - b|^2 for each pair of rows. Centre both first if they lie far from the origin."""
    distances = inner(-2 * a, b)
    distances += squared_norms(a)[:, None]
    distances += squared_norms(b)
    return in_place("maximum", distances, 0)


@compiled()
def unit_rows(x: Float[Array, "rows features"]) -> Float[Array, "rows features"]:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    xp = namespace(x)
    return x / xp.maximum(xp.sqrt(squared_norms(x)), 1e-30)[:, None]


@compiled(host=blas.cholesky)
def cholesky(gram: Float[Array, "size size"], ridge: Float[ArrayLike, "*#size"]) -> Float[Array, "size size"]:
    """L with L L' = gram + diag(ridge), or NaN. Only the lower triangles of `gram` and L have meaning."""
    return jnp.linalg.cholesky(gram + jnp.eye(len(gram), dtype=gram.dtype) * ridge, symmetrize_input=False)


@compiled("transposed", host=blas.triangular_solve)
def triangular_solve(
    factor: Float[Array, "size size"], b: Float[Array, "size columns"], transposed: bool = False
) -> Float[Array, "size columns"]:
    """factor^-1 b, or factor^-T b, for a factor from `cholesky`."""
    return jax.scipy.linalg.solve_triangular(factor, b, trans=int(transposed), lower=True)


@compiled("overwrite", host=blas.ridge_solve)
def ridge_solve(
    gram: Float[Array, "size size"],
    targets: Float[Array, "size outputs"],
    ridge: Float[ArrayLike, "*#size"],
    overwrite: bool = False,
) -> Float[Array, "size outputs"]:
    """(gram + diag(ridge))^-1 targets. It is NaN on failure: pass it to `checks.check_factorised`.

    With `overwrite`, a NumPy `gram` is spent in place of a copy.
    """
    return jax.scipy.linalg.cho_solve((cholesky(jnp.asarray(gram), ridge), True), targets)


@compiled(host=blas.ridge_path)
def ridge_path(
    gram: Float[Array, "size size"], targets: Float[Array, "size outputs"], ridges: Float[Array, " ridges"]
) -> Float[Array, "size ridges outputs"]:
    """`ridge_solve` for each ridge."""
    return jax.lax.map(lambda ridge: ridge_solve(gram, targets, ridge), ridges).swapaxes(0, 1)

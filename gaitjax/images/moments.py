"""Hu's seven moment invariants, and their fusion with an energy image."""

import chex
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def hu_moments(image: Float[ArrayLike, "height width"]) -> Float[Array, "7"]:
    """The invariants of `cv2.HuMoments(cv2.moments(image))`. A blank image gives zeros."""
    image = jnp.asarray(image, jnp.float32)
    chex.assert_rank(image, 2)
    rows, columns = (jnp.arange(length, dtype=jnp.float32) for length in image.shape)
    by_column = image.sum(axis=0)
    mass = jnp.where(by_column.sum() > 0, by_column.sum(), 1)
    # Centring before summing keeps float32 accurate; dividing by sqrt(mass) normalises for scale.
    y = (rows - (image * rows[:, None]).sum() / mass) / jnp.sqrt(mass)
    x = (columns - (by_column * columns).sum() / mass) / jnp.sqrt(mass)
    by_power = [by_column, *((image * y[:, None] ** power).sum(axis=0) for power in (1, 2, 3))]
    orders = [(2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3)]
    n20, n11, n02, n30, n21, n12, n03 = jnp.stack([by_power[q] * x**p for p, q in orders]).sum(axis=1) / mass

    a, b, c, d = n30 - 3 * n12, 3 * n21 - n03, n30 + n12, n21 + n03
    first, second = c * (c**2 - 3 * d**2), d * (3 * c**2 - d**2)
    return jnp.stack(
        [
            n20 + n02,
            (n20 - n02) ** 2 + 4 * n11**2,
            a**2 + b**2,
            c**2 + d**2,
            a * first + b * second,
            (n20 - n02) * (c**2 - d**2) + 4 * n11 * c * d,
            b * first - a * second,
        ]
    )


def log_moments(moments: Float[ArrayLike, "7"]) -> Float[Array, "7"]:
    """-sign(h) log10 |h| for the same image on a 0-255 scale, as the age paper tabulates them."""
    moments = jnp.asarray(moments)
    # Each invariant scales with this power of the intensity; rescaling the logarithm cannot underflow.
    powers = jnp.array([1, 2, 3, 3, 6, 4, 6])
    return -jnp.sign(moments) * (jnp.log10(jnp.where(moments == 0, 1, jnp.abs(moments))) - powers * jnp.log10(255))


def fuse_moments(
    image: Float[ArrayLike, "height width"], moments: Float[ArrayLike, "7"], factor: ArrayLike = 1
) -> Float[Array, "height width"]:
    """Average every pixel with the grey level min(|factor x mean of the log moments|, 255).

    The age paper sets `factor` from the true class. Anything but 1 writes the answer into the image.
    """
    level = jnp.minimum(jnp.abs(factor * log_moments(moments).mean()), 255) / 255
    return (jnp.asarray(image) + level) / 2

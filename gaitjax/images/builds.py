"""One walker in other proportions. Each makes a new person to train on, the same from every view."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Shaped

BUILDS = np.array([(0, 0), (2, 0), (-2, 0), (0, 1.5), (0, -1.5)], np.float32) / 64
"""How far rows move, as a share of the height, in one and in two half waves from head to foot. The first is none."""


def rebuilt(image: Shaped[Array, "height ..."], build: ArrayLike) -> Shaped[Array, "height ..."]:
    """Move whole rows up or down, which keeps the height and works on packed frames too."""
    height = len(image)
    waves = np.sin(np.outer(np.arange(1, BUILDS.shape[1] + 1), np.linspace(0, np.pi, height)))
    rows = np.rint(np.arange(height) + height * BUILDS @ waves).clip(0, height - 1).astype(np.int32)
    return image[jnp.asarray(rows)[build]]

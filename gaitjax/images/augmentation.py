"""Changes to an image, grey or with channels last, that leave its label true."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gaitjax.images.energy import Image

Augmentation = Callable[[Array, Image], Image]


def jitter(*, flip: bool = True, degrees: float = 3.0, zoom: float = 0.05, shift: float = 0.02) -> Augmentation:
    """Mirror half the images, and turn, scale and move each by up to these amounts (shares of its size)."""

    def augment(key: Array, image: Image) -> Image:
        mirror, turn, grow, down, across = jax.random.uniform(key, (5,), minval=-1, maxval=1)
        image = jnp.where(flip & (mirror > 0), image[:, ::-1], image)
        if not (degrees or zoom or shift):
            return image
        height, width = image.shape[:2]
        y, x = jnp.arange(height)[:, None] - (height - 1) / 2, jnp.arange(width) - (width - 1) / 2
        angle, scale = jnp.radians(degrees * turn), 1 + zoom * grow
        rows = (y * jnp.cos(angle) - x * jnp.sin(angle)) / scale + (height - 1) / 2 + shift * down * height
        columns = (y * jnp.sin(angle) + x * jnp.cos(angle)) / scale + (width - 1) / 2 + shift * across * width
        # A fused image's background is grey, so the border is extended and not filled with black.
        sample = partial(jax.scipy.ndimage.map_coordinates, coordinates=[rows, columns], order=1, mode="nearest")
        return sample(image) if image.ndim == 2 else jax.vmap(sample, 2, 2)(image)

    return augment


def stretch(image: Image) -> Image:
    """Histogram stretching: the darkest level becomes 0 and the lightest 1."""
    darkest, lightest = image.min(), image.max()
    return (image - darkest) / jnp.where(lightest > darkest, lightest - darkest, 1)

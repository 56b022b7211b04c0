"""Changes to an image, grey or with channels last, that leave its label true."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from gaitjax.errors import InputError
from gaitjax.images.energy import Image

Augmentation = Callable[[Array, Image], Image]


def jitter(*, flip: bool = True, degrees: float = 3.0, zoom: float = 0.05, shift: float = 0.02) -> Augmentation:
    """Mirror half the images, and turn, scale and move each by up to these amounts (shares of its size)."""

    def augment(key: Array, image: Image) -> Image:
        if not jnp.issubdtype(image.dtype, jnp.floating):
            raise InputError("images.jitter blends pixels, which packed frames do not allow. Use images.disturb.")
        mirror, turn, grow, down, across = jax.random.uniform(key, (5,), minval=-1, maxval=1)
        image = jnp.where(flip & (mirror > 0), image[:, ::-1], image)
        if not (degrees or zoom or shift):
            return image
        rows, columns = _turned(image, degrees * turn, 1 + zoom * grow)
        rows, columns = rows + shift * down * image.shape[0], columns + shift * across * image.shape[1]
        # A fused image's background is grey, so the border is extended and not filled with black.
        sample = partial(jax.scipy.ndimage.map_coordinates, coordinates=[rows, columns], order=1, mode="nearest")
        return sample(image) if image.ndim == 2 else jax.vmap(sample, 2, 2)(image)

    return augment


def disturb(*, flip: bool = True, degrees: float = 0.0, erase: float = 0.0, chance: float = 0.3) -> Augmentation:
    """For packed frames and 8-bit images, whose pixels cannot be blended. All frames of a word change alike.

    Mirror half of them. With probability `chance` each, turn one by up to `degrees`, and blank a rectangle of up
    to the share `erase` of its area.
    """

    def augment(key: Array, image: Array) -> Array:
        mirror, turns, turn, erases, area, aspect, down, across = jax.random.uniform(key, (8,))
        image, (height, width) = jnp.where(flip & (mirror < 0.5), image[:, ::-1], image), image.shape
        if degrees:
            rows, columns = (jnp.rint(at).astype(int) for at in _turned(image, degrees * (2 * turn - 1), 1))
            image = jnp.where(turns < chance, image[rows.clip(0, height - 1), columns.clip(0, width - 1)], image)
        if erase:
            side, taller = jnp.sqrt(erase * area), 3 ** (aspect - 0.5)
            rows = abs((jnp.arange(height)[:, None] + 0.5) / height - down) < side * taller / 2
            columns = abs((jnp.arange(width) + 0.5) / width - across) < side / taller / 2
            image = jnp.where((erases < chance) & rows & columns, 0, image)
        return image

    return augment


def _turned(image: Array, degrees: ArrayLike, scale: ArrayLike) -> tuple[Array, Array]:
    """The row and column from which each pixel comes, when an image is turned and scaled about its centre."""
    height, width = image.shape[:2]
    y, x = jnp.arange(height)[:, None] - (height - 1) / 2, jnp.arange(width) - (width - 1) / 2
    cosine, sine = jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))
    return (y * cosine - x * sine) / scale + (height - 1) / 2, (y * sine + x * cosine) / scale + (width - 1) / 2


def stretch(image: Image) -> Image:
    """Histogram stretching: the darkest level becomes 0 and the lightest 1."""
    darkest, lightest = image.min(), image.max()
    return (image - darkest) / jnp.where(lightest > darkest, lightest - darkest, 1)

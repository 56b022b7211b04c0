"""Records to the 8-bit images that networks and classifiers take, many walks at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from gaitjax import images
from gaitjax.data.records import Record
from gaitjax.errors import InputError
from gaitjax.images.bits import FRAMES_PER_WORD
from gaitjax.traces import kept_jit

_KINDS = {
    "cei": images.combine,
    "gei_edge": lambda energies: images.combine(energies._replace(afdei=jnp.zeros_like(energies.afdei))),
    "gei": lambda energies: energies.gei,
    "afdei": lambda energies: energies.afdei,
    "gei_max": lambda energies: energies.gei_max,
    "edge": lambda energies: images.sobel_edge(energies.gei_max),
}
KIND_NAMES = {
    "cei": "CEI",
    "gei_edge": "CEI without AFDEI",
    "gei": "GEI",
    "afdei": "AFDEI",
    "gei_max": "GEI-Max",
    "edge": "edge of GEI-Max",
}
_OTHER_NAMES = {
    "energies": "three energy images as channels",
    "frames": "up to {frames} silhouette frames a walk",
    "rgb": "up to {frames} RGB frames a walk",
    "clips": "{frames} consecutive silhouettes a walk",
}
_WALKS_A_CALL = 64


class Recipe(NamedTuple):
    """What to make of a walk.

    `kind` is a key of `KIND_NAMES` for a grey energy image, "energies" for three as channels, or "frames" or "rgb"
    for up to `frames` single frames. "clips" is one row of `frames` consecutive frames, packed 32 to a word.
    `moments` fuses a grey image's Hu moments in. `cycles` makes that many energy images, each of one gait cycle;
    with 0 there is one of the walk, which `whole_cycles` trims to them.
    `size` rescales an image (0 leaves it), and `width` then keeps the middle columns (0: all).
    """

    kind: str = "cei"
    moments: bool = True
    whole_cycles: bool = True
    size: int = 0
    width: int = 0
    frames: int = 8
    cycles: int = 0

    @property
    def unit(self) -> str:
        """What each of a model's rows is: "walks", "cycles" or "frames"."""
        return "frames" if self.kind in ("frames", "rgb") else "cycles" if self.cycles else "walks"

    @property
    def needs_frames(self) -> bool:
        """Whether a ready-made GEI is too little to make it from."""
        return self.kind in ("cei", "afdei", "energies", "clips") or self.unit != "walks"

    @property
    def bytes_a_pixel(self) -> int:
        """In one of a model's rows."""
        return {"rgb": 3, "energies": 3, "clips": self.frames // 8}.get(self.kind, 1)

    def columns(self, available: int) -> slice:
        """The middle `width` of them. A photograph keeps all, since the walker may be anywhere in it."""
        start = max(0, (available - self.width) // 2)
        return slice(start, start + self.width) if self.width > 0 and self.kind != "rgb" else slice(None)

    @property
    def name(self) -> str:
        """What a report calls the image."""
        name = (KIND_NAMES | _OTHER_NAMES)[self.kind].format(frames=self.frames) + " + Hu moments" * self.moments
        return name + f", of each of {self.cycles} cycles a walk" * (self.unit == "cycles")

    def suited(self, to_geis: bool) -> "Recipe":
        """The nearest recipe that the data allows. Raises if there is none."""
        if self.kind not in (kinds := KIND_NAMES | _OTHER_NAMES):
            raise InputError(f"images.kind is {self.kind!r}. Choose from {', '.join(kinds)}.")
        if self.frames < 1 or self.cycles < 0:
            raise InputError("images.frames takes at least one frame a walk, and images.cycles counts from 0.")
        if self.kind == "clips" and (self.frames % FRAMES_PER_WORD or self.cycles or self.size):
            raise InputError("Clips need a multiple of 32 in images.frames, and 0 in images.cycles and images.size.")
        kind = {"cei": "gei_edge", "clips": "gei"}.get(self.kind, self.kind) if to_geis else self.kind
        suited = self._replace(
            kind=kind, moments=self.moments and self.kind in KIND_NAMES, cycles=self.cycles * (not to_geis)
        )
        if to_geis and suited.needs_frames:
            name = KIND_NAMES.get(self.kind, repr(self.kind))
            raise InputError(f"This data holds only GEIs, and {name} needs frames. Choose another kind of image.")
        return suited


class Pictures(NamedTuple):
    """One row a walk. The moments are those of the image before fusion and rescaling, valued 0 to 1."""

    images: UInt8[np.ndarray, "walks height width"]
    moments: Float[np.ndarray, "walks 7"]


def energy_images(
    records: Iterable[Record], count: int, recipe: Recipe, factors: Sequence[float] | np.ndarray | None = None
) -> Pictures:
    """The images of `count` records. `factors` is the age paper's class factor, for the leak demonstration alone."""
    factors = np.ones(count, np.float32) if factors is None else np.asarray(factors, np.float32)
    pictures: Pictures | None = None
    for rows, (batch, moments) in energy_batches(records, recipe, factors):
        if pictures is None:
            pictures = Pictures(np.empty((count, *batch.shape[1:]), np.uint8), np.empty((count, 7), np.float32))
        pictures.images[rows], pictures.moments[rows] = batch, moments
    if pictures is None:
        raise InputError("No walk is usable, so there is no image to make.")
    return pictures


def energy_batches(
    records: Iterable[Record], recipe: Recipe, factors: np.ndarray | None = None
) -> Iterator[tuple[list[int], Pictures]]:
    """Pictures as they are finished, with the rows that they belong to. Memory does not grow with the records."""
    running = []
    for rows, words, valid, periods in _batches(records):
        scale = np.ones(_WALKS_A_CALL, np.float32) if factors is None else np.resize(factors[rows], _WALKS_A_CALL)
        running.append((rows, _pictures(words, valid, periods, scale, recipe=recipe)))
        if len(running) > 2:  # the device works on the later batches meanwhile
            yield _fetched(*running.pop(0))
    yield from (_fetched(*batch) for batch in running)


def _fetched(rows: list[int], results: tuple[Array, Array]) -> tuple[list[int], Pictures]:
    return rows, Pictures(*(np.asarray(result)[: len(rows)] for result in results))


def _batches(records: Iterable[Record]) -> Iterator[tuple[list[int], np.ndarray, np.ndarray, np.ndarray]]:
    """Walks of like length, stacked. Lengths of up to 4, 8, 16... words each have one compiled program."""
    waiting: dict[int, list[tuple[int, Record]]] = defaultdict(list)

    def stacked(length: int) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]:
        rows, group = zip(*waiting.pop(length), strict=True)
        # Words beyond a walk's end are not valid, so they need not be cleared.
        words = _aligned_empty((_WALKS_A_CALL, length, *group[0].pixels.shape[1:]), group[0].pixels.dtype)
        valid, periods = np.zeros((_WALKS_A_CALL, length), np.uint32), np.zeros(_WALKS_A_CALL, np.int32)
        for at, record in enumerate(group):
            words[at, : len(record.valid)], valid[at, : len(record.valid)], periods[at] = record
        return list(rows), words, valid, periods

    for row, record in enumerate(records):
        length = max(4, 1 << (len(record.valid) - 1).bit_length()) if record.is_sequence else 1
        waiting[length].append((row, record))
        if len(waiting[length]) == _WALKS_A_CALL:
            yield stacked(length)
    yield from map(stacked, list(waiting))


def _aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """JAX on a CPU reads an array in place if it starts on a multiple of 64 bytes, and copies it otherwise."""
    size = math.prod(shape) * dtype.itemsize
    buffer = np.empty(size + 64, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def energies(pixels: Array, valid: Array, period: Array, whole_cycles: bool) -> images.Energies:
    """One record's energies. A ready-made GEI shows where the body has been, but not how often that changed."""
    if pixels.dtype == jnp.uint8:
        return images.Energies(pixels[0] / 255, jnp.zeros(pixels.shape[1:]), (pixels[0] > 0).astype(jnp.float32))
    if whole_cycles:
        valid = images.pack(images.whole_cycles(images.unpack(valid), period))
    return images.packed_energies(pixels, valid)


@kept_jit
def _pictures(words: Array, valid: Array, periods: Array, factors: Array, *, recipe: Recipe) -> tuple[Array, Array]:
    def picture(pixels: Array, valid: Array, period: Array, factor: Array) -> tuple[Array, Array]:
        found = energies(pixels, valid, period, recipe.whole_cycles)
        image = images.channels(found) if recipe.kind == "energies" else _KINDS[recipe.kind](found)
        moments = images.hu_moments(image if image.ndim == 2 else found.gei)
        if recipe.moments:
            image = images.fuse_moments(image, moments, factor)
        if recipe.size not in (0, len(image)):
            image = jax.image.resize(image, (recipe.size, recipe.size, *image.shape[2:]), "bilinear")
        return (image[:, recipe.columns(len(image))] * 255 + 0.5).astype(jnp.uint8), moments

    return jax.vmap(picture)(words, valid, periods, factors)

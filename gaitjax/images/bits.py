"""Binary frames packed along time, 32 to a word, so that one integer operation works on 32 frames."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, UInt32

FRAMES_PER_WORD = 32


def binary(frames: ArrayLike) -> Bool[Array, "..."]:
    """Body pixels of frames that are bool, integer masks, or float in [0, 1]."""
    frames = jnp.asarray(frames)
    return frames >= 0.5 if jnp.issubdtype(frames.dtype, jnp.floating) else frames != 0


def pack(frames: Bool[ArrayLike, "time ..."]) -> UInt32[Array, "words ..."]:
    """Frame `t` becomes bit `t % 32` of word `t // 32`. The last word is filled with blank frames."""
    frames = jnp.asarray(frames)
    padded = jnp.pad(frames, [(0, -len(frames) % FRAMES_PER_WORD)] + [(0, 0)] * (frames.ndim - 1))
    grouped = padded.reshape(-1, FRAMES_PER_WORD, *frames.shape[1:]).astype(jnp.uint32)
    return (grouped << _positions(frames.ndim)).sum(axis=1, dtype=jnp.uint32)


def unpack(words: UInt32[ArrayLike, "words ..."]) -> Bool[Array, "time ..."]:
    """The inverse of `pack`, blank frames included.

    >>> unpack(pack(jnp.array([True, False, True])))[:4].tolist()
    [True, False, True, False]
    """
    words = jnp.asarray(words)
    return ((words[:, None] >> _positions(words.ndim)) & 1).astype(bool).reshape(-1, *words.shape[1:])


def window(words: UInt32[Array, "words ..."], start: ArrayLike) -> UInt32[Array, "..."]:
    """The 32 frames from `start` on, as one word. They must all lie within `words`."""
    first, skipped = jnp.divmod(jnp.asarray(start, jnp.uint32), FRAMES_PER_WORD)
    # XLA defines a shift by 32 to give 0, which is right for a window that begins a word.
    return words[first] >> skipped | words[jnp.minimum(first + 1, len(words) - 1)] << FRAMES_PER_WORD - skipped


def _positions(dimensions: int) -> UInt32[Array, "32 ..."]:
    return jnp.arange(FRAMES_PER_WORD, dtype=jnp.uint32).reshape(-1, *[1] * (dimensions - 1))

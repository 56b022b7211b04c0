"""Traced programs kept on disk, beside the compiled ones.

JAX finds a compiled program by tracing its function again, and for one walk that takes longer than the work does.
"""

import functools
import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gaitjax.sources import source_digest

_CODE = source_digest("data", "images", "numerics")  # now, in case the files change after they were imported
_SETTINGS = ("jax_enable_x64", "jax_default_matmul_precision")

folder: Path | None = None
"""Where traces are kept, once `runtime.configure` has said."""


def kept_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` of a function of arrays, and of static keywords, whose code all counts towards `_CODE`."""
    programs: dict[tuple, Callable[..., Any]] = {}

    @functools.wraps(function)
    def call(*arrays: Any, **static: Any) -> Any:
        key = tuple((array.shape, array.dtype) for array in arrays), tuple(static.items()), _settings()
        if key not in programs:
            programs[key] = jax.jit(functools.partial(function, **static))
            if folder:
                name = repr((key, function.__name__, _CODE, jax.__version__, jax.default_backend()))
                file = folder / hashlib.sha256(name.encode()).hexdigest()
                programs[key] = jax.jit(_exported(file, programs[key], key[0]).call)
        return programs[key](*arrays)

    return call


def _exported(file: Path, program: Any, inputs: tuple[tuple[tuple[int, ...], np.dtype], ...]) -> jax.export.Exported:
    """zlib is there for its checksum: a file that was cut short is made again."""
    with suppress(OSError, zlib.error):
        return jax.export.deserialize(bytearray(zlib.decompress(file.read_bytes())))
    platforms = sorted({"cpu", jax.export.default_export_platform()})
    exported = jax.export.export(program, platforms=platforms)(*(jax.ShapeDtypeStruct(*each) for each in inputs))
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.write_bytes(zlib.compress(exported.serialize()))
    return exported


def _settings() -> tuple:
    return tuple(getattr(jax.config, name) for name in _SETTINGS)

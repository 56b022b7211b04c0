"""Process-wide settings that make JAX fast on a CPU. Importing gaitjax changes none of them."""

import atexit
import contextlib
import ctypes
import gc
import os
import platform
from pathlib import Path

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -4, -8  # from glibc's malloc.h
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_MOST_CPU_DEVICES = 8  # beyond this, a batch of 32 leaves each device too little to do


def cache_folder() -> Path:
    """Where prepared data and compiled programs are kept: `$GAITJAX_CACHE`, or `gaitjax` in the user's cache."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "gaitjax"
    return Path(os.environ.get("GAITJAX_CACHE") or default).expanduser().absolute()


def configure(*, device_per_core: bool = True) -> None:
    """Tune this process as the commands do. Call it before the first JAX operation."""
    keep_freed_memory()  # before JAX starts any thread
    import jax
    import joblib

    from gaitjax import compile_cache, traces

    if jax.config.values["jax_compilation_cache_dir"] is None:
        compile_cache.keep_in(cache_folder() / "compiled")
    traces.folder = cache_folder() / "traced"
    chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")
    if device_per_core and not chosen:
        # XLA runs a narrow convolution on one thread, so the cores are used by giving each a share of the batch.
        with contextlib.suppress(RuntimeError):  # JAX has started already: slower, and as correct
            jax.config.update("jax_num_cpu_devices", min(joblib.cpu_count(), _MOST_CPU_DEVICES))


def collect_garbage_seldom() -> None:
    """Searching JAX's modules for garbage, as they load and at exit, is a quarter of a short command."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's scratch memory to the kernel only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_ARENA_MAX, 1)  # any other thread's arena maps a block of over 64 MB afresh each time
        mallopt(_M_TRIM_THRESHOLD, -1)
        mallopt(_M_TOP_PAD, 64 << 20)

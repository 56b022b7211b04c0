"""JAX's cache of compiled programs, made to outlast a kill or a full disk."""

import glob
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

_FAULT = "Error {} persistent compilation cache entry for '(.*?)'"


def keep_in(folder: Path) -> None:
    """Store every compiled program. One that cannot be written or read back is compiled again without a word.

    JAX writes an entry in place and never replaces one, so a torn one would cost every later command a warning and a
    compilation. That warning is the only sign of it, and comes just before the program is stored afresh.
    """

    def show_or_mend(message: Warning | str, *where: Any, show: Any = warnings.showwarning, **more: Any) -> None:
        if not (torn := re.match(_FAULT.format("reading"), str(message))):
            return show(message, *where, **more)
        for entry in folder.glob(f"{glob.escape(torn[1])}-*"):  # the warning names the function, and not the entry
            with suppress(OSError):
                entry.unlink()
        return None

    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    warnings.filterwarnings("ignore", _FAULT.format("writing"))
    warnings.filterwarnings("always", _FAULT.format("reading"))
    warnings.showwarning = show_or_mend  # type: ignore[assignment]

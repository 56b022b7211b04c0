"""Age, walking condition and identity from how people walk, in JAX.

`predict`, `enroll`, `identify`, `enrolled`, `remove` and `export` do what the commands do. Each is imported when it
is first used, so that importing the package does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gaitjax.exporting import export
    from gaitjax.gallery.identity import enroll, identify
    from gaitjax.gallery.store import enrolled, remove
    from gaitjax.prediction import predict

__version__ = "0.1.0"
__all__ = ["enroll", "enrolled", "export", "identify", "predict", "remove"]

_HOMES = {
    "enroll": "gallery.identity",
    "enrolled": "gallery.store",
    "export": "exporting",
    "identify": "gallery.identity",
    "predict": "prediction",
    "remove": "gallery.store",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

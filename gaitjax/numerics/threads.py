"""A thread a block, which shares out the work between matrix products too. BLAS's own threads cannot."""

import functools
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from threadpoolctl import ThreadpoolController

_MOST_THREADS = 8


def on_all_cores[Result](function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
    """`map`, for a function that spends its time in NumPy. SciPy's BLAS would hold the other threads up."""
    if len(arguments[0]) < 2:
        return list(map(function, *arguments))
    with ThreadPoolExecutor(threads()) as pool, blas().limit(limits=1):
        return list(pool.map(function, *arguments))


def threads() -> int:
    """As many as BLAS is allowed."""
    return min([_MOST_THREADS, *(library["num_threads"] for library in blas().info())])


def blas() -> ThreadpoolController:
    """The copies of BLAS that are loaded."""
    return _found("scipy.linalg" in sys.modules)


@functools.cache
def _found(with_scipy: bool) -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")

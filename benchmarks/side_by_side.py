"""Time gaitjax and a peer in one run, as rows of a Markdown table."""

import time
from collections.abc import Callable
from typing import Any

import jax

COLUMNS = ("work", "cold s", "peer cold s", "cold gain", "warm s", "peer warm s", "warm gain", "check")


def print_header() -> None:
    """The table's first two lines."""
    print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}", flush=True)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Seconds and result, after a pause that lets the other library's idle threads stop spinning."""
    time.sleep(0.2)
    start = time.perf_counter()
    result = jax.block_until_ready(work())
    return time.perf_counter() - start, result


def compare(name: str, ours: Callable, peer: Callable, check: Callable[[Any, Any], str], repeats: int = 3) -> None:
    """Cold is the first call, with JAX's caches empty. Warm is the best of `repeats` more, taken in turn."""
    jax.clear_caches()
    (cold, result), (peer_cold, peer_result) = timed(ours), timed(peer)
    cells = [name, f"{cold:.3f}", f"{peer_cold:.3f}", f"{peer_cold / cold:.1f}x", "", "", ""]
    if repeats:
        warm, peer_warm = map(min, zip(*((timed(ours)[0], timed(peer)[0]) for _ in range(repeats)), strict=True))
        cells[4:] = f"{warm:.3f}", f"{peer_warm:.3f}", f"{peer_warm / warm:.1f}x"
    print(f"| {' | '.join(cells)} | {check(result, peer_result)} |", flush=True)

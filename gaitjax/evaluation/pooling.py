"""From single frames to their walks."""

import numpy as np
from jaxtyping import ArrayLike, Int


def pooled(values: ArrayLike, owners: Int[np.ndarray, " rows"]) -> np.ndarray:
    """The mean of each walk's rows, which lie together.

    >>> pooled([[1.0], [3.0], [7.0]], np.array([4, 4, 9])).tolist()
    [[2.0], [7.0]]
    """
    rows, starts = np.asarray(values), np.flatnonzero(np.diff(owners, prepend=-1))
    if len(starts) == len(rows):
        return rows
    counts = np.diff(starts, append=len(rows)).astype(np.float32)
    means = (np.add.reduceat(rows, starts, dtype=np.float32).T / counts).T
    return means.round().astype(np.uint8) if rows.dtype == np.uint8 else means  # a network scales by the type

"""Cross-view identification in NumPy. Each view lists every person once, in order, which spares it any search."""

from collections.abc import Callable, Iterator

import inputs
import numpy as np

IMPOSTOR_PAIRS = 2**23  # as many as gaitjax draws


def rank_one(people: int) -> Callable:
    """The share of probes whose nearest walk in another view is their own."""
    gallery, probes, _, views = inputs.embeddings(people)
    return lambda: [
        np.mean([each.argmin(axis=1) == np.arange(people) for _, each in _view_pairs(gallery, probes, views)])
    ]


def all_figures(people: int) -> Callable:
    """Rank-1, mean average precision and equal error rate, without sorting the candidates."""
    gallery, probes, _, views = inputs.embeddings(people)
    sampled = IMPOSTOR_PAIRS // (len(probes) * inputs.VIEWS)

    def run() -> list[float]:
        same_view_ranks, ranks, top_matches, genuine, impostor = [], [], [], [], []
        for differ, distances in _view_pairs(gallery, probes, views, in_full=True):
            own = distances.diagonal().copy()
            (ranks if differ else same_view_ranks).append(np.count_nonzero(distances <= own[:, None], axis=1))
            top_matches.append(distances.argmin(axis=1))
            if differ:
                np.fill_diagonal(distances, np.nan)
                genuine.append(own)
                impostor.append(distances[:, :sampled].copy())
        rank = np.array(ranks)
        return [np.mean(rank == 1), np.mean(1 / rank), _equal_error_rate(np.ravel(genuine), np.ravel(impostor))]

    return run


def _equal_error_rate(genuine: np.ndarray, impostor: np.ndarray) -> float:
    genuine, impostor = np.sort(genuine), np.sort(impostor[~np.isnan(impostor)])
    accepted, missed = impostor.searchsorted(genuine) / len(impostor), np.linspace(1, 0, len(genuine))
    return np.interp(0, accepted - missed, accepted)


def _view_pairs(
    gallery: np.ndarray, probes: np.ndarray, views: np.ndarray, in_full: bool = False
) -> Iterator[tuple[bool, np.ndarray]]:
    """Whether the views differ, and their squared distances. Rank-1 alone needs neither the same view nor |a|^2."""
    for gallery_view in range(inputs.VIEWS):
        b = gallery[views == gallery_view]
        for probe_view in range(inputs.VIEWS):
            if in_full or probe_view != gallery_view:
                a = probes[views == probe_view]
                distances = (-2 * a) @ b.T
                distances += (b * b).sum(axis=1)
                if in_full:
                    distances += (a * a).sum(axis=1)[:, None]
                yield probe_view != gallery_view, distances

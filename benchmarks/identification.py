"""Cross-view identification against plain NumPy, on simulated embeddings of up to OU-MVLP's size.

python benchmarks/identification.py

gaitjax always finds every figure. One peer finds rank-1 alone, and the other the same figures.
"""

from collections.abc import Iterator

import numpy as np
from side_by_side import compare, print_header

from gaitjax.evaluation.identification import IMPOSTOR_PAIRS, Walks, cross_view, equal_error_rate, summarise
from gaitjax.evaluation.matchers import by_distance

SIZES = ((500, 14, 256, 1.2), (5154, 14, 256, 1.4))


def view_pairs(gallery: Walks, probes: Walks, same_view: bool) -> Iterator[tuple[bool, np.ndarray]]:
    """Whether the views differ, and their squared distances. Each view lists every person once, in order."""
    for gallery_view in np.unique(gallery.views):
        b = gallery.x[gallery.views == gallery_view]
        for probe_view in np.unique(probes.views):
            if same_view or probe_view != gallery_view:
                a = probes.x[probes.views == probe_view]
                yield probe_view != gallery_view, (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T


def numpy_rank_one(gallery: Walks, probes: Walks) -> list[float]:
    """The share of probes whose nearest walk is their own."""
    return [np.mean([each.argmin(axis=1) == np.arange(len(each)) for _, each in view_pairs(gallery, probes, False)])]


def numpy_figures(gallery: Walks, probes: Walks) -> list[float]:
    """Rank-1, mean average precision and equal error rate, without sorting and from as many impostor pairs."""
    sampled = IMPOSTOR_PAIRS // (len(probes.x) * len(np.unique(gallery.views)))
    same_view_ranks, ranks, top_matches, genuine, impostor = [], [], [], [], []
    for differ, distances in view_pairs(gallery, probes, True):
        own = distances.diagonal().copy()
        (ranks if differ else same_view_ranks).append(np.count_nonzero(distances <= own[:, None], axis=1))
        top_matches.append(distances.argmin(axis=1))
        if differ:
            np.fill_diagonal(distances, np.nan)
            genuine.append(own)
            impostor.append(distances[:, :sampled].copy())
    rank = np.array(ranks)
    return [np.mean(rank == 1), np.mean(1 / rank), equal_error_rate(np.array(genuine), np.array(impostor))]


def gaitjax_figures(gallery: Walks, probes: Walks) -> list[float]:
    """The same three."""
    summary = summarise(cross_view(by_distance(), gallery, probes))
    return [summary.rank[1], summary.mean_average_precision, summary.equal_error_rate]


def benchmark(people: int, views: int, width: int, noise: float) -> None:
    """Each person is a random point, and each walk that point plus noise."""
    random = np.random.default_rng(0)
    subjects, angles = np.divmod(np.arange(people * views), views)
    points = random.standard_normal((people, width), np.float32)[subjects]
    gallery, probes = (
        Walks(points + noise * random.standard_normal(points.shape, np.float32), subjects, angles) for _ in range(2)
    )
    for name, peer in {"rank-1 alone": numpy_rank_one, "rank-1, mAP and EER": numpy_figures}.items():
        compare(
            f"{people} people x {views} views x {width} values, simulated; the peer finds {name}",
            lambda: gaitjax_figures(gallery, probes),
            lambda peer=peer: peer(gallery, probes),
            lambda ours, theirs: "; ".join(f"{a:.4f} and {b:.4f}" for a, b in zip(ours, theirs, strict=False)),
            repeats=3 if people < 1000 else 0,
        )


if __name__ == "__main__":
    print_header()
    for size in SIZES:
        benchmark(*size)

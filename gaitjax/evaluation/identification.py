"""Cross-view identification: match each probe against the gallery of each view, then average over pairs of views.

>>> from gaitjax.evaluation.matchers import by_distance
>>> gallery = Walks(np.array([[0.0], [5.0]]), subjects=np.array([1, 2]), views=np.array([0, 0]))
>>> probes = Walks(np.array([[1.0], [2.0]]), subjects=np.array([1, 2]), views=np.array([90, 90]))
>>> summarise(cross_view(by_distance(), gallery, probes)).rank
{1: 0.5, 5: 1.0, 10: 1.0}
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from gaitjax.errors import InputError
from gaitjax.evaluation.matchers import Enrolled, Matcher
from gaitjax.numerics import linalg
from gaitjax.numerics.blocks import block_rows, spans
from gaitjax.numerics.threads import on_all_cores
from gaitjax.stage import Inputs

IMPOSTOR_PAIRS = 2**23
"""The equal error rate is exact up to this many pairs, and beyond it uses about this many, drawn at random."""


class Walks(NamedTuple):
    """Embeddings or features, one row a walk. Subjects and views may be numbers or strings."""

    x: Inputs
    subjects: Shaped[np.ndarray, " walks"]
    views: Shaped[np.ndarray, " walks"]


class Matches(NamedTuple):
    """How each probe fared against the gallery of each view.

    `rank` is 1 plus the number of other people's candidates at least as near as the person's own nearest, so a
    tie loses. It is 0 where the person has no gallery walk in the view. `genuine` and `impostor` hold distances
    to the person's own and to others' candidates, padded with NaN.
    """

    gallery_views: Shaped[np.ndarray, " views"]
    probe_views: Shaped[np.ndarray, " probes"]
    rank: Int[np.ndarray, "probes views"]
    average_precision: Float[np.ndarray, "probes views"]
    top_subject: Shaped[np.ndarray, "probes views"]
    top_distance: Float[np.ndarray, "probes views"]
    genuine: Float[np.ndarray, "probes views own"]
    impostor: Float[np.ndarray, "probes views sampled"]

    def take(self, probes: np.ndarray | slice) -> "Matches":
        """Some of the probes, such as those of one walking condition."""
        return Matches(self.gallery_views, *(field[probes] for field in self[1:]))


class Summary(NamedTuple):
    """Rates are fractions, and unweighted means over the pairs of differing views, unless `same_view_only`.

    A probe whose person has no gallery walk in a view counts as wrong there, except in the `_enrolled` figures,
    which leave it out. `share_correct` is each probe's rank-1 over the gallery views that count for it: its mean
    under `weight` is `rank[1]`. `top_match` is the nearest person over those views.
    """

    same_view_only: bool
    rank: dict[int, float]
    rank_enrolled: dict[int, float]
    same_view_rank: dict[int, float] | None
    mean_average_precision: float
    mean_average_precision_enrolled: float
    equal_error_rate: float | None
    probe_views: Shaped[np.ndarray, " probe_views"]
    gallery_views: Shaped[np.ndarray, " gallery_views"]
    pairs: dict[int, Float[np.ndarray, "probe_views gallery_views"]]
    share_correct: Float[np.ndarray, " probes"]
    weight: Float[np.ndarray, " probes"]
    top_match: Shaped[np.ndarray, " probes"]


def cross_view(matcher: Matcher, gallery: Walks, probes: Walks) -> Matches:
    """Enrol each view of the gallery in turn, and match every probe against it, a block at a time."""
    gallery, probes = _checked(gallery, "gallery"), _checked(probes, "probes")
    if len(np.unique(gallery.subjects)) < 2:
        raise InputError("The gallery holds only one person. Enrol at least two.")
    for name in ("subjects", "views"):
        if len({getattr(each, name).dtype.kind in "OSU" for each in (gallery, probes)}) > 1:
            raise InputError(f"The gallery's and the probes' {name} mix numbers and strings. Name them alike.")
    views, count = np.unique(gallery.views), len(probes.subjects)
    sampled, random = max(1, IMPOSTOR_PAIRS // (count * len(views))), np.random.default_rng(0)

    def against(view: np.ndarray) -> list[np.ndarray]:
        rows = np.flatnonzero(gallery.views == view)
        rows = rows[np.argsort(gallery.subjects[rows], kind="stable")]
        candidates, distances = matcher(_rows(gallery.x, rows), gallery.subjects[rows])
        own = _own_candidates(candidates, probes.subjects)

        def tally(span: slice, random: np.random.Generator) -> tuple[np.ndarray, ...]:
            found = distances(_rows(probes.x, span))
            return _tally(found, candidates, own[span], probes.subjects[span], sampled, random)

        parts = list(spans(count, block_rows(len(candidates))))
        each: Callable = on_all_cores if isinstance(distances, Enrolled) and not linalg.accelerated() else map
        blocks = each(tally, parts, random.spawn(len(parts)))
        return [np.concatenate(field) for field in zip(*blocks, strict=True)]

    by_view = list(map(against, views))
    return Matches(views, probes.views, *(_stacked(field) for field in zip(*by_view, strict=True)))


def summarise(matches: Matches, ranks: Sequence[int] = (1, 5, 10)) -> Summary:
    """The figures for a set of probes."""
    probe_views, view_of, sizes = np.unique(matches.probe_views, return_inverse=True, return_counts=True)
    same = probe_views[:, None] == matches.gallery_views
    same_view_only = bool(same.all())
    counted = same if same_view_only else ~same
    counts, enrolled = counted[view_of], matches.rank > 0
    if not (enrolled & counts).any():
        raise InputError("No probe's person is in the gallery of a view that counts. Enrol the people who are probed.")

    def totals(values: np.ndarray) -> np.ndarray:
        return np.stack([values[view_of == view].sum(axis=0, dtype=float) for view in range(len(probe_views))])

    def mean_enrolled(total: np.ndarray) -> float:
        kept = counted & (present > 0)
        return float(np.mean(total[kept] / present[kept]))

    present, precision = totals(enrolled), totals(matches.average_precision)
    hits = {k: totals(enrolled & (matches.rank <= k)) for k in ranks}
    pairs = {k: total / sizes[:, None] for k, total in hits.items()}
    compared = counts.sum(axis=1)
    nearest = np.where(counts, matches.top_distance, np.inf).argmin(axis=1)
    return Summary(
        same_view_only=same_view_only,
        rank={k: float(table[counted].mean()) for k, table in pairs.items()},
        rank_enrolled={k: mean_enrolled(total) for k, total in hits.items()},
        same_view_rank={k: float(table[same].mean()) for k, table in pairs.items()} if same.any() else None,
        mean_average_precision=float((precision / sizes[:, None])[counted].mean()),
        mean_average_precision_enrolled=mean_enrolled(precision),
        equal_error_rate=equal_error_rate(matches.genuine[counts], matches.impostor[counts]),
        probe_views=probe_views,
        gallery_views=matches.gallery_views,
        pairs=pairs,
        share_correct=((matches.rank == 1) & counts).sum(axis=1) / np.maximum(compared, 1),
        weight=compared / sizes[view_of] / counted.sum(),
        top_match=matches.top_subject[np.arange(len(nearest)), nearest],
    )


def equal_error_rate(genuine: np.ndarray, impostor: np.ndarray) -> float | None:
    """Where the line through the ROC curve's points has equal false acceptance and rejection. NaN is ignored."""
    genuine, impostor = (np.sort(distances[~np.isnan(distances)]) for distances in (genuine, impostor))
    if not len(genuine) or not len(impostor):
        return None
    # The curve bends only just below and at a genuine distance.
    cuts = np.unique(genuine)
    accepted, missed = (
        np.column_stack([np.searchsorted(each, cuts, "left"), np.searchsorted(each, cuts, "right")]).ravel() / len(each)
        for each in (impostor, genuine)
    )
    accepted, missed = np.r_[0, accepted, 1], 1 - np.r_[0, missed, 1]
    return float(np.interp(0, accepted - missed, accepted))


def _checked(walks: Walks, name: str) -> Walks:
    walks = Walks(jax.tree.map(np.asarray, walks.x), np.asarray(walks.subjects), np.asarray(walks.views))
    lengths = [len(leaf) if leaf.ndim else 0 for leaf in jax.tree.leaves(walks)]
    if len(set(lengths)) > 1 or not lengths[0]:
        raise InputError(
            f"Got {lengths[0]} rows, {lengths[-2]} subjects and {lengths[-1]} views for the {name}. "
            "Give an array of at least one row, with a subject and a view for each."
        )
    return walks


def _rows(x: Inputs, rows: np.ndarray | slice) -> Inputs:
    return jax.tree.map(lambda leaf: leaf[rows], x)


def _own_candidates(candidates: np.ndarray, subjects: np.ndarray) -> Int[np.ndarray, "probes own"]:
    """For each probe, which candidates are its own person, padded with -1."""
    order = np.argsort(candidates, kind="stable")
    first, last = np.searchsorted(candidates[order], subjects), np.searchsorted(candidates[order], subjects, "right")
    places = first[:, None] + np.arange(max(1, (last - first).max()))
    return np.where(places < last[:, None], order.take(places, mode="clip"), -1)


def _tally(
    distances: Float[np.ndarray, "probes candidates"],
    candidates: np.ndarray,
    own: Int[np.ndarray, "probes own"],
    subjects: np.ndarray,
    sampled: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    """The per-probe fields of `Matches` for one block and one view. Overwrites `distances`."""
    rows, valid = np.arange(len(distances))[:, None], own >= 0
    genuine = np.where(valid, distances[rows, own], np.nan)
    everyone = np.arange(len(candidates))
    drawn = everyone if sampled >= len(candidates) else random.integers(len(candidates), size=(len(rows), sampled))
    impostor = np.where(candidates[drawn] == subjects[:, None], np.nan, distances[rows, drawn])

    distances[np.nonzero(valid)[0], own[valid]] = np.inf
    rival = distances.argmin(axis=1)
    rival_distance = distances[rows[:, 0], rival]
    if not (np.isfinite(genuine[valid]).all() and (rival_distance > -np.inf).all()):
        raise InputError("Some distances are NaN or infinite. See whether the encoder or the classifier diverged.")

    ahead = np.zeros(own.shape, np.int32)
    for column, limit in enumerate(genuine.T):
        # Most probes of a good model have no rival ahead, and need no second pass.
        beaten = np.flatnonzero(rival_distance <= limit)
        ahead[beaten, column] = _count(distances[beaten] <= limit[beaten, None])
    found = (genuine[:, None] <= genuine[:, :, None]).sum(axis=2)
    precision = (found / np.maximum(found + ahead, 1)).sum(axis=1) / np.maximum(valid.sum(axis=1), 1)
    rank = np.where(valid[:, 0], 1 + np.where(valid, ahead, len(candidates)).min(axis=1), 0)
    top_distance = np.fmin(rival_distance, np.fmin.reduce(genuine, axis=1))
    return rank, precision, np.where(rank == 1, subjects, candidates[rival]), top_distance, genuine, impostor


def _count(mask: Bool[np.ndarray, "rows columns"]) -> Int[np.ndarray, " rows"]:
    """`mask.sum(axis=1)`, eight at a time."""
    return np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1)


def _stacked(by_view: Sequence[np.ndarray]) -> np.ndarray:
    """Make the view the second axis, padding a last axis of uneven length with NaN."""
    if by_view[0].ndim == 2:
        width = max(each.shape[1] for each in by_view)
        by_view = [np.pad(each, ((0, 0), (0, width - each.shape[1])), constant_values=np.nan) for each in by_view]
    return np.stack(by_view, axis=1)

"""Scoring identification, one set of probes at a time, under the names that results.json uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaitjax.evaluation import identification
from gaitjax.evaluation.identification import Matches, Summary, Walks
from gaitjax.evaluation.intervals import resampled_interval
from gaitjax.evaluation.matchers import by_distance


def summaries(matches: Matches, sets: Mapping[str, np.ndarray]) -> dict[str, Summary]:
    """`sets` holds a mask over the probes for each name, such as "nm"."""
    return {name: identification.summarise(matches.take(mask)) for name, mask in sets.items()}


def metrics(by_set: Mapping[str, Summary]) -> dict[str, float]:
    """`rank1_nm` and so on. A figure that does not exist for this data is left out."""
    found: dict[str, float] = {}
    for name, summary in by_set.items():
        figures = {f"rank{k}": rate for k, rate in summary.rank.items()} | {
            "rank1_enrolled": summary.rank_enrolled[1],
            "rank1_same_view": summary.same_view_rank and summary.same_view_rank[1],
            "map": summary.mean_average_precision,
            "eer": summary.equal_error_rate,
        }
        found |= {f"{figure}_{name}": value for figure, value in figures.items() if isinstance(value, float)}
    return found


def summarise(
    by_set: Mapping[str, Summary], gallery: Walks, probes: Walks, sets: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """Everything that a report says of one matcher. The baseline matches random numbers in place of walks."""
    generator = np.random.default_rng(0)
    noise = [walks._replace(x=generator.normal(size=(len(walks.views), 4))) for walks in (gallery, probes)]
    intervals, by_view = {}, {}
    for name, summary in by_set.items():
        people = probes.subjects[sets[name]]
        intervals[f"rank1_{name}"] = resampled_interval(people, summary.share_correct, summary.weight[:, None])
        by_view[name] = {
            "probe_views": summary.probe_views.tolist(),
            "gallery_views": summary.gallery_views.tolist(),
            "rank1": summary.pairs[1].tolist(),
        }
    return {
        "metrics": metrics(by_set),
        "intervals": intervals,
        "baseline": metrics(summaries(identification.cross_view(by_distance(), *noise), sets)),
        "view_pairs": by_view,
        "same_view_only": all(summary.same_view_only for summary in by_set.values()),
    }

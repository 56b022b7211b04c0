"""Selection by Euclidean norm and geometric mean maximisation with conditional entropy (Khan et al. 2021).

The scores are counts, made in one pass on the host in less time than a program for them would take to compile.
"""

from collections.abc import Iterator

import jax
import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from gaitjax import journal
from gaitjax.checks import check_positive, check_share, check_whole, labelled
from gaitjax.stage import Examples, Stage, State
from gaitjax.stages.fitness import check_fitness_settings, knn_errors, references_and_queries
from gaitjax.stages.selection import keep_selected

# Small enough that a block's codes stay in the cache.
_VALUES_A_BLOCK = 2**17


def engmwce(
    *, bins: int = 8, neighbours: int = 10, target_error: float = 0.08, rounds: int = 100, max_rows: int | None = None
) -> Stage:
    """Keep ever more of the most informative features, until k-NN errs on under `target_error` of held-out rows.

    If no round gets there, the best is kept. `max_rows` caps the rows on each side of the k-NN.
    """
    check_fitness_settings(neighbours, max_rows)
    check_positive("rounds", rounds, whole=True)
    check_whole("bins", bins, 2, 256)
    check_share("target_error", target_error, ends=(0, 1))

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        train, validation = labelled(train, validation)
        references, queries = references_and_queries(key, train, validation, max_rows)
        errors_of = knn_errors(references, queries, neighbours)
        scored = train.take(~np.isin(train.subjects, queries.subjects)) if not len(validation.y) else train
        masks, errors = [], []
        with journal.progress(rounds, "round") as bar, journal.live_curves() as add_point:
            for mask in candidate_masks(quantile_bins(scored.x, bins), scored.y, rounds):
                masks.append(mask)
                errors.append(float(errors_of(mask[None], np.array([np.inf]))[0]))
                add_point(len(errors), {"selection/error": errors[-1]})
                bar.update()
                if errors[-1] < target_error:
                    break
        best = int(np.argmin(errors))
        journal.record(
            curves={"Selection error": {"x": "round", "lines": {"held-out error": errors}}},
            selected=int(masks[best].sum()),
            features=len(masks[best]),
            evaluations=len(errors),
            error=errors[best],
        )
        return {"mask": masks[best]}

    return Stage(fit, keep_selected)


def quantile_bins(x: Float[np.ndarray, "rows features"], bins: int) -> Int[np.ndarray, "features rows"]:
    """Which of `bins` equally filled bins each value is in. Equal values share a bin."""
    binned = np.zeros(x.shape[::-1], np.uint8)
    for block in _blocks(binned):
        values = np.ascontiguousarray(x[:, block].T)
        edges = np.sort(values, axis=1)[:, np.arange(1, bins) * (len(x) - 1) // bins]
        for edge in edges.T:
            binned[block] += values > edge[:, None]
    return binned


def class_information(
    binned: Int[np.ndarray, "features rows"], y: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, "features classes"]:
    """The mutual information in bits of each feature with "the class is j", for each class that occurs."""
    _, y, sizes = np.unique(y, return_inverse=True, return_counts=True)
    of_class = _entropy(np.stack([sizes, len(y) - sizes]) / len(y), axis=0)
    information = np.empty((len(binned), len(sizes)))
    for block in _blocks(binned):
        inside = _joint_counts(binned[block], y)
        total = inside.sum(axis=2, keepdims=True)
        joint = _entropy(inside / len(y), axis=1) + _entropy((total - inside) / len(y), axis=1)
        information[block] = _entropy(total / len(y), axis=1) + of_class - joint
    return np.maximum(information, 0)


def conditional_entropy(
    binned: Int[np.ndarray, "features rows"], given: Int[np.ndarray, "features rows"]
) -> Float[np.ndarray, " features"]:
    """H(feature | the feature at the same place in `given`), in bits."""
    entropy = np.empty(len(binned))
    for block in _blocks(binned):
        joint = _joint_counts(binned[block], given[block]) / binned.shape[1]
        entropy[block] = _entropy(joint, axis=(1, 2)) - _entropy(joint.sum(axis=1), axis=1)
    return entropy


def candidate_masks(
    binned: Int[np.ndarray, "features rows"], y: Int[np.ndarray, " rows"], rounds: int
) -> Iterator[Bool[np.ndarray, " features"]]:
    """One subset a round, as k grows evenly to the number of features.

    Join the top k by the L2 norm of `class_information` and the top k by its geometric mean. In order of the norm,
    keep those whose entropy given the one before is at least the mean: they repeat it least.
    """
    information = class_information(binned, y)
    by_norm = np.argsort(-np.linalg.norm(information, axis=1), kind="stable")
    with np.errstate(divide="ignore"):
        by_mean = np.argsort(-np.log(information).mean(axis=1), kind="stable")
    first_k = np.minimum(np.argsort(by_norm), np.argsort(by_mean)) + 1
    width = len(binned)
    # A constant stands before the first feature, whose entropy is then its own.
    binned, constant = np.vstack([binned, np.zeros_like(binned[0])]), width
    measured_after, entropy = np.full(width, -1), np.zeros(width)
    for k in np.unique(-(-np.arange(1, rounds + 1) * width // rounds)):
        joined = by_norm[first_k[by_norm] <= k]
        before = np.append(constant, joined[:-1])
        new = measured_after[joined] != before
        entropy[joined[new]] = conditional_entropy(binned[joined[new]], binned[before[new]])
        measured_after[joined] = before
        # The tolerance keeps equal entropies from all rounding to just under their mean.
        yield np.isin(np.arange(width), joined[entropy[joined] >= entropy[joined].mean() - 1e-9])


def _blocks(binned: np.ndarray) -> Iterator[slice]:
    size = max(1, _VALUES_A_BLOCK // binned.shape[1])
    return (slice(start, start + size) for start in range(0, len(binned), size))


def _joint_counts(binned: np.ndarray, other: np.ndarray) -> Int[np.ndarray, "features bins others"]:
    features, bins, others = len(binned), int(binned.max()) + 1, int(other.max()) + 1
    codes = (np.arange(features)[:, None] * bins + binned) * others + other
    return np.bincount(codes.ravel(), minlength=features * bins * others).reshape(features, bins, others)


def _entropy(probabilities: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    return scipy.special.entr(probabilities).sum(axis=axis) / np.log(2)

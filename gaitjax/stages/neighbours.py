"""k nearest neighbours."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gaitjax import journal
from gaitjax.checks import check_choice, check_positive, features
from gaitjax.numerics.blocks import in_blocks, mean_and_variance
from gaitjax.numerics.linalg import squared_distances, unit_rows
from gaitjax.stage import Examples, Inputs, Stage, State
from gaitjax.stages.classifier import Rows, accuracy, all_classes, folds

METRICS = ("euclidean", "cosine")
NEIGHBOURS = (1, 3, 5, 10, 20, 40)


def knn(*, k: int | Sequence[int] = NEIGHBOURS, metric: str = "euclidean") -> Stage:
    """A vote among the `k` nearest training rows, settled by the nearest row of each class when it is tied.

    From a list, `k` is chosen on the validation rows; without them it is the smallest. With k = 1 a class
    scores minus its least distance, so the scores rank every class, as identification needs.
    """
    for each in np.ravel(k).tolist() or [k]:
        check_positive("k", each, whole=True)
    check_choice("metric", metric, METRICS)
    choices = sorted(np.ravel(k).tolist())

    def remember(rows: Rows) -> State:
        x = unit_rows(features(rows.x)) if metric == "cosine" else features(rows.x)
        centre, variance = mean_and_variance(x)
        unit = np.sqrt(variance.sum()) or np.float32(1)
        return {"rows": x - centre, "labels": rows.y.astype(np.int32), "centre": centre, "unit": np.asarray(unit)}

    def scores(state: State, x: Inputs, classes: int) -> Any:
        count, width = state["rows"].shape
        vote = partial(_vote, classes=classes, most=min(choices[-1], count), cosine=metric == "cosine")
        return in_blocks(vote, state, x, width, count)

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        data = folds(train, validation)
        usable = [each for each in choices if each <= len(data.train.y)] or [len(data.train.y)]
        chosen, tuned = usable[0], data.validation is not None and len(usable) > 1
        if data.validation and tuned:
            x, y, classes = data.validation
            found = scores({**remember(data.train), "k": np.array(usable)}, x, classes)
            rates = [accuracy(each, y) for each in found.swapaxes(0, 1)]
            chosen = usable[np.argmax(rates)]
            journal.record(validation_accuracy=max(rates))
        journal.record(k=chosen, tuned=tuned)
        return {**remember(data.everything), "k": np.array([chosen]), "present": data.present, "columns": data.columns}

    def apply(state: State, x: Inputs) -> Any:
        return all_classes(scores(state, x, len(state["present"]))[:, 0], state["columns"])

    return Stage(fit, apply)


@partial(jax.jit, static_argnames=("classes", "most", "cosine"))
def _vote(
    state: State, x: Float[Array, "rows features"], classes: int, most: int, cosine: bool
) -> Float[Array, "rows k classes"]:
    """Scores for each k in `state["k"]`, none of which is above `most`."""
    distances = squared_distances((unit_rows(x) if cosine else x) - state["centre"], state["rows"])
    nearest = jnp.sqrt(jax.ops.segment_min(distances.T, state["labels"], classes)).T[:, None]
    labels = state["labels"][jax.lax.top_k(-distances, most)[1]]
    votes = jnp.cumsum(jax.nn.one_hot(labels, classes), axis=1)[:, state["k"] - 1]
    closeness = state["unit"] / (state["unit"] + nearest)
    return jnp.where(state["k"][:, None] == 1, -nearest, votes + closeness / 2)

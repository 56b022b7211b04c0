"""Against hubs: walks that resemble everybody, and so are the nearest for probes that match nobody well."""

import numpy as np
from jaxtyping import Array, Float

from gaitjax.numerics.linalg import inner, namespace, placed, unit_rows
from gaitjax.stage import Examples, Inputs, Stage, State
from gaitjax.stages import seeds

_TEMPERATURE = 0.1
_POWER = 0.15
_SAME_WALK = 0.999


def with_cohort(encoder: Stage, size: int) -> Stage:
    """The encoder, with each output lengthened by its `commonness` among those of `size` training rows."""

    def fit(key: Array, train: Examples, validation: Examples) -> State:
        state = encoder.fit(key, train, validation)
        rows = seeds.generator(key).permutation(len(train.y))[:size]
        cohort = np.asarray(encoder.apply(state, train.x[np.sort(rows)]))
        return state | {"cohort": unit_rows(cohort.reshape(len(cohort), -1))}

    def apply(state: State, x: Inputs) -> Inputs:
        parts = encoder.apply(state, x)
        lengths = commonness(*placed((parts.reshape(len(parts), -1), state["cohort"])))
        return parts * namespace(parts).asarray(lengths)[:, None, None]

    return Stage(fit, apply)


def commonness(x: Float[Array, "rows features"], cohort: Float[Array, "others features"]) -> Float[Array, " rows"]:
    """mean(exp(cosine / 0.1)) ** 0.15, over a cohort of unit vectors.

    A longer vector lies farther from all others, so this does for distances what score normalisation does for scores.
    """
    cosines = inner(unit_rows(x), cohort)
    cosines = cosines * (cosines < _SAME_WALK)  # one of the cohort is no commoner for resembling itself
    return namespace(cosines).exp(cosines / _TEMPERATURE).mean(axis=1) ** _POWER

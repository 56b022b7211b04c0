"""Age in years, with an interval whose coverage is calibrated, and sex: from one trunk."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from gaitjax import images, journal
from gaitjax.checks import check_labels, check_positive, check_share
from gaitjax.errors import InputError
from gaitjax.models.trunk import Parts, TrunkModel
from gaitjax.numerics.conformal import conformal_quantile, fewest_people
from gaitjax.stage import Examples, Stage, State
from gaitjax.stages.trunk import Labels, Readout, learner

_YEARS = np.arange(101, dtype=np.float32)
_SEX_WEIGHT = 0.5


class AgeAndSex(NamedTuple):
    """The columns of the stage's output. `female` is a probability, or NaN if no training person's sex was known."""

    years: Any
    low: Any
    high: Any
    female: Any


def age_and_sex(
    *,
    model: TrunkModel,
    steps: int = 2000,
    batch_size: int = 64,
    coverage: float = 0.9,
    optimizer: str = "muon",
    learning_rate: float = 3e-3,
    schedule: str = "linear",
    weight_decay: float = 0.1,
    augmentation: images.Augmentation | None = None,
    mirror: bool = True,
) -> Stage:
    """Learn a distribution over ages, and give the columns of `AgeAndSex`. The task must be "years".

    The estimate is the distribution's median. Its central `coverage` is then stretched about the median until it
    holds that share of the validation people, who were not trained on: split conformal prediction.
    """
    check_positive("batch_size", batch_size, whole=True)
    check_share("coverage", coverage)
    settings: dict[str, Any] = {"optimizer": optimizer, "schedule": schedule, "weight_decay": weight_decay}
    trunk = learner(
        model, _loss, steps=steps, learning_rate=learning_rate, augmentation=augmentation, mirror=mirror, **settings
    )

    def fit(key: Array, train: Examples, validation: Examples) -> State:
        check_labels(train)
        if "female" not in train.facts:
            raise InputError("age_and_sex needs each walker's age and sex. Set task.name to years.")
        if (people := len(np.unique(validation.subjects))) < (fewest := fewest_people(1 - coverage)):
            raise InputError(
                f"A {coverage:.0%} interval is calibrated on at least {fewest} validation people, and there are "
                f"{people}. Raise protocol.validation_share, or lower coverage."
            )
        ages, female = (np.asarray(train.facts[name], np.float32) for name in ("age", "female"))

        def draw(generator: np.random.Generator) -> np.ndarray:
            return generator.integers([len(ages), 1], size=(batch_size, 2))  # in their own build, which tells their age

        state = trunk.fit(key, train.x, (ages, female), draw, len(_YEARS) + 1)
        state |= {"stretch": np.array(1, np.float32), "knows_sex": np.array(np.isfinite(female).any())}
        found, truth = AgeAndSex(*apply(state, validation.x, lowest=-np.inf).T), validation.facts["age"]
        reach = np.where(truth < found.years, found.low, found.high) - found.years
        stretch = conformal_quantile((truth - found.years) / reach, validation.subjects, coverage)
        journal.record(coverage=coverage, calibration_people=people, stretch=stretch)
        return state | {"stretch": np.array(stretch, np.float32)}

    def apply(state: State, x: Any, lowest: float = 0) -> Any:
        ages, sex = _logits(trunk.parts(state, x), state["readout"])
        low, years, high = quantiles(jax.nn.softmax(ages), [(1 - coverage) / 2, 0.5, (1 + coverage) / 2])
        low, high = (years + state["stretch"] * (end - years) for end in (low, high))
        female = jnp.where(state["knows_sex"], jax.nn.sigmoid(sex), jnp.nan)
        columns = jnp.stack([years.clip(lowest), low.clip(lowest), high.clip(lowest), female], axis=1)
        return columns if isinstance(x, jax.core.Tracer) else np.asarray(columns)

    return Stage(fit, apply)


def quantiles(shares: Float[Array, "rows years"], levels: list[float]) -> list[Float[Array, " rows"]]:
    """Each year's share is spread evenly over the twelve months around it."""
    before = jnp.cumsum(shares, axis=1) - shares
    return [((level - before) / shares.clip(1e-20)).clip(0, 1).sum(axis=1) - 0.5 for level in levels]


def _logits(parts: Parts, readout: Readout) -> tuple[Float[Array, "rows years"], Float[Array, " rows"]]:
    logits = parts.reshape(len(parts), -1) @ readout * math.sqrt(parts.shape[2])  # a part's length is about 1
    return logits[:, :-1], logits[:, -1]


def _loss(parts: Parts, readout: Readout, labels: Labels) -> Array:
    """Label-distribution learning: the target is a bell around the age, wider for adults, whose gait changes slowly."""
    (logits, sex), (ages, female, _) = _logits(parts, readout), labels
    width = 1 + 0.05 * ages[:, None]
    target = jax.nn.softmax(-0.5 * jnp.square((_YEARS - ages[:, None]) / width))
    # The distance between the cumulative distributions makes a far miss cost more than a near one.
    ordinal = jnp.square(jnp.cumsum(jax.nn.softmax(logits) - target, axis=1)).sum(axis=1)
    of_sex = optax.sigmoid_binary_cross_entropy(sex, jnp.nan_to_num(female)) * jnp.isfinite(female)
    return (optax.softmax_cross_entropy(logits, target) + 0.2 * ordinal + _SEX_WEIGHT * of_sex).mean()

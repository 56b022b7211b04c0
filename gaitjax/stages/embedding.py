"""An encoder in which walks of one person lie close together, whatever the view or the clothes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from gaitjax import images
from gaitjax.checks import check_choice, check_labels, check_positive
from gaitjax.errors import InputError
from gaitjax.images.builds import BUILDS
from gaitjax.models.trunk import Parts, TrunkModel, unit_length
from gaitjax.numerics.linalg import namespace
from gaitjax.stage import Examples, Stage, State, chain, parallel
from gaitjax.stages.cohort import with_cohort
from gaitjax.stages.trunk import Draw, Labels, Readout, learner

type Pairs = Bool[Array, "batch batch"]

_MARGIN, _TEMPERATURE = 0.2, 0.05
_LOGIT_SCALE, _SMOOTHING = 16, 0.1
_OWN_BUILD = 0.25  # the share of draws kept as they are, on top of the own build's equal share


def embedding(
    *,
    model: TrunkModel,
    steps: int = 2000,
    people: int = 16,
    walks: int = 4,
    loss: str = "contrastive",
    builds: int = 1,
    members: int = 1,
    cohort: int = 0,
    balance_conditions: bool = True,
    optimizer: str = "muon",
    learning_rate: float = 7e-3,
    schedule: str = "linear",
    weight_decay: float = 0.5,
    augmentation: images.Augmentation | None = None,
    mirror: bool = False,
) -> Stage:
    """Give (rows, strips, width) embeddings, for `by_distance("parts")`.

    A batch has `walks` of each of `people`. Every strip is trained alone, to classify them and by the `loss`
    "contrastive" or "triplet". With `builds` over 1, each person is also seen in that many proportions, as so
    many different people. `balance_conditions` draws a person's conditions, such as coat and bag, equally often.
    `members` networks are trained in turn, each for `steps`, and their strips are joined. A walk that resembles
    many of a `cohort` of training walks is moved away from all others. With `mirror`, the output is the mean for a
    walk and its mirror image.
    """
    check_choice("loss", loss, _LOSSES)
    for name, count in {"people": people, "walks": walks}.items():
        if count < 2:
            raise InputError(f"A batch needs at least 2 {name}, to have pairs to compare. Raise {name}.")
    check_positive("builds", builds, whole=True)
    check_positive("members", members, whole=True)
    if cohort:
        check_positive("cohort", cohort, whole=True)
    if builds > len(BUILDS):
        raise InputError(f"builds goes up to {len(BUILDS)}, not {builds}.")

    def objective(parts: Parts, readout: Readout, labels: Labels) -> Array:
        person, build = labels
        classes, by_strip = person * builds + build, parts.swapaxes(0, 1)
        return _LOSSES[loss](by_strip, classes[:, None] == classes) + _classification(by_strip, readout, classes)

    settings: dict[str, Any] = {"optimizer": optimizer, "schedule": schedule, "weight_decay": weight_decay}
    trunk = learner(
        model, objective, steps=steps, learning_rate=learning_rate, augmentation=augmentation, mirror=mirror, **settings
    )

    def fit(key: Array, train: Examples, validation: Examples) -> State:
        check_labels(train)
        known, person = np.unique(train.subjects, return_inverse=True)
        if len(known) < people:
            raise InputError(
                f"A batch holds {people} people, and there are {len(known)} to train on. Add some, or lower people."
            )
        conditions = train.facts.get("condition") if balance_conditions else None
        draw = balanced_draw(person, conditions, people=people, walks=walks, builds=builds)
        state = trunk.fit(key, train.x, (person.astype(np.int32),), draw, len(known) * builds)
        return {name: value for name, value in state.items() if name != "readout"}

    networks = chain(members=parallel(**{str(number + 1): Stage(fit, trunk.parts) for number in range(members)}))

    def joined(state: State, x: Any) -> Any:
        by_member = networks.apply(state, x)
        xp = namespace(*by_member.values())
        parts = xp.concatenate(list(by_member.values()), axis=1)
        # The contrastive loss trains directions alone, and a mean of several is shorter where they disagree.
        return parts / xp.linalg.norm(parts, axis=2, keepdims=True).clip(1e-6) if loss == "contrastive" else parts

    encoder = Stage(networks.fit, joined)
    return with_cohort(encoder, cohort) if cohort else encoder


def balanced_draw(person: np.ndarray, conditions: np.ndarray | None, *, people: int, walks: int, builds: int) -> Draw:
    """Different people, each in one build. A walk is drawn twice only for a person who has too few."""
    conditions = np.zeros_like(person) if conditions is None else conditions
    _, group, sizes = np.unique(np.stack([person, conditions]), axis=1, return_inverse=True, return_counts=True)
    rarity, rows_of = 1 / sizes[group.ravel()], np.split(np.argsort(person), np.cumsum(np.bincount(person))[:-1])

    def draw(generator: np.random.Generator) -> np.ndarray:
        rows = [
            generator.choice(own, walks, replace=len(own) < walks, p=rarity[own] / rarity[own].sum())
            for own in (rows_of[at] for at in generator.choice(len(rows_of), people, replace=False))
        ]
        build = generator.integers(builds, size=people) * (generator.random(people) >= _OWN_BUILD)
        return np.stack([np.concatenate(rows), np.repeat(build, walks)], axis=1)

    return draw


def contrastive(parts: Float[Array, "strips batch width"], same: Pairs) -> Array:
    """The cross-entropy of telling, by cosine, each other walk of a person from all the walks of other people."""
    parts = unit_length(parts)
    logits, pairs = _products(parts) / _TEMPERATURE, same & ~jnp.eye(len(same), dtype=bool)
    others = jax.nn.logsumexp(logits, axis=2, keepdims=True, where=~same)
    return (jax.nn.softplus(others - logits) * pairs).sum(axis=(1, 2)).mean() / pairs.sum()


def triplet(parts: Float[Array, "strips batch width"], same: Pairs) -> Array:
    """Every triplet in the batch: the mean of those that break the margin."""
    lengths = jnp.square(parts).sum(axis=2)
    distances = jnp.sqrt(jnp.maximum(lengths[:, :, None] + lengths[:, None] - 2 * _products(parts), 1e-6))
    valid = (same & ~jnp.eye(len(same), dtype=bool))[:, :, None] & ~same[:, None]
    excess = jax.nn.relu(_MARGIN + distances[..., None] - distances[:, :, None]) * valid
    return (excess.sum(axis=(1, 2, 3)) / jnp.maximum((excess > 0).sum(axis=(1, 2, 3)), 1)).mean()


def _products(parts: Float[Array, "strips batch width"]) -> Float[Array, "strips batch batch"]:
    """In full precision, since the losses magnify small differences between them."""
    return jnp.matmul(parts, parts.mT, precision="highest")


def _classification(parts: Float[Array, "strips batch width"], readout: Readout, classes: Array) -> Array:
    """Cross-entropy on the cosines between batch-normalised parts and a vector for each class."""
    centres = unit_length(readout.reshape(len(parts), parts.shape[2], -1), axis=1)
    logits = _LOGIT_SCALE * unit_length(jax.nn.standardize(parts, axis=1)) @ centres
    targets = optax.smooth_labels(jax.nn.one_hot(classes, logits.shape[2]), _SMOOTHING)
    return optax.softmax_cross_entropy(logits, targets).mean()


_LOSSES = {"contrastive": contrastive, "triplet": triplet}

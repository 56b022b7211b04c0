"""Training a trunk on stretches of walks and running it on whole ones: what `embedding` and `age_and_sex` share."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from gaitjax import images, journal
from gaitjax.checks import check_choice, check_positive
from gaitjax.errors import InputError
from gaitjax.images.builds import rebuilt
from gaitjax.models import sharding
from gaitjax.models.functional import Weights, weights_of, with_weights
from gaitjax.models.trunk import Parts, Trunk, TrunkModel
from gaitjax.stage import State
from gaitjax.stages.batches import in_batches
from gaitjax.stages.training import OPTIMIZERS, SCHEDULES, learning_rates, optimizer_named, trainer

type Readout = Float[Array, "features outputs"]
Labels = tuple[Any, ...]
Objective = Callable[[Parts, Readout, Labels], Array]
Draw = Callable[[np.random.Generator], np.ndarray]
"""One batch, as (batch, 2): a row, and the index in `BUILDS` of the proportions in which to show it."""

_MOST_STEPS_A_ROUND = 100  # a round ends in a point on the learning curve, and may end in a checkpoint
_STATISTICS_BATCHES = 24
_WALKS_A_DEVICE = 4


class Learner(NamedTuple):
    """`fit(key, x, labels, draw, outputs)` gives a state with a "trunk" and a "readout". `parts` runs the trunk."""

    fit: Callable[[Array, Any, Labels, Draw, int], State]
    parts: Callable[[State, Any], Any]


def learner(
    model: TrunkModel,
    objective: Objective,
    *,
    steps: int,
    optimizer: str,
    learning_rate: float,
    schedule: str,
    weight_decay: float,
    augmentation: images.Augmentation | None,
    mirror: bool,
) -> Learner:
    """The objective is given the trunk's parts, a matrix of its own to train, and the batch's labels and builds."""
    check_positive("steps", steps, whole=True)
    check_positive("learning_rate", learning_rate)
    check_choice("optimizer", optimizer, OPTIMIZERS)
    check_choice("schedule", schedule, SCHEDULES)

    def trunk_of(weights: Weights, x: Array) -> Any:
        return with_weights(partial(model, x.shape[1:]), weights)

    @jax.jit(static_argnums=(1, 2))
    def initialise(key: Array, shape: tuple[int, ...], outputs: int) -> Weights:
        rngs = nnx.Rngs(key)
        trunk = model(shape, rngs)
        readout = jax.nn.initializers.lecun_normal()(rngs.params(), (math.prod(trunk.output_shape), outputs))
        return {"trunk": weights_of(trunk), "readout": readout}

    def varied(trunk: Trunk, key: Array, walk: Array, build: Array) -> Array:
        """32 frames of a clip, or a GEI, augmented."""
        start_key, key = jax.random.split(key)
        image = rebuilt(walk if walk.ndim == 2 else trunk.excerpt(start_key, walk), build)
        image = augmentation(key, image) if augmentation else image
        return image if walk.ndim == 2 else image[None]

    def in_training(trunk: Trunk, key: Array, x: Array, labels: Labels) -> Parts:
        return trunk(jax.vmap(partial(varied, trunk))(jax.random.split(key, len(x)), x, labels[-1]), training=True)

    def loss(weights: Weights, key: Array, batch: tuple[Array, Labels]) -> Array:
        x, labels = batch
        return objective(in_training(trunk_of(weights["trunk"], x), key, x, labels), weights["readout"], labels)

    @jax.jit
    def with_statistics_of(weights: Weights, key: Array, x: Array, labels: Labels) -> Weights:
        trunk = trunk_of(weights, x)
        in_training(trunk, key, x, labels)
        return weights_of(trunk)

    @jax.jit
    def forward(weights: Weights, x: Array) -> Parts:
        both = jnp.stack([x, x[..., ::-1]], axis=1).reshape(-1, *x.shape[1:]) if mirror else x
        found = trunk_of(weights, x)(both, training=False)
        return found.reshape(len(x), -1, *found.shape[1:]).mean(axis=1)

    train = trainer(loss, optimizer_named(optimizer, weight_decay))

    def fit(key: Array, x: Any, labels: Labels, draw: Draw, outputs: int) -> State:
        x, (start_key, order_key, step_key) = _checked(x), jax.random.split(key, 3)
        order_seed = jax.random.key_data(order_key).tolist()
        a_round = max(count for count in range(1, _MOST_STEPS_A_ROUND + 1) if steps % count == 0)

        def rows_of(number: int, batches: int = a_round) -> np.ndarray:
            generator = np.random.default_rng([*order_seed, number])
            return np.stack([draw(generator) for _ in range(batches)])

        def batch_of(drawn: np.ndarray) -> tuple[np.ndarray, Labels]:
            rows, builds = np.moveaxis(drawn, -1, 0)
            return x[rows], (*(column[rows] for column in labels), builds.astype(np.int32))

        mesh = sharding.mesh_for(rows_of(0, 1).shape[1])
        weights, history = train(
            step_key,
            initialise(start_key, x.shape[1:], outputs),
            rates=learning_rates(learning_rate, schedule, steps // a_round, a_round),
            rows_of=rows_of,
            batch_of=batch_of,
            assess=lambda weights: [],
            mesh=mesh,
        )
        journal.record(curves={"loss": {"x": f"steps / {a_round}", "lines": {"training": history[:, 0].tolist()}}})
        if nnx.state(nnx.eval_shape(lambda: model(x.shape[1:], nnx.Rngs(0))), nnx.BatchStat):
            # Measuring batch normalisation's statistics once, with the final weights, keeps them out of the loop.
            with jax.set_mesh(mesh):
                measured = [
                    sharding.fetched(with_statistics_of(weights["trunk"], jax.random.fold_in(start_key, at), *batch))
                    for at, batch in enumerate(map(batch_of, rows_of(steps, _STATISTICS_BATCHES)))
                ]
            weights["trunk"] = jax.tree.map(lambda *arrays: np.mean(arrays, axis=0), *measured)
        return weights | {"shape": np.array(x.shape[1:])}

    def parts(state: State, x: Any) -> Any:
        if isinstance(x, jax.core.Tracer):
            return forward(state["trunk"], x)
        x, shape = _checked(x), tuple(state["shape"].tolist())
        if x.shape[1:] != shape:
            raise InputError(f"This network was trained on inputs of shape {shape}, not {x.shape[1:]}.")
        size = _WALKS_A_DEVICE * jax.device_count()
        return in_batches(forward, state["trunk"], x, size, sharding.mesh_for(size))

    return Learner(fit, parts)


def _checked(x: Any) -> np.ndarray:
    if isinstance(x, dict) or ((x := np.asarray(x)).dtype.name, x.ndim) not in (("uint32", 4), ("uint8", 3)):
        raise InputError("This network takes clips or grey energy images. Set images.kind to clips, and put it first.")
    return x

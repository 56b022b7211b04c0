"""A neural network as a classifier stage."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from gaitjax import journal
from gaitjax.errors import InputError
from gaitjax.images import Augmentation
from gaitjax.models import Model, sharding
from gaitjax.stage import Examples, Stage, State
from gaitjax.stages.checks import check_choice, check_classes, check_labels, check_positive, features, flat_rows
from gaitjax.stages.classifier import balanced_weights
from gaitjax.stages.training import Weights, trainer

_SCHEDULES = {"constant": optax.constant_schedule(1.0), "cosine": optax.warmup_cosine_decay_schedule(0, 1, 50, 1000)}
_ROWS_PER_CLASS = {"none": None, "over": np.max, "under": np.min}


def network(
    *,
    model: Model,
    epochs: int = 50,
    batch_size: int = 32,
    learning_rate: float = 1e-3,
    schedule: str = "constant",
    weight_decay: float = 0.0,
    class_weights: bool = True,
    resample: str = "none",
    augment: bool = False,
    augmentation: Augmentation | None = None,
) -> Stage:
    """Train `model` with Adam on cross-entropy, and give class probabilities. uint8 input is scaled to [0, 1].

    `schedule` is "constant", or "cosine" with a warm-up over the first 5% of steps. `resample` redraws every
    class, each epoch, to the size of the largest ("over") or smallest ("under"). `augment` turns
    `augmentation` on. Validation people only draw the learning curves: the last epoch's weights are kept.
    """
    check_choice("schedule", schedule, _SCHEDULES)
    check_choice("resample", resample, _ROWS_PER_CLASS)
    check_positive("epochs", epochs, whole=True)
    check_positive("batch_size", batch_size, whole=True)
    check_positive("learning_rate", learning_rate)
    if augment and augmentation is None:
        raise InputError("augment is on, but this network has no augmentation. Give it one, such as images.jitter.")

    @jax.jit(static_argnums=(1, 2))
    def initialise(key: Array, shape: tuple[int, ...], classes: int) -> Weights:
        return _text_keys(nnx.to_pure_dict(nnx.state(model(shape, classes, nnx.Rngs(key)))))

    def logits(weights: Weights, x: Array, classes: int) -> Array:
        graph, state = nnx.split(nnx.eval_shape(lambda: model(x.shape[1:], classes, nnx.Rngs(0))))
        nnx.replace_by_pure_dict(state, weights)
        return nnx.merge(graph, state)(x)  # type: ignore[operator]

    @jax.jit(static_argnums=2)
    def probabilities(weights: Weights, x: Array, classes: int) -> Array:
        return jax.nn.softmax(logits(weights, _as_float(x), classes))

    def predict(weights: Weights, x: Any, classes: int, mesh: Mesh) -> np.ndarray:
        """In batches of one size, so that one program serves any number of rows."""
        size, rows = batch_size * (1 if jax.default_backend() == "cpu" else 32), np.arange(len(x))
        x, by_row = np.asarray(x), NamedSharding(mesh, PartitionSpec(sharding.AXIS))
        weights = jax.device_put(weights, sharding.placement(mesh, weights))
        with jax.set_mesh(mesh):
            # Each batch is fetched before the next is sent: a long queue of sharded calls deadlocks XLA on a CPU.
            batches = (jax.device_put(x[part], by_row) for part in _batched(rows, size))
            return np.concatenate([np.asarray(probabilities(weights, batch, classes)) for batch in batches])[: len(x)]

    @cache
    def train_for(classes: int) -> Any:
        def loss(weights: Weights, key: Array, batch: tuple[Array, Array, Array]) -> Array:
            x, y, importance = batch
            x = _as_float(x)
            if augment and augmentation:
                x = jax.vmap(augmentation)(jax.random.split(key, len(x)), x)
            return (importance * optax.softmax_cross_entropy_with_integer_labels(logits(weights, x, classes), y)).mean()

        return trainer(loss, optax.chain(optax.scale_by_adam(), optax.add_decayed_weights(weight_decay)))

    def mesh_for(x: Any) -> Mesh:
        # A network on feature vectors is too small to gain from a second device.
        return sharding.mesh_for(batch_size, most=1 if x.ndim == 2 else None)

    def fit(key: Array, train: Examples, validation: Examples) -> State:
        check_labels(train)
        check_classes(train.y)
        x, y, classes = _checked(train.x), np.asarray(train.y, np.int32), train.classes
        importance = balanced_weights(y) if class_weights and resample == "none" else np.ones(len(y), np.float32)
        start_key, order_key, step_key = jax.random.split(key, 3)
        order_seed, mesh = jax.random.key_data(order_key).tolist(), mesh_for(x)

        def rows_of(epoch: int) -> np.ndarray:
            return _batched(_epoch_rows(np.random.default_rng([*order_seed, epoch]), y, resample), batch_size)

        def assess(weights: Weights) -> list[float]:
            if not len(validation.y):
                return []
            shares = predict(weights, validation.x, classes, mesh)
            likelihood = shares[np.arange(len(shares)), validation.y].clip(1e-30)
            return [-np.log(likelihood).mean(), np.mean(shares.argmax(axis=1) == validation.y)]

        steps = len(rows_of(0))
        progress = 1000 * (np.arange(epochs * steps) + 0.5) / (epochs * steps)
        rates = learning_rate * np.broadcast_to(_SCHEDULES[schedule](progress), progress.shape)
        weights, history = train_for(classes)(
            step_key,
            initialise(start_key, x.shape[1:], classes),
            rates=rates.astype(np.float32).reshape(epochs, steps),
            rows_of=rows_of,
            batch_of=lambda rows: (x[rows], y[rows], importance[rows] * (rows >= 0)),
            assess=assess,
            mesh=mesh,
        )
        _record_curves(history)
        return {"weights": weights, "shape": np.array(x.shape[1:]), "seen": np.isin(np.arange(classes), y)}

    def apply(state: State, x: Any) -> Any:
        x, classes = _checked(x), len(state["seen"])
        if isinstance(x, jax.core.Tracer):
            shares = probabilities(state["weights"], x, classes)
        elif x.shape[1:] == (shape := tuple(state["shape"].tolist())):
            shares = predict(state["weights"], x, classes, mesh_for(x))
        else:
            raise InputError(f"This network was trained on inputs of shape {shape}, not {x.shape[1:]}.")
        shares = shares * state["seen"]
        return shares / shares.sum(axis=1, keepdims=True).clip(1e-30)

    return Stage(fit, apply)


def _checked(x: Any) -> Any:
    """Finite values in their own shape. 8-bit images stay so, to take a quarter of the memory."""
    rows = flat_rows(x)
    return (rows if rows.dtype == np.uint8 else features(rows)).reshape(np.shape(x))


def _as_float(x: Array) -> Array:
    return x / jnp.float32(255) if x.dtype == jnp.uint8 else x.astype(jnp.float32)


def _text_keys(tree: Any) -> Any:
    """NNX numbers the members of a list, and a checkpoint gives every key back as text."""
    return {str(key): _text_keys(value) for key, value in tree.items()} if isinstance(tree, dict) else tree


def _batched(rows: np.ndarray, size: int) -> np.ndarray:
    """Rows in batches, the last one filled up with -1."""
    return np.pad(rows, (0, -len(rows) % size), constant_values=-1).reshape(-1, size)


def _epoch_rows(generator: np.random.Generator, y: np.ndarray, resample: str) -> np.ndarray:
    target = _ROWS_PER_CLASS[resample]
    if target is None:
        return generator.permutation(len(y))
    labels, counts = np.unique(y, return_counts=True)
    drawn = [np.resize(generator.permutation(np.flatnonzero(y == label)), target(counts)) for label in labels]
    return generator.permutation(np.concatenate(drawn))


def _record_curves(history: np.ndarray) -> None:
    training, *held_out = history.T.tolist()
    curves = {"loss": {"x": "epoch", "lines": {"training": training}}}
    if held_out:
        curves["loss"]["lines"] = {"training": training, "validation": held_out[0]}
        curves["accuracy"] = {"x": "epoch", "lines": {"validation": held_out[1]}}
    journal.record(curves=curves)

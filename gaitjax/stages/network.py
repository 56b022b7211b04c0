"""A neural network as a stage: a classifier, or an encoder that learns by classifying."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy
from flax import nnx
from jax.sharding import Mesh
from jaxtyping import Array

from gaitjax import journal
from gaitjax.checks import check_choice, check_classes, check_labels, check_positive, features, flat_rows
from gaitjax.errors import InputError
from gaitjax.images import Augmentation
from gaitjax.models import Model, sharding
from gaitjax.models.functional import Weights, as_float, weights_of, with_weights
from gaitjax.stage import Examples, Stage, State
from gaitjax.stages.batches import batched, in_batches
from gaitjax.stages.classifier import balanced_weights
from gaitjax.stages.training import OPTIMIZERS, SCHEDULES, learning_rates, optimizer_named, trainer

_LOSSES = {
    "cross_entropy": optax.softmax_cross_entropy,
    "mse": lambda logits, targets: jnp.square(jax.nn.softmax(logits) - targets).sum(axis=1),
}
_ROWS_PER_CLASS = {"none": None, "over": np.max, "under": np.min}


def network(
    *,
    model: Model,
    output: str = "scores",
    loss: str = "cross_entropy",
    epochs: int = 50,
    batch_size: int = 32,
    optimizer: str = "adam",
    learning_rate: float = 1e-3,
    schedule: str = "constant",
    weight_decay: float = 0.0,
    class_weights: bool = True,
    resample: str = "none",
    augment: bool | None = None,
    augmentation: Augmentation | None = None,
    mirror: bool = False,
) -> Stage:
    """Train `model` and give class probabilities or, as `output`, the "features" under its last layer.

    uint8 input is scaled to [0, 1]. The `loss` "mse" is the squared error of the probabilities.
    `schedule` is one of `training.SCHEDULES`. `resample` redraws every
    class, each epoch, to the size of the largest ("over") or smallest ("under"). `augment=False` turns
    an `augmentation` off. With `mirror`, the output is the mean for an image and its mirror image.
    Validation people only draw the learning curves: the last epoch's weights are kept.
    """
    check_choice("output", output, ("scores", "features"))
    check_choice("loss", loss, _LOSSES)
    check_choice("optimizer", optimizer, OPTIMIZERS)
    check_choice("schedule", schedule, SCHEDULES)
    check_choice("resample", resample, _ROWS_PER_CLASS)
    if epochs != 0 or output == "scores":  # a pretrained network has features before any training
        check_positive("epochs", epochs, whole=True)
    check_positive("batch_size", batch_size, whole=True)
    check_positive("learning_rate", learning_rate)
    if augment and augmentation is None:
        raise InputError("augment is on, but this network has no augmentation. Give it one, such as images.jitter.")

    @jax.jit(static_argnums=(1, 2, 3))
    def drawn(key: Array, shape: tuple[int, ...], classes: int, given: tuple[str, ...]) -> Weights:
        weights = weights_of(model(shape, classes, nnx.Rngs(key)))
        return {name: member for name, member in weights.items() if name not in given}

    def initialise(key: Array, shape: tuple[int, ...], classes: int) -> Weights:
        module = nnx.eval_shape(lambda: model(shape, classes, nnx.Rngs(0)))
        if weight_decay and module.frozen:
            raise InputError("weight_decay would shrink the frozen blocks too. Set one of the two to 0.")
        published = module.published()
        if not published and not epochs:
            raise InputError("epochs=0 would leave this network's weights random. Train it for at least one.")
        return drawn(key, shape, classes, tuple(published)) | published

    @jax.jit(static_argnames="classes")
    def forward(weights: Weights, x: Array, classes: int) -> Array:
        module = with_weights(partial(model, x.shape[1:], classes), weights)
        if mirror and x.ndim < 3:
            raise InputError("mirror is for images, and this network is given flat features. Turn it off.")
        both = jnp.stack([x, x[:, :, ::-1]], axis=1).reshape(-1, *x.shape[1:]) if mirror else x
        found = module.features(as_float(both)) if output == "features" else jax.nn.softmax(module(as_float(both)))
        return found.reshape(len(x), -1, found.shape[1]).mean(axis=1)

    @cache
    def train_for(classes: int) -> Any:
        def mean_loss(weights: Weights, key: Array, batch: tuple[Array, Array, Array]) -> Array:
            x, targets, importance = as_float(batch[0]), jax.nn.one_hot(batch[1], classes), batch[2]
            keys = jax.random.split(key)
            if augmentation and (augment or augment is None):
                x = jax.vmap(augmentation)(jax.random.split(keys[0], len(x)), x)
            logits = with_weights(partial(model, x.shape[1:], classes), weights)(x, keys[1])
            return (importance * _LOSSES[loss](logits, targets)).mean()

        return trainer(mean_loss, optimizer_named(optimizer, weight_decay))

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
            return batched(_epoch_rows(np.random.default_rng([*order_seed, epoch]), y, resample), batch_size)

        def assess(weights: Weights) -> list[float]:
            if not np.isin(validation.y, y).any():  # as in identification, where every held-out class is new
                return []
            shares = in_batches(partial(forward, classes=classes), weights, validation.x, batch_size, mesh)
            if output == "features":
                last = sharding.fetched(weights["output"])
                shares = scipy.special.softmax(shares @ last["kernel"] + last["bias"], axis=1)
            likelihood = shares[np.arange(len(shares)), validation.y].clip(1e-30)
            return [-np.log(likelihood).mean(), np.mean(shares.argmax(axis=1) == validation.y)]

        weights = initialise(start_key, x.shape[1:], classes)
        if epochs:
            weights, history = train_for(classes)(
                step_key,
                weights,
                rates=learning_rates(learning_rate, schedule, epochs, len(rows_of(0))),
                rows_of=rows_of,
                batch_of=lambda rows: (x[rows], y[rows], importance[rows] * (rows >= 0)),
                assess=assess,
                mesh=mesh,
                assessed=("loss/validation", "accuracy/validation"),
            )
            _record_curves(history)
        return {"weights": weights, "shape": np.array(x.shape[1:]), "seen": np.isin(np.arange(classes), y)}

    def apply(state: State, x: Any) -> Any:
        x, function = _checked(x), partial(forward, classes=len(state["seen"]))
        if isinstance(x, jax.core.Tracer):
            found = function(state["weights"], x)
        elif x.shape[1:] == (shape := tuple(state["shape"].tolist())):
            found = in_batches(function, state["weights"], x, batch_size, mesh_for(x))
        else:
            raise InputError(f"This network was trained on inputs of shape {shape}, not {x.shape[1:]}.")
        if output == "features":
            return found
        shares = found * state["seen"]
        return shares / shares.sum(axis=1, keepdims=True).clip(1e-30)

    return Stage(fit, apply)


def _checked(x: Any) -> Any:
    """Finite values in their own shape. 8-bit images stay so, to take a quarter of the memory."""
    rows = flat_rows(x)
    return (rows if rows.dtype == np.uint8 else features(rows)).reshape(np.shape(x))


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

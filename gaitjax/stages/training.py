"""The one training loop: epochs of optimiser steps that a kill interrupts but does not change."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from gaitjax import checkpoints, hosts, journal
from gaitjax.errors import InputError
from gaitjax.models import sharding

Weights = Any
Batch = Any
Loss = Callable[[Weights, Array, Batch], Array]
"""`loss(weights, key, batch)`."""

SCHEDULES = {
    "constant": optax.constant_schedule(1.0),
    "cosine": optax.warmup_cosine_decay_schedule(0, 1, 50, 1000),
    "linear": lambda progress: np.interp(progress, (0, 30, 300, 1000), (0, 1, 1, 0)),
    "drops": optax.piecewise_constant_schedule(1.0, {333: 0.1, 667: 0.1, 833: 0.1}),
}
"""Factors on the learning rate, by thousandths of the training."""

OPTIMIZERS = ("adam", "muon", "sgd")

_ADAM_BESIDE_MUON = 0.25
_SECONDS_BETWEEN_CHECKPOINTS = 15.0
_ACCELERATOR_STEPS_PER_CALL = 16  # a small network's step is shorter there than a call from Python


class Trained(NamedTuple):
    """The last weights, and for each epoch the mean training loss followed by what `assess` returned."""

    weights: Weights
    history: np.ndarray


def optimizer_named(name: str, weight_decay: float) -> optax.GradientTransformation:
    """One of `OPTIMIZERS`, without its learning rate. SGD has a momentum of 0.9.

    Muon takes convolutions and stacks of matrices, and leaves the rest to Adam.
    """
    if name == "sgd":
        return optax.chain(optax.add_decayed_weights(weight_decay), optax.trace(0.9))
    if name == "adam":
        return optax.chain(optax.scale_by_adam(), optax.add_decayed_weights(weight_decay))

    def as_matrix(array: Array) -> optax.contrib.MuonDimensionNumbers | None:
        inputs = {3: (1,), 4: (0, 1, 2)}.get(array.ndim)
        return optax.contrib.MuonDimensionNumbers(inputs, array.ndim - 1) if inputs else None

    return optax.contrib.muon(
        -1.0,  # undoes the change of sign that a learning rate brings
        weight_decay=weight_decay,
        adam_weight_decay=weight_decay,
        adam_b2=0.99,
        adam_learning_rate=-_ADAM_BESIDE_MUON,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=lambda weights: jax.tree.map(as_matrix, weights),
    )


def learning_rates(peak: float, schedule: str, epochs: int, steps: int) -> np.ndarray:
    """One rate a step, as (epochs, steps)."""
    progress = 1000 * (np.arange(epochs * steps) + 0.5) / (epochs * steps)
    rates = peak * np.broadcast_to(SCHEDULES[schedule](progress), progress.shape)
    return rates.astype(np.float32).reshape(epochs, steps)


def trainer(loss: Loss, optimizer: optax.GradientTransformation) -> Callable[..., Trained]:
    """Compile once, train many times. The optimiser leaves out the learning rate, which `train` supplies."""

    def step(carried: tuple, inputs: tuple) -> tuple[tuple, Array]:
        (weights, moments, key), (number, rate, batch) = carried, inputs
        value, gradients = jax.value_and_grad(loss)(weights, jax.random.fold_in(key, number), batch)
        updates, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, optax.tree.scale(-rate, updates)), moments, key), value

    @jax.jit(donate_argnums=0)
    def advance(state: tuple, key: Array, inputs: tuple) -> tuple[tuple, Array]:
        # A single step is unrolled: inside a loop, XLA's gradient of a convolution is ten times slower on a CPU.
        (weights, moments, _), values = jax.lax.scan(step, (*state, key), inputs, unroll=len(inputs[0]) == 1)
        return (weights, moments), values

    def train(
        key: Array,
        weights: Weights,
        *,
        rates: np.ndarray,
        rows_of: Callable[[int], np.ndarray],
        batch_of: Callable[[np.ndarray], Batch],
        assess: Callable[[Weights], list[float]],
        mesh: Mesh,
        assessed: Sequence[str] = (),
    ) -> Trained:
        """`rates` is (epochs, steps), `rows_of(epoch)` is (steps, batch), and `batch_of` looks such rows up.

        `assessed` names what `assess` returns, for TensorBoard. Every process draws the same rows.
        """
        epochs, steps = rates.shape
        state, history = _resume(journal.folder(), (weights, optimizer.init(weights)))
        state = sharding.put(state, sharding.placement(mesh, state))
        by_step = NamedSharding(mesh, PartitionSpec(None, sharding.AXIS))
        together = 1 if jax.default_backend() == "cpu" else _ACCELERATOR_STEPS_PER_CALL
        whole = steps - steps % together
        calls = [*np.arange(whole).reshape(-1, together), *np.arange(whole, steps)[:, None]]
        remaining, saved_at = range(len(history), epochs), time.monotonic()
        feed = (
            (epoch * steps + call, rates[epoch, call], sharding.put(batch_of(rows[call]), by_step))
            for epoch, rows in zip(remaining, _one_ahead(rows_of, remaining), strict=True)
            for call in calls
        )
        with journal.progress(epochs * steps, "step", len(history) * steps) as bar, journal.live_curves() as add_point:

            def plot(epoch: int) -> None:
                values = dict(zip(("loss/training", *assessed), history[epoch], strict=False))
                add_point((epoch + 1) * steps, values | {"learning_rate": rates[epoch, -1]})

            for epoch in range(len(history)):
                plot(epoch)
            inputs = next(feed, None)
            for epoch in remaining:
                values = []
                for call in calls:
                    with jax.set_mesh(mesh):
                        state, value = advance(state, key, inputs)
                    values.append(value)
                    inputs = next(feed, None)  # sent while the device works, across the end of an epoch too
                    jax.block_until_ready(values[-2:-1])  # stay one call ahead of the device, and no more
                    bar.update(len(call))
                mean = float(np.concatenate(sharding.fetched(values)).mean())
                if not np.isfinite(mean):
                    raise InputError(f"The loss became {mean} in epoch {epoch + 1}. Lower learning_rate.")
                history.append([mean, *assess(state[0])])
                if not np.isfinite(history[-1]).all():
                    raise InputError(f"The last step of epoch {epoch + 1} diverged. Lower learning_rate.")
                plot(epoch)
                if epoch + 1 < epochs and hosts.from_first(partial(_checkpoint_is_due, saved_at)):
                    _checkpoint(journal.folder(), state, history)
                    saved_at = time.monotonic()
        return Trained(sharding.fetched(state[0]), np.array(history))

    return train


def _one_ahead(rows_of: Callable[[int], np.ndarray], epochs: range) -> Iterator[np.ndarray]:
    """Each epoch's rows, drawn during the epoch before: an accelerator would finish its queue and wait for them."""
    with ThreadPoolExecutor(1) as pool:
        drawing = [pool.submit(rows_of, epoch) for epoch in epochs[:1]]
        for epoch in epochs:
            if epoch + 1 in epochs:
                drawing.append(pool.submit(rows_of, epoch + 1))
            yield drawing.pop(0).result()


def _checkpoint_is_due(saved_at: float) -> bool:
    return time.monotonic() - saved_at >= _SECONDS_BETWEEN_CHECKPOINTS


def _checkpoint(folder: Path | None, state: tuple, history: list[list[float]]) -> None:
    """Whole arrays are saved, so that any number of devices can go on from them."""

    def save(folder: Path, leaves: dict[str, np.ndarray]) -> None:
        older = list(folder.glob("epoch_*"))
        checkpoints.save(folder / f"epoch_{len(history):06d}", {"leaves": leaves, "history": np.array(history)})
        for path in older:
            shutil.rmtree(path, ignore_errors=True)

    if folder:
        leaves = {str(index): leaf for index, leaf in enumerate(jax.tree.leaves(state))}
        hosts.from_first(partial(save, folder, sharding.fetched(leaves)))


def _resume(folder: Path | None, state: tuple) -> tuple[tuple, list[list[float]]]:
    def latest() -> dict[str, Any] | None:
        complete = sorted(folder.glob("epoch_" + "[0-9]" * 6)) if folder else []
        return checkpoints.load(complete[-1]) if complete else None

    if (saved := hosts.from_first(latest)) is None:
        return state, []
    leaves = [saved["leaves"][str(index)] for index in range(len(saved["leaves"]))]
    return jax.tree.unflatten(jax.tree.structure(state), leaves), saved["history"].tolist()

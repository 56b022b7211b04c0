"""The error of a classifier on held-out people, for many feature subsets at once.

The subsets are dealt out to the processes, and by each to its devices. Every device holds all the rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float, Int

from gaitjax import hosts
from gaitjax.checks import check_factorised, check_positive
from gaitjax.errors import InputError
from gaitjax.models.sharding import AXIS
from gaitjax.numerics import linalg
from gaitjax.numerics.linalg import inner, matmul
from gaitjax.stage import Examples
from gaitjax.stages.incremental_knn import IncrementalKnn
from gaitjax.stages.kelm import GRAM_EXPONENT, kelm_scores, kernel_matrix
from gaitjax.stages.ridge import one_hot
from gaitjax.stages.seeds import generator

Errors = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""`errors(masks, ceilings)`: each mask's error rate. One that is above its ceiling may be given as infinity."""

_VALUES_AT_ONCE = 2**27
_MOST_KELM_ROWS = 20_000


def check_fitness_settings(neighbours: int, max_rows: int | None) -> None:
    """The settings that every selection stage shares are positive whole numbers."""
    check_positive("neighbours", neighbours, whole=True)
    if max_rows is not None:
        check_positive("max_rows", max_rows, whole=True)


def references_and_queries(
    key: jax.Array, train: Examples, validation: Examples, max_rows: int | None = None
) -> tuple[Examples, Examples]:
    """The rows that a fitness classifier learns from and those it is scored on, centred on the former.

    Without validation rows, a third of the people in `train` stand in for them. If their classes are all new, as
    in identification, the later half of each one's rows are matched against the earlier, which keeps the
    frames of a walk on one side.
    """
    random = generator(key)
    if not len(validation.y):
        held = _a_third_of_people(random, train)
        train, validation = train.take(~held), train.take(held)
    if len(validation.y) and not np.isin(validation.y, train.y).any():
        order = np.argsort(validation.y, kind="stable")
        start, stop = (np.searchsorted(validation.y[order], validation.y[order], side) for side in ("left", "right"))
        later = 2 * np.arange(len(order)) >= start + stop
        train, validation = (validation.take(np.sort(order[half])) for half in (~later, later))
    if not len(validation.y) or len(np.unique(train.y)) < 2:
        raise InputError(
            "There are too few people or rows to score subsets on held-out people: that leaves only one class to "
            "learn, or nothing to score. Give more people, with at least two rows for each class."
        )
    if max_rows:
        train, validation = (
            rows.take(np.sort(random.permutation(len(rows.y))[:max_rows])) for rows in (train, validation)
        )
    # A power of two rescales without rounding, so that no squared distance overflows.
    scale = np.float32(2.0 ** -max(np.frexp(max(np.abs(train.x).max(), np.abs(validation.x).max()))[1], -120))
    centre = (train.x * scale).mean(axis=0, dtype=np.float64).astype(np.float32)
    return train._replace(x=train.x * scale - centre), validation._replace(x=validation.x * scale - centre)


def _a_third_of_people(random: np.random.Generator, rows: Examples) -> Bool[np.ndarray, " rows"]:
    people, first_rows = np.unique(rows.subjects, return_index=True)
    # Taking every third person in class order keeps the classes' shares.
    order = np.lexsort((random.random(len(people)), random.random(rows.classes)[rows.y[first_rows]]))
    return np.isin(rows.subjects, people[order[1::3]])


def knn_errors(references: Examples, queries: Examples, neighbours: int, incremental: bool | None = None) -> Errors:
    """The k-NN error. By default a CPU computes it incrementally, and an accelerator in batches."""
    neighbours = min(neighbours, len(references.y))
    # Both forms then give a tie in distance to the lowest class.
    references = references.take(np.argsort(references.y, kind="stable"))
    if not linalg.accelerated() if incremental is None else incremental:
        return partial(hosts.dealt, IncrementalKnn(references, queries, neighbours))
    size = max(1, _VALUES_AT_ONCE // len(references.y))
    blocks = [(queries.x[at : at + size], queries.y[at : at + size]) for at in range(0, len(queries.y), size)]
    mesh = _population_mesh()
    known, blocks = jax.device_put(((references.x, references.y), blocks), NamedSharding(mesh, PartitionSpec()))

    def errors(masks: np.ndarray, ceilings: np.ndarray) -> Any:
        counts = [_over_devices(knn_mistakes, mesh, masks, (*known, *block), neighbours) for block in blocks]
        return sum(counts) / len(queries.y)

    return partial(hosts.dealt, errors)


@jax.jit(static_argnames="neighbours")
def knn_mistakes(
    masks: Bool[Array, "masks features"],
    references: Float[Array, "references features"],
    reference_labels: Int[Array, " references"],
    queries: Float[Array, "queries features"],
    query_labels: Int[Array, " queries"],
    neighbours: int,
) -> Int[Array, " masks"]:
    """How many queries k-NN gets wrong under each mask. A tied vote goes to the lowest class."""

    def mistakes(mask: Array) -> Array:
        # q.r - |r|^2 / 2 is largest for the nearest. Only queries are masked, so a batch is one matrix product.
        nearness = inner(queries * mask, references) - matmul(references**2 / 2, mask[:, None].astype(queries.dtype)).T
        nearest = nearness.argmax(axis=1)[:, None] if neighbours == 1 else jax.lax.top_k(nearness, neighbours)[1]
        votes = reference_labels[nearest]
        support = (votes[:, :, None] == votes[:, None]).sum(axis=2)
        winners = jnp.where(support == support.max(axis=1, keepdims=True), votes, reference_labels.max()).min(axis=1)
        return jnp.sum(winners != query_labels)

    return _map_in_batches(mistakes, masks, len(queries) * (len(references) + masks.shape[1]))


def kelm_errors(references: Examples, queries: Examples, C: float) -> Errors:
    """The error of an RBF KELM whose gamma is one over the summed variance of the selected features."""
    if (rows := max(len(references.y), len(queries.y))) > _MOST_KELM_ROWS:
        raise InputError(f'KELM fitness is too large for {rows} rows. Set max_rows=4000, or use fitness="knn".')
    classes, labels = np.unique(references.y, return_inverse=True)
    targets = one_hot(labels, len(classes))
    mesh = _population_mesh()
    arrays = (references.x, targets, classes, queries.x, queries.y, np.float32(C))
    arrays = jax.device_put(arrays, NamedSharding(mesh, PartitionSpec()))

    def errors(masks: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
        mistakes = np.asarray(hosts.dealt(lambda own: _over_devices(_kelm_mistakes, mesh, own, arrays), masks), float)
        check_factorised(mistakes, "Lower C.")
        return mistakes / len(queries.y)

    return errors


@jax.jit
def _kelm_mistakes(
    masks: Array, references: Array, targets: Array, classes: Array, queries: Array, query_labels: Array, C: float
) -> Float[Array, " masks"]:
    def mistakes(mask: Array) -> Array:
        variance = jnp.sum(references.var(axis=0) * mask)
        gamma = 1 / jnp.where(variance > 0, variance, 1)
        gram = kernel_matrix(references * mask, references * mask, "rbf", gamma, least_exponent=GRAM_EXPONENT)
        cross = kernel_matrix(queries * mask, references * mask, "rbf", gamma)
        scores = kelm_scores(gram, cross, targets, C)
        return jnp.where(jnp.isfinite(scores).all(), jnp.sum(classes[scores.argmax(axis=1)] != query_labels), jnp.nan)

    return _map_in_batches(mistakes, masks, len(references) * (len(references) + len(queries) + masks.shape[1]))


def _population_mesh() -> Mesh:
    # One CPU device already multiplies on every core, and each further one would need matrices of its own.
    return Mesh(np.array(jax.local_devices()[: None if linalg.accelerated() else 1]), (AXIS,))


def _over_devices(mistakes: Callable[..., Array], mesh: Mesh, masks: Any, arrays: tuple, *settings: int) -> Any:
    """`mistakes(masks, *arrays, *settings)`, with an equal share of the masks on each device."""
    xp = masks.__array_namespace__()  # JAX's under a trace, so that a whole selection can be one program
    filled = xp.pad(masks, ((0, -len(masks) % mesh.size), (0, 0)), mode="edge")
    return xp.asarray(_sharded(mistakes, mesh, filled, arrays, settings))[: len(masks)]


@jax.jit(static_argnames=("mistakes", "mesh", "settings"))
def _sharded(mistakes: Callable[..., Array], mesh: Mesh, masks: Array, arrays: tuple, settings: tuple) -> Array:
    def share(masks: Array, arrays: tuple) -> Array:
        return mistakes(masks, *arrays, *settings)

    rows, whole = PartitionSpec(AXIS), PartitionSpec()
    return jax.shard_map(share, mesh=mesh, in_specs=(rows, whole), out_specs=rows, check_vma=False)(masks, arrays)


def _map_in_batches(function: Callable[[Array], Array], masks: Array, values_a_mask: int) -> Array:
    # A CPU gains nothing from a batch, and a size that divides the population compiles once.
    most = 1 if jax.default_backend() == "cpu" else max(1, 4 * _VALUES_AT_ONCE // values_a_mask)
    size = max(size for size in range(1, min(most, len(masks)) + 1) if len(masks) % size == 0)
    return jax.lax.map(function, masks, batch_size=size if size > 1 else None)

"""gaitjax's entries through Python. Each returns what its peer does, so that the two can be compared."""

from collections.abc import Callable
from pathlib import Path

import inputs
import jax
import numpy as np
from flax import nnx
from inputs import Rows
from jax.sharding import NamedSharding, PartitionSpec

from gaitjax import images, models, runtime, stages
from gaitjax.data.builder import GaitWalks
from gaitjax.data.catalog import Catalog
from gaitjax.data.energy import Recipe, energy_images
from gaitjax.evaluation.identification import Walks, cross_view, summarise
from gaitjax.evaluation.matchers import by_distance
from gaitjax.models import backbones, sharding
from gaitjax.sklearn import ELMClassifier, KELMClassifier, SwarmSelector
from gaitjax.stage import Examples, Stage
from gaitjax.stages.engmwce import class_information, quantile_bins

runtime.configure()


def fused_images(catalog: Catalog, cache: Path, count: int, from_disk: bool) -> Callable:
    prepared = GaitWalks(catalog, size=64, data_dir=cache).prepare()
    held = [] if from_disk else list(prepared.records(range(count)))
    return lambda: energy_images(held or prepared.records(range(count)), count, Recipe()).images[:100]


def age_cnn(count: int, training: bool) -> Callable:
    x, y = inputs.grey_images(count)
    stage = stages.network(model=models.age_cnn(), epochs=1, batch_size=inputs.BATCH)
    return _network(stage, Examples(x, y, y, inputs.AGE_GROUPS), None if training else x)


def strip_network(count: int, training: bool) -> Callable:
    clips, person = inputs.clips(inputs.PEOPLE * 8 if training else count)
    x = np.stack([images.pack(clip) for clip in clips])
    steps = count if training else 1
    stage = stages.embedding(model=models.strip_net(), steps=steps, augmentation=images.disturb(), mirror=True)
    return _network(stage, Examples(x, person, person, person.max() + 1), None if training else x)


def backbone(name: str, shape: tuple[int, ...], training: bool) -> Callable:
    graph, shapes = nnx.split(nnx.eval_shape(lambda: backbones.backbone(name, shape[2:], nnx.Rngs(0))))
    random, mesh = np.random.default_rng(0), sharding.mesh_for(shape[1])

    def drawn(array: jax.ShapeDtypeStruct) -> np.ndarray:
        return random.standard_normal(array.shape, np.float32) / np.float32(np.prod(array.shape[:-1]) ** 0.5)

    def features(state: nnx.State, x: jax.Array) -> jax.Array:
        return nnx.merge(graph, state)(x)

    state = jax.device_put(jax.tree.map(drawn, shapes), sharding.placement(mesh, shapes))
    batches = jax.device_put(list(inputs.colour_batches(shape)), NamedSharding(mesh, PartitionSpec(sharding.AXIS)))
    program = jax.jit(jax.grad(lambda state, x: (features(state, x) ** 2).mean()) if training else features)

    def run() -> None:
        with jax.set_mesh(mesh):
            for batch in batches:
                jax.block_until_ready(program(state, batch))

    return run


def selection(algorithm: str, iterations: int, train: Rows, validation: Rows) -> Callable:
    stage = stages.swarm_selection(algorithm=algorithm, population=inputs.POPULATION, iterations=iterations)
    return lambda: _fitted(stage, train, validation)["curve"][-1]


def selector(algorithm: str, iterations: int, train: Rows, validation: Rows) -> Callable:
    """It holds out a third of the people itself."""
    x, y, groups = map(np.concatenate, zip(train, validation, strict=True))
    return lambda: SwarmSelector(algorithm, inputs.POPULATION, iterations, 0).fit(x, y, groups).cost_


def information(train: Rows) -> Callable:
    return lambda: class_information(quantile_bins(train.x, 8), train.y)


def kelm(train: Rows, test: Rows, validation: Rows | None = None, C: float | list[float] = 10.0) -> Callable:
    return _classifier(stages.kelm(C=C, gamma=inputs.gamma_for(train)), train, test, validation)


def kelm_estimator(train: Rows, test: Rows) -> Callable:
    model = KELMClassifier(C=10.0, gamma=inputs.gamma_for(train))
    return lambda: model.fit(train.x, train.y).score(test.x, test.y)


def elm(train: Rows, test: Rows) -> Callable:
    return _classifier(stages.elm(hidden=inputs.ELM_UNITS, C=0.01), train, test)


def elm_estimator(train: Rows, test: Rows) -> Callable:
    return lambda: ELMClassifier(inputs.ELM_UNITS, 0.01).fit(train.x, train.y).score(test.x, test.y)


def cca(train: Rows, count: int, components: int) -> Callable:
    views = dict(zip("abc", inputs.bands(train.x, count), strict=False))
    factory = stages.cca if count == 2 else stages.mcca
    stage = factory(components=components, shrinkage=inputs.SHRINKAGE, combine="concatenate")

    def run() -> float:
        fused = stage.apply(_fitted(stage, train._replace(x=views)), views)
        return abs(np.corrcoef(fused[:, 0], fused[:, components])[0, 1])

    return run


def cross_view_figures(people: int) -> Callable:
    gallery, probes, *labels = inputs.embeddings(people)

    def run() -> list[float | None]:
        summary = summarise(cross_view(by_distance(), Walks(gallery, *labels), Walks(probes, *labels)))
        return [summary.rank[1], summary.mean_average_precision, summary.equal_error_rate]

    return run


def _fitted(stage: Stage, train: Rows, validation: Rows | None = None) -> dict:
    examples = Examples(*train, 3)
    return stage.fit(jax.random.key(0), examples, Examples(*validation, 3) if validation else examples.take(slice(0)))


def _classifier(stage: Stage, train: Rows, test: Rows, validation: Rows | None = None) -> Callable:
    return lambda: np.mean(stage.apply(_fitted(stage, train, validation), test.x).argmax(axis=1) == test.y)


def _network(stage: Stage, train: Examples, x: np.ndarray | None) -> Callable:
    """Training or, given `x`, inference. Either gives the number of weights."""

    def fit(examples: Examples) -> dict:
        return stage.fit(jax.random.key(0), examples, examples.take(slice(0)))

    def count(state: dict) -> int:
        return sum(each.size for each in jax.tree.leaves(state) if each.dtype == np.float32)

    if x is None:
        return lambda: count(fit(train))
    state = fit(train.take(slice(128)))

    def apply() -> int:
        stage.apply(state, x)
        return count(state)

    return apply

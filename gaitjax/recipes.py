"""What the configs have in common: the fusion papers' backbones, the strip network's tasks, and the ablations."""

from typing import Any

from ml_collections import ConfigDict

from gaitjax import images, models, search, stages
from gaitjax.config import base, check_size
from gaitjax.evaluation.matchers import by_distance
from gaitjax.parts import in_turn, part, side_by_side

_ON_TWO_CORES: dict[str, dict[str, Any]] = {
    "vgg16": {"height": 64, "frozen": 2, "epochs": 2, "learning_rate": 1e-4, "mirror": False},
    "mobilenet_v2": {"height": 96, "frozen": 0, "epochs": 2, "learning_rate": 3e-4},
    "efficientnet_b0": {"height": 96, "frozen": 0, "epochs": 2, "learning_rate": 3e-4},
}
_SMALLEST = {"height": 48, "frozen": 0, "epochs": 0}
_QUICK_STRIPS = {"frames": 4, "frame_channels": 32, "channels": 32, "width": 32, "windows": 2}

Variants = dict[str, dict[str, Any]]
"""One ablation: each variant's overrides, by its name."""


def deep_features(name: str, size: str, **backbones: str) -> tuple[ConfigDict, ConfigDict]:
    """A config for walking condition with no encoder or head yet, and its backbones side by side.

    `backbones` maps each of the paper's networks to the one that the `:cpu` recipe uses for it.
    """
    check_size(size, "cpu", "quick")
    config = base(name, task="condition")
    config.data.min_frames = 1  # published figures on CASIA-B count every walk
    config.images.update(kind="energies" if size else "frames", width=44, cycles=3 * (size != "quick"))
    config.protocol.validation_share = 0.15  # selection scores every subset on these people
    config.stepwise = True
    config.simulated.update(people=40, views=("054", "090"), sequences=("nm-01", "nm-02", "bg-01", "cl-01"), frames=32)

    branches, demonstration = {}, {}
    for paper, used in backbones.items():
        branches[paper] = part(
            stages.network,
            model=part(models.pretrained, name=paper),
            output="features",
            epochs=10,
            learning_rate=1e-4,
            schedule="cosine",
            class_weights=False,
            augment=True,
            # Scaling or moving a silhouette hides the thickness that gives a coat away.
            augmentation=part(images.jitter, degrees=0.0, zoom=0.0, shift=0.0),
            mirror=True,
        )
        small = _resized(paper, used, **_ON_TWO_CORES[used])
        demonstration[paper] = small
        if size:
            branches[paper].update(small if size == "cpu" else _resized(paper, "mobilenet_v2", **_SMALLEST))
    if size == "quick":
        config.data.people = 16
    else:
        config.demonstration = {"images": {"kind": "energies"}, "encoder": {"backbones": demonstration}}
    return config, side_by_side(**branches)


def identity(name: str, size: str, **settings: Any) -> tuple[ConfigDict, ConfigDict]:
    """A config that matches people across views, and its encoder: the strip network, unless `settings` differ."""
    check_size(size, "hour", "cpu", "quick")
    config = base(name, task="identity")
    config.data.min_frames = 1  # published figures count every walk
    config.images.update(kind="clips", frames=96, width=44, moments=False)
    config.protocol.update(test_share=0.4, validation_share=0.0)
    own = {"model": part(models.strip_net), "augmentation": part(images.disturb), "mirror": True}
    network = part(stages.embedding, **own | settings)
    config.encoder = in_turn(network=network)
    config.heads = side_by_side(parts=part(by_distance, metric="parts"))
    config.simulated.update(people=80, views=("036", "090", "144"), sequences=("nm-01", "nm-02", "bg-01", "cl-01"))
    if size == "quick":
        config.data.people = config.simulated.people = 24
        config.images.frames = 64
        network.update(steps=150, people=8, builds=1)
        network.model.update({} if "model" in settings else _QUICK_STRIPS)
    return config, network


def years(name: str, size: str) -> tuple[ConfigDict, ConfigDict]:
    """A config for age in years and sex, and its head: the strip network."""
    check_size(size, "cpu", "quick")
    config = base(name, task="years")
    config.images.update(kind="clips", frames=64, width=44, moments=False)
    network = part(stages.age_and_sex, model=part(models.strip_net), augmentation=part(images.disturb))
    config.heads = side_by_side(network=network)
    config.simulated.update(people=4000, views=("090",), sequences=("nm-01",))
    config.protocol.update(test_share=0.3, validation_share=0.2)
    if size == "quick":
        config.data.people = config.simulated.people = 400
        network.update(steps=150, batch_size=32)
        network.model.update(_QUICK_STRIPS)
    return config, network


def identity_training() -> dict[str, Variants]:
    """The choices behind `encoder.network` of `identity`, each as an ablation."""
    choices = {"loss": ("contrastive", "triplet"), "builds": (1, 5), "balance_conditions": (True, False)}
    return {key: {str(value): {f"encoder.network.{key}": value} for value in values} for key, values in choices.items()}


def energy_images() -> Variants:
    """From the GEI to the age paper's image, one ingredient at a time: the edge, AFDEI, the Hu moments."""
    plain = {kind: {"images.kind": kind, "images.moments": False} for kind in ("afdei", "gei", "gei_edge", "cei")}
    return plain | {"cei_hu": {"images.kind": "cei", "images.moments": True}}


def single_views(config: ConfigDict, *usual: str) -> Variants:
    """Each view alone, of those that the config chooses or simulates, or else of the dataset's `usual` ones."""
    views = config.data.views or (usual if config.data.path else config.simulated.views)
    return {view: {"data.views": (view,)} for view in views if len(views) > 1}


def class_weights(network: str) -> Variants:
    """The `network` under such a key as "heads.cnn", with and without its class weights."""
    return {name: {f"{network}.class_weights": name == "on"} for name in ("on", "off")}


def fusion_stages(config: ConfigDict) -> Variants:
    """Each backbone alone, the two joined plainly, fused, and the whole system with its selection."""
    backbones, unselected = config.encoder.backbones, ("backbones", "fuse")
    alone: Variants = {}
    for name in backbones.order:
        substitute = backbones[name].model.substitute
        alone[f"{substitute}_for_{name}" if substitute else name] = {
            "encoder.backbones": in_turn(**{name: backbones[name]}),
            "encoder.order": ("backbones",),
        }
    return alone | {
        "concatenated": {"encoder.fuse": part(stages.concatenate), "encoder.order": unselected},
        "fused": {"encoder.order": unselected},
        "selected": {"encoder.order": config.encoder.order},
    }


def swarms(config: ConfigDict) -> Variants:
    """Every search as `encoder.select`, each with as many evaluations as the config's own."""
    select = config.encoder.select
    size = {name: select[name] for name in ("population", "iterations", "evaluations")}
    equal_work = {"encoder.select.evaluations": search.budget(select.algorithm, **size)}
    return {
        name: {"encoder.select.algorithm": name} | (equal_work if name != select.algorithm else {})
        for name in search.ALGORITHMS
    }


def thresholds() -> Variants:
    """Where `encoder.select` cuts a position into kept and dropped features: the MRFO paper's five values."""
    return {str(value): {"encoder.select.threshold": value} for value in (0.3, 0.4, 0.5, 0.6, "mean")}


def compared_classifiers() -> dict[str, ConfigDict]:
    """The classifiers that the fusion papers set beside their own."""
    networks = {
        name: part(stages.network, model=part(models.perceptron, hidden=hidden), epochs=30, schedule="cosine")
        for name, hidden in {"narrow": (10,), "two_layer": (10, 10), "three_layer": (10, 10, 10)}.items()
    }
    borrowed = {name: part(stages.scikit, name=name) for name in ("svm", "tree", "forest", "naive_bayes")}
    return {"kelm": part(stages.kelm), "elm": part(stages.elm), "knn": part(stages.knn), **networks, **borrowed}


def classifiers(config: ConfigDict) -> Variants:
    """Each of `compared_classifiers` as the head. Where the config has one of that name, its settings are kept."""
    return {
        name: {"heads.order": (name,)} if name in config.heads else {"heads": side_by_side(**{name: head})}
        for name, head in compared_classifiers().items()
    }


def kernels() -> Variants:
    """Each kernel of `heads.kelm`."""
    return {name: {"heads.order": ("kelm",), "heads.kelm.kernel": name} for name in ("linear", "polynomial", "rbf")}


def _resized(paper: str, used: str, height: int, frozen: int, **training: Any) -> dict[str, Any]:
    return {"model": {"substitute": used * (used != paper), "height": height, "frozen": frozen}, **training}

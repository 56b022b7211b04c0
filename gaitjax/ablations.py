"""The ablations that several configs declare. A config reaches them through `gaitjax.recipes`."""

from typing import Any

from ml_collections import ConfigDict

from gaitjax import models, search, stages
from gaitjax.parts import in_turn, part, side_by_side

Variants = dict[str, dict[str, Any]]
"""One ablation: each variant's overrides, by its name."""


def identity_training() -> dict[str, Variants]:
    """The choices behind `encoder.network` of `recipes.identity`, each as an ablation."""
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
    """The classifiers that the fusion papers set beside their own. None weighs the classes, so all aim at accuracy."""
    training = {"epochs": 30, "schedule": "cosine", "class_weights": False}
    networks = {
        name: part(stages.network, model=part(models.perceptron, hidden=hidden), **training)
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

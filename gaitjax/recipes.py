"""What a config starts from: the fusion papers' backbones, or one of the strip network's tasks.

It also offers `gaitjax.ablations`, so that a config needs one import for all that it shares with others.
"""

from typing import Any

from ml_collections import ConfigDict

from gaitjax import images, models, stages
from gaitjax.ablations import (
    class_weights,
    classifiers,
    compared_classifiers,
    energy_images,
    fusion_stages,
    identity_training,
    kernels,
    single_views,
    swarms,
    thresholds,
)
from gaitjax.config import base, check_size
from gaitjax.evaluation.matchers import by_distance
from gaitjax.parts import in_turn, part, side_by_side

__all__ = [
    "class_weights",
    "classifiers",
    "compared_classifiers",
    "deep_features",
    "energy_images",
    "fusion_stages",
    "identity",
    "identity_training",
    "kernels",
    "single_views",
    "swarms",
    "thresholds",
    "years",
]

_ON_TWO_CORES: dict[str, dict[str, Any]] = {
    "vgg16": {"height": 64, "frozen": 2, "epochs": 2, "learning_rate": 1e-4, "mirror": False},
    "mobilenet_v2": {"height": 96, "frozen": 0, "epochs": 2, "learning_rate": 3e-4},
    "efficientnet_b0": {"height": 96, "frozen": 0, "epochs": 2, "learning_rate": 3e-4},
}
_SMALLEST = {"height": 48, "frozen": 0, "epochs": 0}
_QUICK_STRIPS = {"frames": 4, "frame_channels": 32, "channels": 32, "width": 32, "windows": 2}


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


def _resized(paper: str, used: str, height: int, frozen: int, **training: Any) -> dict[str, Any]:
    return {"model": {"substitute": used * (used != paper), "height": height, "frozen": frozen}, **training}

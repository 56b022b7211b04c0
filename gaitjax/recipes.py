"""What the three fusion papers' configs have in common: two fine-tuned backbones, at each size."""

from typing import Any

from ml_collections import ConfigDict

from gaitjax import images, models, stages
from gaitjax.config import base, check_size
from gaitjax.parts import part, side_by_side

_ON_TWO_CORES: dict[str, dict[str, Any]] = {
    "vgg16": {"height": 64, "frozen": 2, "epochs": 2, "learning_rate": 1e-4, "mirror": False},
    "mobilenet_v2": {"height": 96, "frozen": 0, "epochs": 2, "learning_rate": 3e-4},
    "efficientnet_b0": {"height": 96, "frozen": 0, "epochs": 2, "learning_rate": 3e-4},
}
_SMALLEST = {"height": 48, "frozen": 0, "epochs": 0}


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


def _resized(paper: str, used: str, height: int, frozen: int, **training: Any) -> dict[str, Any]:
    return {"model": {"substitute": used * (used != paper), "height": height, "frozen": frozen}, **training}

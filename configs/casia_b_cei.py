"""Walking condition (normal, bag, coat) from the age paper's images and CNN, on CASIA-B.

    python -m gaitjax.main --config=configs/casia_b_cei.py:cpu --config.data.path=CASIA-B

People 001-074 train and 075-124 test, with one model for all 11 views. It judges six gait cycles of each
walk, and their answers are pooled. On CASIA-A, add --config.task.name=view.

    :cpu    fewer epochs
    :quick  a small network on few people
"""

from ml_collections import ConfigDict

from gaitjax import images, models, recipes, stages
from gaitjax.config import Ablations, base, check_size
from gaitjax.parts import part, side_by_side


def get_config(size: str = "") -> ConfigDict:
    check_size(size, "cpu", "quick")
    config = base("casia_b_cei", task="condition")
    config.data.min_frames = 1  # published figures on CASIA-B count every walk
    config.images.update(size=100, width=68, cycles=6)
    config.protocol.validation_share = 0.0
    cnn = part(
        stages.network,
        model=part(models.age_cnn),
        epochs=30,
        batch_size=64,
        optimizer="muon",
        learning_rate=4e-3,
        weight_decay=0.05,
        schedule="cosine",
        class_weights=False,
        augment=True,
        augmentation=part(images.jitter, degrees=2.0, zoom=0.02, shift=0.01),
        mirror=True,
    )
    config.heads = side_by_side(cnn=cnn)
    config.simulated.update(people=100, views=("036", "090", "144"), sequences=("nm-01", "nm-02", "bg-01", "cl-01"))
    config.demonstration = {"heads": {"cnn": {"epochs": 4}}}

    if size == "cpu":
        cnn.epochs = 10
    elif size == "quick":
        config.data.people, config.simulated.people = 16, 40
        config.images.update(size=48, width=0, cycles=2)
        cnn.model.update(widths=(16, 32, 64), hidden=64)
        cnn.update(epochs=20, batch_size=16, class_weights=True)
        config.demonstration = {}
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    return {
        "images": recipes.energy_images(),
        "class_weights": recipes.class_weights("heads.cnn"),
        "views": recipes.single_views(config, "000", "090", "180") | {"a_model_each": {"protocol.per_view": True}},
    }

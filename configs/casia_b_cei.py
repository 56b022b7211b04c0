"""Walking condition (normal, bag, coat) from the age paper's images and CNN, on CASIA-B.

    python -m gaitjax.main --config=configs/casia_b_cei.py:cpu --config.data.path=CASIA-B

People 001-074 train and 075-124 test, with one model for all 11 views. On CASIA-A, add --config.task.name=view.

    :cpu    fewer epochs
    :quick  a small network on few people
"""

from ml_collections import ConfigDict

from gaitjax import images, models, stages
from gaitjax.config import base, check_size
from gaitjax.parts import part, side_by_side


def get_config(size: str = "") -> ConfigDict:
    check_size(size, "cpu", "quick")
    config = base("casia_b_cei", task="condition")
    config.data.min_frames = 1  # published figures on CASIA-B count every walk
    config.images.size = 100
    cnn = part(
        stages.network,
        model=part(models.age_cnn),
        epochs=60,
        schedule="cosine",
        augment=True,
        augmentation=part(images.jitter),
    )
    config.heads = side_by_side(cnn=cnn)
    config.simulated.update(people=100, views=("036", "090", "144"), sequences=("nm-01", "nm-02", "bg-01", "cl-01"))
    config.demonstration = {"heads": {"cnn": {"epochs": 12}}}

    if size == "cpu":
        cnn.epochs = 30
    elif size == "quick":
        config.data.people, config.images.size = 16, 48
        config.simulated.people = 40
        cnn.model.update(widths=(16, 32, 64), hidden=64)
        cnn.epochs = 10
        config.demonstration = {}
    return config

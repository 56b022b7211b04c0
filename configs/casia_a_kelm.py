"""The system of casia_b_kelm.py on CASIA-A, where the task is the direction of the walk.

    python -m gaitjax.main --config=configs/casia_a_kelm.py:cpu --config.data.path=CASIA-A

The first 12 people are for training and validation, and the other 8 test, as in the paper.

    :cpu    single frames, small inputs, and MobileNetV2 in place of AlexNet
    :quick  few people, and no fine-tuning
"""

from ml_collections import ConfigDict

from gaitjax.config import Ablations, definitions


def get_config(size: str = "") -> ConfigDict:
    config = definitions("casia_b_kelm")["get_config"](size)
    config.name, config.task.name = "casia_a_kelm", "view"
    config.data.update(views=(), people=0)
    config.images.kind = "frames"
    config.simulated.update(people=20, views=("000", "045", "090"), sequences=("nm-01", "nm-02"))
    if size == "quick":
        config.images.frames = 2
    else:
        config.demonstration.images.kind = "frames"
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    return definitions("casia_b_kelm")["get_ablations"](config)

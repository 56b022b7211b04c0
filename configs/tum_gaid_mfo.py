"""The system of casia_b_mfo.py on TUM-GAID's RGB frames: normal walking, a backpack, or coated shoes.

    python -m gaitjax.main --config=configs/tum_gaid_mfo.py --config.data.path=TUMGAID

It has been run only on simulated walkers in TUM-GAID's layout.

    :cpu    four small frames a walk, and VGG-16 in place of VGG-19
    :quick  few people, no fine-tuning, and a short search
"""

from ml_collections import ConfigDict

from gaitjax.config import Ablations, definitions


def get_config(size: str = "") -> ConfigDict:
    config = definitions("casia_b_mfo")["get_config"](size)
    config.name = "tum_gaid_mfo"
    config.data.size = {"": 224, "cpu": 128, "quick": 48}[size]
    config.images.update(kind="rgb", frames=4 if size else 8)
    config.simulated.views = ("090",)
    if size != "quick":
        config.demonstration.update(data={"size": 128}, images={"kind": "rgb", "frames": 4})
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    return definitions("casia_b_mfo")["get_ablations"](config)

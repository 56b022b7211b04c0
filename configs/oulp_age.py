"""Age in years, with a 90% interval, and sex, from GEIs alone: the strip network on OULP-Age.

    python -m gaitjax.main --config=configs/oulp_age.py --config.data.path=OULP-Age

The official 31,923 people train and as many test. A tenth of the training people are kept back to calibrate the
interval. Accuracy on people is not yet measured. See docs/strip_network.md.

    :cpu    half the resolution, and fewer steps
    :quick  a small network on few people
"""

from ml_collections import ConfigDict

from gaitjax import recipes
from gaitjax.config import Ablations


def get_config(size: str = "") -> ConfigDict:
    config, network = recipes.years("oulp_age", size)
    config.images.kind = "gei"
    if size == "quick":
        return config
    config.protocol.validation_share = 0.1
    network.update(steps=10_000, batch_size=128)
    if not size:
        config.data.size, config.images.width, network.steps = 128, 88, 20_000
    small = {"data": {"size": 64}, "images": {"width": 44}, "protocol": {"validation_share": 0.2}}
    config.demonstration = small | {"heads": {"network": {"steps": 600, "batch_size": 64}}}
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    return {"strips": {str(strips): {"heads.network.model.strips": strips} for strips in (1, 4, 16)}}

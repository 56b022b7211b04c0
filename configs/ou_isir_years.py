"""Age in years, with a 90% interval, and sex: the strip network on OU-MVLP. See docs/strip_network.md.

    python -m gaitjax.main --config=configs/ou_isir_years.py --config.data.path=OUMVLP

OU-MVLP's official split, with one model for all views. A fifth of the training people are kept back to calibrate
the interval. The data can also be your own folders with a labels.csv. Accuracy on people is not yet measured.

    :cpu    the side view alone, and fewer steps
    :quick  a small network on few people
"""

from ml_collections import ConfigDict

from gaitjax import recipes
from gaitjax.config import Ablations


def get_config(size: str = "") -> ConfigDict:
    config, network = recipes.years("ou_isir_years", size)
    if size == "cpu":
        config.data.views, network.steps = ("090",), 4000
    elif not size:
        network.update(steps=30_000, batch_size=128)
    if size != "quick":
        config.demonstration = {"heads": {"network": {"steps": 600, "batch_size": 64}}}
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    return {"images": {kind: {"images.kind": kind} for kind in ("gei", "clips")}}

"""Who is walking, from any view: gaitjax's own strip network on OU-MVLP. See docs/strip_network.md.

    python -m gaitjax.main --config=configs/ou_mvlp_identity.py --config.data.path=OUMVLP

The official 5,153 people train, and the other 5,154 are matched across 14 views. The full size is for an
accelerator. These settings follow CASIA-B's, and have not been tried on the real OU-MVLP.

    :hour   2,000 people, for two cores
    :cpu    1,000 people, and fewer steps
    :quick  a small network on few people
"""

from ml_collections import ConfigDict

from gaitjax import recipes
from gaitjax.config import Ablations


def get_config(size: str = "") -> ConfigDict:
    # Thousands of real people leave no need for invented builds, and need less weight decay.
    config, network = recipes.identity("ou_mvlp_identity", size, weight_decay=0.1)
    config.images.frames = 64  # about a whole walk; all 267,000 then take 6 GB
    config.simulated.update(views=("030", "060", "090", "240"), sequences=("nm-01", "nm-02"))
    if size == "cpu":
        config.data.people, network.steps = 1000, 6000
    elif size == "hour":
        config.data.people, network.steps = 2000, 16_000
    elif not size:
        network.update(steps=100_000, people=32, walks=8)
        network.model.update(frames=28, frame_channels=128, frame_layers=1, channels=256, width=256)
    if size != "quick":
        config.demonstration = {"encoder": {"network": {"steps": 400}}}
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    return {"loss": recipes.identity_training()["loss"]}

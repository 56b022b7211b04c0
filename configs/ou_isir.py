"""Age group from combined energy images and a CNN (Al Musalhi and Celebi 2024, doi 10.18280/ts.410228).

    python -m gaitjax.main --config=configs/ou_isir.py                             simulated walkers
    python -m gaitjax.main --config=configs/ou_isir.py --config.data.path=OUMVLP   the paper's protocol

With data: 18 five-year groups, 5 folds by person, one model a view, 50 epochs. The data can also be OULP-Age,
or your own folders with a labels.csv.

    :cpu    the side view alone, 8 epochs: for a first look without an accelerator
    :quick  a small network on few people
    :leak   Eq. 9 as printed, on labels drawn at random. Its figures are invalid: see docs/age.md
"""

from ml_collections import ConfigDict

from gaitjax import images, models, recipes, stages
from gaitjax.config import Ablations, base, check_size
from gaitjax.parts import part, side_by_side


def get_config(size: str = "") -> ConfigDict:
    check_size(size, "cpu", "quick", "leak")
    config = base("ou_isir", task="age")
    config.data.size = 100
    config.protocol.update(folds=5, per_view=True)
    cnn = part(stages.network, model=part(models.age_cnn), epochs=50, augment=False, augmentation=part(images.jitter))
    config.heads = side_by_side(cnn=cnn)
    config.simulated.update(people=1500, views=("090",), sequences=("nm-01",))
    config.demonstration = {"heads": {"cnn": {"epochs": 12, "schedule": "cosine"}}}

    if size == "cpu":
        config.data.views = ("090",)
        cnn.update(epochs=8, schedule="cosine")
    elif size in ("quick", "leak"):
        config.data.update(size=48, people=800)
        config.simulated.people = 800
        config.protocol.update(folds=2, per_view=False)
        cnn.model.update(widths=(16, 32, 64), hidden=64)
        cnn.update(epochs=15, schedule="cosine")
        config.demonstration = {}
    if size == "leak":
        config.leak, config.task.name = True, "random"
        config.data.people = config.simulated.people = 1500
        cnn.epochs = 30
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    views = recipes.single_views(config, "000", "045", "090") if config.protocol.per_view else {}
    return {
        "images": recipes.energy_images(),
        "class_weights": recipes.class_weights("heads.cnn"),
        "views": views and views | {"one_model": {"protocol.per_view": False}},
    }

"""AlexNet and VGG-16, ENGMwCE on each, CCA and KELM (Khan et al. 2021, doi 10.1007/s40747-020-00244-2).

    python -m gaitjax.main --config=configs/casia_b_kelm.py:cpu --config.data.path=CASIA-B

The task is walking condition at 54 and 90 degrees. docs/papers.md shows how to ask for identity, for RGB frames
and for the paper's own split.

    :cpu    energy images, small inputs, and MobileNetV2 in place of AlexNet
    :quick  few people, and no fine-tuning
"""

from ml_collections import ConfigDict

from gaitjax import recipes, stages
from gaitjax.config import Ablations
from gaitjax.parts import in_turn, part, side_by_side
from gaitjax.stage import each


def get_config(size: str = "") -> ConfigDict:
    config, backbones = recipes.deep_features("casia_b_kelm", size, alexnet="mobilenet_v2", vgg16="vgg16")
    config.data.views = ("054", "090")
    if size == "cpu":
        config.images.cycles = 8  # two views leave time for more
    select = part(each, stage=part(stages.engmwce, max_rows=4000))
    config.encoder = in_turn(backbones=backbones, select=select, fuse=part(stages.cca))
    config.heads = side_by_side(kelm=part(stages.kelm), nearest=part(stages.knn, k=1, metric="cosine"))
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    return {
        "stages": recipes.fusion_stages(config),
        "kernels": recipes.kernels(),
        "classifiers": recipes.classifiers(config),
        "views": recipes.single_views(config, "054", "090") if config.task.name == "condition" else {},
    }

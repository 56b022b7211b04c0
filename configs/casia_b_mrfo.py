"""SqueezeNet and EfficientNet-B0, multi-set CCA, improved manta-ray selection and a narrow network ("GaitDONet").

    python -m gaitjax.main --config=configs/casia_b_mrfo.py:cpu --config.data.path=CASIA-B

The task is walking condition, over all views. docs/papers.md shows how to ask for identity, for RGB frames and for
the paper's own split.

    :cpu    energy images, small inputs, and MobileNetV2 in place of SqueezeNet
    :quick  few people, no fine-tuning, and a short search
"""

from ml_collections import ConfigDict

from gaitjax import models, recipes, stages
from gaitjax.config import Ablations
from gaitjax.parts import in_turn, part, side_by_side


def get_config(size: str = "") -> ConfigDict:
    config, backbones = recipes.deep_features(
        "casia_b_mrfo", size, squeezenet="mobilenet_v2", efficientnet_b0="efficientnet_b0"
    )
    select = part(stages.swarm_selection, algorithm="improved_mrfo", iterations=50, max_rows=3000)
    config.encoder = in_turn(backbones=backbones, fuse=part(stages.mcca), select=select)
    narrow = part(stages.network, model=part(models.perceptron), epochs=30, schedule="cosine", class_weights=False)
    config.heads = side_by_side(narrow=narrow, nearest=part(stages.knn, k=1, metric="cosine"))
    if size == "quick":
        config.data.people, config.encoder.fuse.components = 40, 48  # so few rows would overfit every direction
        select.iterations, narrow.learning_rate = 5, 1e-2
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    return {
        "stages": recipes.fusion_stages(config),
        "thresholds": recipes.thresholds(),
        "swarms": recipes.swarms(config),
        "classifiers": recipes.classifiers(config),
    }

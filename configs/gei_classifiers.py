"""The fusion papers' swarm selection and their classifiers, compared on the pixels of a small GEI.

    python -m gaitjax.main --config=configs/gei_classifiers.py --config.data.path=CASIA-B

The task is walking condition. --config.encoder.select.algorithm=mrfo changes the search,
--config.encoder.order=scale leaves it out, and --config.heads.order=kelm,svm keeps only those classifiers.

    :cpu    the same
    :quick  few people, a short search and three classifiers
"""

from ml_collections import ConfigDict

from gaitjax import recipes, stages
from gaitjax.config import Ablations, base, check_size
from gaitjax.parts import in_turn, part, side_by_side


def get_config(size: str = "") -> ConfigDict:
    check_size(size, "cpu", "quick")
    config = base("gei_classifiers", task="condition")
    config.data.min_frames = 1
    config.images.update(kind="gei", moments=False, size=32, width=22)
    config.protocol.validation_share = 0.2  # the search scores every subset on these people
    config.encoder = in_turn(scale=part(stages.standardize), select=part(stages.swarm_selection, max_rows=3000))
    config.heads = side_by_side(**recipes.compared_classifiers())
    config.simulated.update(people=100, views=("036", "090", "144"), sequences=("nm-01", "nm-02", "bg-01", "cl-01"))

    if size == "quick":
        config.data.people, config.simulated.people = 16, 40
        config.encoder.select.iterations = 10
        config.heads.order = ("kelm", "narrow", "naive_bayes")
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    swarms, classifiers = recipes.swarms(config), recipes.classifiers(config)
    return {
        "swarms": swarms | {"none": {"encoder.order": ("scale",)}},
        "thresholds": recipes.thresholds(),
        "classifiers": classifiers,
        "kernels": recipes.kernels(),
        "grid": {
            f"{swarm}_{classifier}": swarms[swarm] | classifiers[classifier]
            for swarm in ("mfo", "mrfo", "random")
            for classifier in ("kelm", "knn", "svm", "naive_bayes")
        },
    }

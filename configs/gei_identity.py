"""Cross-view identification from the gait energy image alone: the baseline that a learned model has to beat.

    python -m gaitjax.main --config=configs/gei_identity.py --config.data.path=CASIA-B

CASIA-B, OU-MVLP and TUM-GAID each get their standard people, gallery and probes. Add --config.encoder.order=lda
to match in a discriminant projection learnt from the training people.

    :cpu    the same
    :quick  few people
"""

from ml_collections import ConfigDict

from gaitjax import recipes, stages
from gaitjax.config import Ablations, base, check_size
from gaitjax.evaluation.matchers import by_distance
from gaitjax.parts import in_turn, part, side_by_side


def get_config(size: str = "") -> ConfigDict:
    check_size(size, "cpu", "quick")
    config = base("gei_identity", task="identity")
    # As the field makes its GEIs: every walk, all its frames, and columns 10 to 53 of 64.
    config.data.min_frames = 1
    config.images.update(kind="gei", moments=False, whole_cycles=False, width=44)
    config.encoder = in_turn(lda=part(stages.lda))
    config.encoder.order = ()
    config.heads = side_by_side(nearest=part(by_distance), cosine=part(by_distance, metric="cosine"))
    config.protocol.test_share = 0.4
    config.simulated.update(people=60, views=("054", "090", "126"), sequences=("nm-01", "nm-02", "bg-01", "cl-01"))

    if size == "quick":
        config.data.people = config.simulated.people = 20
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    return {
        "images": recipes.energy_images(),
        "matching": {
            "cosine": {"heads.order": ("cosine",)},
            "lda": {"encoder.order": ("lda",)},
            "lda_cosine": {"encoder.order": ("lda",), "heads.order": ("cosine",)},
        },
    }

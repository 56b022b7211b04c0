"""The parts that a config lists. Each factory returns a `gaitjax.stage.Stage`."""

from gaitjax.stages.elm import elm
from gaitjax.stages.engmwce import engmwce
from gaitjax.stages.fusion import cca, concatenate, dcca, mcca
from gaitjax.stages.kelm import kelm
from gaitjax.stages.neighbours import knn
from gaitjax.stages.network import network
from gaitjax.stages.projection import lda, standardize
from gaitjax.stages.scikit import scikit
from gaitjax.stages.selection import swarm_selection

__all__ = [
    "cca",
    "concatenate",
    "dcca",
    "elm",
    "engmwce",
    "kelm",
    "knn",
    "lda",
    "mcca",
    "network",
    "scikit",
    "standardize",
    "swarm_selection",
]

"""The parts that a config lists. Each factory returns a `gaitjax.stage.Stage`.

`kernel_matrix` and `kelm_scores` are KELM itself, as pure functions for `jit` and `vmap`.
"""

from gaitjax.stages.age_and_sex import age_and_sex
from gaitjax.stages.elm import elm
from gaitjax.stages.embedding import embedding
from gaitjax.stages.engmwce import engmwce
from gaitjax.stages.fusion import cca, concatenate, dcca, mcca
from gaitjax.stages.kelm import kelm, kelm_scores, kernel_matrix
from gaitjax.stages.neighbours import knn
from gaitjax.stages.network import network
from gaitjax.stages.projection import lda, standardize
from gaitjax.stages.scikit import scikit
from gaitjax.stages.selection import swarm_selection

__all__ = [
    "age_and_sex",
    "cca",
    "concatenate",
    "dcca",
    "elm",
    "embedding",
    "engmwce",
    "kelm",
    "kelm_scores",
    "kernel_matrix",
    "knn",
    "lda",
    "mcca",
    "network",
    "scikit",
    "standardize",
    "swarm_selection",
]

"""Flax NNX networks, each behind a factory that a config can name."""

from gaitjax.models.classifiers import Model, age_cnn, perceptron, silhouette_cnn
from gaitjax.models.residual_frames import gaitbase
from gaitjax.models.strips import strip_net
from gaitjax.models.transfer import pretrained

__all__ = ["Model", "age_cnn", "gaitbase", "perceptron", "pretrained", "silhouette_cnn", "strip_net"]

"""Flax NNX networks, each behind a factory that a config can name."""

from gaitjax.models.classifiers import Model, age_cnn, perceptron, silhouette_cnn
from gaitjax.models.transfer import pretrained

__all__ = ["Model", "age_cnn", "perceptron", "pretrained", "silhouette_cnn"]

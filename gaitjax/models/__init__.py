"""Flax NNX networks, each behind a factory that a config can name."""

from gaitjax.models.classifiers import Model, age_cnn, perceptron

__all__ = ["Model", "age_cnn", "perceptron"]

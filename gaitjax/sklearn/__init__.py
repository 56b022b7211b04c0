"""scikit-learn estimators over gaitjax's stages, for those who arrive with a feature matrix."""

from gaitjax.sklearn.classifiers import ELMClassifier, KELMClassifier
from gaitjax.sklearn.selector import SwarmSelector

__all__ = ["ELMClassifier", "KELMClassifier", "SwarmSelector"]

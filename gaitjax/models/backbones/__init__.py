"""Six ImageNet networks as feature extractors, and their published weights."""

from gaitjax.models.backbones.architectures import NAMES
from gaitjax.models.backbones.network import Backbone, backbone
from gaitjax.models.backbones.weights import imagenet_logits, pretrained

__all__ = ["NAMES", "Backbone", "backbone", "imagenet_logits", "pretrained"]

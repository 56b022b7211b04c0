"""From a fixed camera's video, or a folder of its frames, to one sequence of silhouettes a walk. Needs no JAX."""

from gaitjax.video.finding import find_walks
from gaitjax.video.sightings import Sighting
from gaitjax.video.source import is_footage
from gaitjax.video.writing import write_silhouettes

__all__ = ["Sighting", "find_walks", "is_footage", "write_silhouettes"]

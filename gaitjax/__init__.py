"""Age, walking condition and identity from how people walk, in JAX."""

__version__ = "0.1.0"

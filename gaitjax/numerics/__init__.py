"""Arithmetic that stages, evaluation and galleries share. It knows nothing of gait."""

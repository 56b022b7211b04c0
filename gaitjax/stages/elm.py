"""Extreme learning machine: a random hidden layer, and output weights found by least squares."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from gaitjax.checks import check_choice, check_positive
from gaitjax.numerics.blocks import in_blocks, mean_and_variance
from gaitjax.numerics.linalg import compiled, matmul, namespace, placed
from gaitjax.stage import Examples, Inputs, Stage, State
from gaitjax.stages.classifier import ClassWeight, Rows, all_classes, check_class_weight, folds
from gaitjax.stages.ridge import System, Weights, fit_ridge, primal
from gaitjax.stages.seeds import generator

ACTIVATIONS = ("relu", "sigmoid", "tanh")


@compiled("activation")
def hidden_layer(layer: State, x: Float[Array, "rows features"], activation: str) -> Float[Array, "rows hidden"]:
    """activation((x - centre) weights + bias)."""
    inputs = matmul(x - layer["centre"], layer["weights"]) + layer["bias"]
    xp = namespace(inputs)
    if activation == "sigmoid":
        return 0.5 + 0.5 * xp.tanh(0.5 * inputs)
    return xp.tanh(inputs) if activation == "tanh" else xp.maximum(inputs, 0)


def elm(
    *,
    hidden: int = 2048,
    activation: str = "relu",
    C: float | Sequence[float] | None = None,
    class_weight: ClassWeight = None,
) -> Stage:
    """A classifier with scores h(x) (H' H + I / C)^-1 H' Y, for any number of rows.

    The hidden weights are Gaussian, scaled so that a unit's input has a variance of about 1 on the training rows.
    `C` is a number, a list to choose from on the validation rows, or None for a list scaled to the data.
    """
    check_positive("hidden", hidden, whole=True)
    check_choice("activation", activation, ACTIVATIONS)
    check_positive("C", C)
    check_class_weight(class_weight)

    def block_scores(state: State, x: Any) -> Any:
        return matmul(hidden_layer(state["layer"], x, activation), state["weights"])

    def scores(state: State, x: Inputs) -> Any:
        return in_blocks(block_scores, state, x, len(state["layer"]["centre"]), hidden)

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        data, random = folds(train, validation), generator(key)
        mean, variance = mean_and_variance(data.train.x)
        draws = random.standard_normal((len(mean) + 1, hidden), np.float32)
        layer = placed({"centre": mean, "weights": draws[1:] / (float(variance.sum()) or 1) ** 0.5, "bias": draws[0]})

        def build(rows: Rows, weights: Weights) -> System:
            return primal(
                lambda x: hidden_layer(layer, x, activation),
                rows,
                weights,
                lambda found: {"layer": layer, "weights": found},
            )

        return fit_ridge(build, scores, data, [{}], C, class_weight)

    return Stage(fit, lambda state, x: all_classes(scores(state, x), state["columns"]))

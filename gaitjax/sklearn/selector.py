"""Swarm feature selection for people who arrive with a feature matrix."""

from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gaitjax.stage import Examples
from gaitjax.stages.selection import swarm_selection


class SwarmSelector(SelectorMixin, BaseEstimator):
    """`gaitjax.stages.selection.swarm_selection` as a scikit-learn selector, with the same settings.

    After `fit`, `support_` is the mask, `cost_` its cost, and `curve_` the best cost after each `population`
    evaluations.

    >>> x = np.random.default_rng(0).normal(size=(300, 6))
    >>> SwarmSelector(iterations=10, random_state=0).fit(x, x[:, 4] > 0).get_support(indices=True).tolist()
    [4]
    """

    def __init__(
        self,
        algorithm: str = "mfo",
        population: int = 30,
        iterations: int = 100,
        random_state: int | np.random.RandomState | None = None,
        *,
        evaluations: int | None = None,
        fitness: str = "knn",
        threshold: float | str = 0.5,
        size_weight: float = 0.01,
        neighbours: int = 1,
        C: float = 10.0,
        max_rows: int | None = None,
    ) -> None:
        self.algorithm = algorithm
        self.population = population
        self.iterations = iterations
        self.random_state = random_state
        self.evaluations = evaluations
        self.fitness = fitness
        self.threshold = threshold
        self.size_weight = size_weight
        self.neighbours = neighbours
        self.C = C
        self.max_rows = max_rows

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search on a held-out third of the `groups`, such as people. Without them, each row is its own group."""
        settings = self.get_params()
        seed = check_random_state(settings.pop("random_state")).randint(2**31 - 1)
        stage = swarm_selection(**settings)
        X, y = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(y)
        groups = np.arange(len(y)) if groups is None else column_or_1d(groups)
        check_consistent_length(y, groups)
        classes, labels = np.unique(y, return_inverse=True)
        train = Examples(X, labels, np.unique(groups, return_inverse=True)[1], len(classes))
        state = stage.fit(jax.random.key(seed), train, train.take(slice(0)))
        self.support_, self.curve_, self.cost_ = state["mask"], state["curve"], float(state["curve"][-1])
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

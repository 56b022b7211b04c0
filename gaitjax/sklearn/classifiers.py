"""KELM and ELM as scikit-learn classifiers."""

from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gaitjax.errors import InputError
from gaitjax.stage import Examples, Stage
from gaitjax.stages.elm import elm
from gaitjax.stages.kelm import kelm


class _StageClassifier(ClassifierMixin, BaseEstimator):
    """Labels of any type and scikit-learn's checks around a classifier stage, which computes in float32."""

    class_weight: Any
    random_state: Any

    def _stage(self, class_weight: tuple[float, ...] | None = None) -> Stage:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on the rows of `X`. Nothing is tuned: wrap the estimator in `GridSearchCV` for that."""
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        for name, value in self.get_params().items():
            if np.ndim(value):
                raise InputError(f"{name}={value!r} must be a single value. Choose among several with GridSearchCV.")
        classes, labels = np.unique(y, return_inverse=True)
        weights = self.class_weight and tuple(compute_class_weight(self.class_weight, classes=classes, y=y))
        key = jax.random.key(check_random_state(self.random_state).randint(2**31 - 1))
        train = Examples(X, labels, np.arange(len(labels)), len(classes))
        self.state_ = jax.device_get(self._stage(weights or None).fit(key, train, train.take(slice(0))))
        self.classes_ = classes
        return self

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "state_")
        return self._stage().apply(self.state_, validate_data(self, X, reset=False))

    def decision_function(self, X: Any) -> np.ndarray:
        """One score a class or, for two classes, the second's lead over the first."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class that scores highest."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]


class KELMClassifier(_StageClassifier):
    """Kernel extreme learning machine: `KernelRidge(alpha=1 / C)` on one-hot targets.

    `C` and `gamma` of None are scaled to the data. `coef0` is the polynomial kernel's offset. `random_state`
    matters only beyond `exact_rows` rows, where it picks the landmarks. See `gaitjax.stages.kelm`.

    >>> KELMClassifier().fit([[0, 0], [0, 1], [4, 4], [4, 5]], ["a", "a", "b", "b"]).predict([[3, 4]]).tolist()
    ['b']
    """

    def __init__(
        self,
        kernel: str = "rbf",
        C: float | None = None,
        gamma: float | None = None,
        *,
        degree: int = 3,
        coef0: float = 1.0,
        class_weight: dict | str | None = None,
        exact_rows: int = 16_384,
        landmarks: int = 4096,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.exact_rows = exact_rows
        self.landmarks = landmarks
        self.random_state = random_state

    def _stage(self, class_weight: tuple[float, ...] | None = None) -> Stage:
        return kelm(
            kernel=self.kernel,
            C=self.C,
            gamma=self.gamma,
            degree=self.degree,
            offset=self.coef0,
            class_weight=class_weight,
            exact_rows=self.exact_rows,
            landmarks=self.landmarks,
        )


class ELMClassifier(_StageClassifier):
    """Extreme learning machine: ridge regression on `hidden` random units. See `gaitjax.stages.elm`."""

    def __init__(
        self,
        hidden: int = 2048,
        C: float | None = None,
        *,
        activation: str = "relu",
        class_weight: dict | str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.hidden = hidden
        self.C = C
        self.activation = activation
        self.class_weight = class_weight
        self.random_state = random_state

    def _stage(self, class_weight: tuple[float, ...] | None = None) -> Stage:
        return elm(hidden=self.hidden, activation=self.activation, C=self.C, class_weight=class_weight)

"""Selection in mealpy, KELM and ELM in scikit-learn, and CCA in cca-zoo, all given float32."""

from collections.abc import Callable
from typing import Any

import numpy as np
from inputs import ELM_UNITS, POPULATION, SHRINKAGE, Rows, bands, gamma_for
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import _array_api


def accuracy(mask: np.ndarray, train: Any, test: Any) -> float:
    return np.mean(KNeighborsClassifier(1).fit(train.x[:, mask], train.y).predict(test.x[:, mask]) == test.y)


def subset_cost(mask: np.ndarray, train: Any, validation: Any) -> float:
    return 0.99 * (1 - accuracy(mask, train, validation)) + 0.01 * mask.mean() if mask.any() else 1.0


def finished_swarm(algorithm: str, iterations: int, train: Any, validation: Any, seed: int = 0) -> Any:
    """mealpy's optimiser, after its search."""
    from mealpy import MFO, MRFO, FloatVar

    problem = {
        "obj_func": lambda point: subset_cost(point > 0.5, train, validation),
        "bounds": FloatVar(lb=[0.0] * train.x.shape[1], ub=[1.0] * train.x.shape[1]),
        "minmax": "min",
        "log_to": None,
    }
    model = {"mfo": MFO.OriginalMFO, "mrfo": MRFO.OriginalMRFO}[algorithm](epoch=iterations, pop_size=POPULATION)
    model.solve(problem, seed=seed)
    return model


def selection(algorithm: str, iterations: int, train: Rows, validation: Rows) -> Callable:
    import mealpy  # noqa: F401 (before the clock starts)

    return lambda: finished_swarm(algorithm, iterations, train, validation).g_best.target.fitness


def class_information(train: Rows, binned: np.ndarray) -> Callable:
    """In bits. The bins come ready made, where gaitjax's time includes making them."""
    labels = np.unique(train.y)
    return lambda: np.array([[mutual_info_score(each, train.y == y) for y in labels] for each in binned]) / np.log(2)


def kelm(train: Rows, test: Rows) -> Callable:
    model = KernelRidge(alpha=0.1, kernel="rbf", gamma=gamma_for(train))
    return lambda: np.mean(model.fit(train.x, _one_hot(train.y)).predict(test.x).argmax(axis=1) == test.y)


def tuned_kelm(train: Rows, validation: Rows, test: Rows, values: list[float]) -> Callable:
    x, y = np.concatenate([train.x, validation.x]), np.concatenate([train.y, validation.y])
    search = GridSearchCV(
        KernelRidge(kernel="rbf", gamma=gamma_for(train)),
        {"alpha": [1 / value for value in values]},
        scoring=lambda model, x, y: np.mean(model.predict(x).argmax(axis=1) == y.argmax(axis=1)),
        cv=PredefinedSplit(np.repeat([-1, 0], [len(train.y), len(validation.y)])),
    )
    return lambda: np.mean(search.fit(x, _one_hot(y)).predict(test.x).argmax(axis=1) == test.y)


def elm(train: Rows, test: Rows) -> Callable:
    def run() -> float:
        draws = np.random.default_rng(0).standard_normal((train.x.shape[1] + 1, ELM_UNITS), np.float32)
        centre, weights = train.x.mean(axis=0), draws[1:] / np.sqrt(train.x.var(axis=0).sum())
        hidden = [np.maximum((rows.x - centre) @ weights + draws[0], 0) for rows in (train, test)]
        model = Ridge(100, fit_intercept=False, copy_X=False).fit(hidden[0], _one_hot(train.y))
        return np.mean(model.predict(hidden[1]).argmax(axis=1) == test.y)

    return run


def cca(train: Rows, count: int, components: int) -> Callable:
    """Fit on `count` bands of the features and project them. Gives the correlation of the first two projections."""
    vars(_array_api).setdefault("device", _array_api.array_device)  # cca-zoo 4.0 imports it by its old name
    from cca_zoo.linear import MCCA, RidgeCCA

    views, settings = bands(train.x, count), {"n_components": components, "shrinkage": SHRINKAGE}
    # Without its default PCA step, MCCA is faster on inputs that have more rows than features.
    model = RidgeCCA(**settings) if count == 2 else MCCA(**settings, pca=False)
    return lambda: abs(np.corrcoef([each[:, 0] for each in model.fit(views).transform(views)])[0, 1])


def _one_hot(y: np.ndarray) -> np.ndarray:
    return np.eye(y.max() + 1, dtype=np.float32)[y]

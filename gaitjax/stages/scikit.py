"""scikit-learn's classifiers as stages.

A fitted estimator can be stored only by pickling, and opening a pickle runs code. So the state is the training
rows and a seed, from which the same estimator is fitted again the first time that a restored stage is applied.
"""

import hashlib
import importlib
from typing import Any, NamedTuple

import jax
import numpy as np

from gaitjax import journal
from gaitjax.checks import check_choice, features, flat_rows
from gaitjax.errors import InputError
from gaitjax.numerics.blocks import SUMMED_ROWS, spans
from gaitjax.stage import Examples, Inputs, Stage, State
from gaitjax.stages.classifier import accuracy, all_classes, folds
from gaitjax.stages.seeds import generator


class Recipe(NamedTuple):
    """An estimator, the method that scores, and the values tried for one setting, of which the first is the default."""

    estimator: str
    method: str
    defaults: dict[str, Any]
    setting: str | None = None
    values: tuple = (None,)


RECIPES = {
    "svm": Recipe("svm.SVC", "decision_function", {}, "C", (10.0, 0.1, 1.0, 100.0)),
    "tree": Recipe("tree.DecisionTreeClassifier", "predict_proba", {}, "min_samples_leaf", (1, 4, 16, 64)),
    "forest": Recipe("ensemble.RandomForestClassifier", "predict_proba", {}),
    "bagged_trees": Recipe("ensemble.BaggingClassifier", "predict_proba", {"n_estimators": 30}),
    "boosted_trees": Recipe("ensemble.HistGradientBoostingClassifier", "predict_proba", {"early_stopping": False}),
    "naive_bayes": Recipe("naive_bayes.GaussianNB", "predict_log_proba", {}, "var_smoothing", (1e-3, 1e-9, 1e-6, 1e-1)),
    "logistic": Recipe(
        "linear_model.LogisticRegression", "decision_function", {"max_iter": 1000}, "C", (1.0, 0.01, 0.1, 10.0)
    ),
}


def scikit(*, name: str = "svm", **settings: Any) -> Stage:
    """One of RECIPES, with `settings` passed to its estimator. A setting that is given is not tuned."""
    check_choice("name", name, RECIPES)
    recipe = RECIPES[name]
    module, _, attribute = recipe.estimator.partition(".")
    # Imported here because scikit-learn is slow to load and most runs never need it.
    estimator = getattr(importlib.import_module(f"sklearn.{module}"), attribute)
    known = estimator().get_params()
    for setting in settings:
        check_choice("setting", setting, known)
    tunable = recipe.setting is not None and settings.keys().isdisjoint((recipe.setting, "alpha"))
    options: list[dict] = [{recipe.setting: value} for value in recipe.values] if tunable else [{}]
    latest: dict[bytes, Any] = {}

    def fitted(state: State) -> Any:
        rows, labels, seed, option = (np.asarray(state[part]) for part in ("rows", "labels", "seed", "option"))
        digest = hashlib.sha256(repr((rows.shape, int(seed), int(option))).encode())
        for array in (rows, labels):
            digest.update(np.ascontiguousarray(array).data)
        if digest.digest() not in latest:
            seeded = {"random_state": int(seed)} if "random_state" in known else {}
            arguments = recipe.defaults | seeded | options[int(option)] | settings
            try:
                if name == "logistic" and "C" in arguments:  # scikit-learn deprecates C for this estimator alone
                    arguments["alpha"] = 1 / arguments.pop("C")
                model = estimator(**arguments).fit(features(rows), labels)
            except (ValueError, TypeError, ZeroDivisionError) as error:
                raise InputError(f"scikit-learn could not fit {name!r}: {error}") from error
            latest.clear()
            latest[digest.digest()] = model
        return latest[digest.digest()]

    def scores(state: State, x: Inputs) -> np.ndarray:
        model, x = fitted(state), flat_rows(x, state["rows"].shape[1])
        method = getattr(model, recipe.method)
        found = np.concatenate([method(features(x[span])) for span in spans(len(x), SUMMED_ROWS)])
        return (np.stack([-found, found], axis=1) if found.ndim == 1 else found).astype(np.float32)

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        data, seed = folds(train, validation), generator(key).integers(2**31, dtype=np.int32)

        def state_of(x: np.ndarray, y: np.ndarray, option: Any) -> State:
            numbers = {"seed": np.asarray(seed), "option": np.asarray(option, np.int32)}
            return {"rows": features(x).copy(), "labels": y.astype(np.int32), "columns": data.columns, **numbers}

        chosen = 0
        if data.validation and tunable:
            seen, x, y = np.unique(data.train.y), data.validation.x, data.validation.y
            # The estimator has a column only for each class in `train`.
            y = np.where(np.isin(y, seen), np.searchsorted(seen, y), -1)
            rates = [accuracy(scores(state_of(*data.train[:2], option), x), y) for option in range(len(options))]
            chosen = int(np.argmax(rates))
            journal.record(validation_accuracy=rates[chosen])
        journal.record(estimator=attribute, tuned=bool(data.validation and tunable), **options[chosen])
        state = state_of(*data.everything[:2], chosen)
        fitted(state)
        return state

    def apply(state: State, x: Inputs) -> np.ndarray:
        if isinstance(x, jax.core.Tracer):
            raise InputError(
                f"scikit-learn's {name!r} cannot be compiled or exported. Use kelm, elm, knn or a network."
            )
        return all_classes(scores(state, x), state["columns"])

    return Stage(fit, apply)

import json
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight
from stage_tools import blobs, exported, fit, form, outputs  # noqa: F401

from gaitjax import journal
from gaitjax.errors import InputError
from gaitjax.numerics import blocks
from gaitjax.stage import Examples
from gaitjax.stages import ridge
from gaitjax.stages.elm import elm
from gaitjax.stages.kelm import kelm
from gaitjax.stages.neighbours import knn
from gaitjax.stages.scikit import RECIPES, scikit

OWN = {
    "rbf": kelm,
    "polynomial": partial(kelm, kernel="polynomial"),
    "linear": partial(kelm, kernel="linear"),
    "nystrom": partial(kelm, exact_rows=10, landmarks=30),
    "elm": partial(elm, hidden=64),
    "knn": knn,
}
SMALL = {"forest": {"n_estimators": 5}, "bagged_trees": {"n_estimators": 5}, "boosted_trees": {"max_iter": 5}}
ALL = OWN | {name: partial(scikit, name=name, **SMALL.get(name, {})) for name in RECIPES}
every_classifier = pytest.mark.parametrize("make", ALL.values(), ids=ALL)
TRAIN, VALIDATION, TEST = blobs(), blobs(30, seed=1), blobs(30, seed=2)


def recorded(stage, train, validation=None):
    with journal.opened() as entries:
        state = fit(stage, train, validation)
    return state, json.loads(json.dumps(entries[""]))


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    ("kernel", "degree", "width"),
    [("rbf", 3, 6), ("polynomial", 3, 6), ("polynomial", 1, 6), ("linear", 3, 6), ("linear", 3, 300)],
)
def test_kelm_equals_kernel_ridge(kernel, degree, width, class_weight, monkeypatch):
    monkeypatch.setattr(ridge, "SUMMED_ROWS", 140)
    train, test = blobs(280, width), blobs(30, width, seed=2)
    train = train._replace(y=np.where(np.arange(280) < 60, 0, train.y))
    settings = {"kernel": kernel, "gamma": 0.05, "degree": degree}
    oracle = KernelRidge(alpha=1 / 2, coef0=0.7, **settings)
    oracle.fit(train.x.astype(float), np.eye(3)[train.y], compute_sample_weight(class_weight, train.y))
    found = outputs(kelm(C=2, offset=0.7, class_weight=class_weight, **settings), train, test.x)
    assert_allclose(found, oracle.predict(test.x), atol=2e-3)


@pytest.mark.usefixtures("form")
def test_nystrom_nears_the_exact_solution_as_landmarks_grow():
    make = partial(kelm, C=3, gamma=0.05, class_weight=(1, 2, 3))
    exact = outputs(make(), TRAIN, TEST.x)
    few, many = (abs(outputs(make(exact_rows=10, landmarks=n), TRAIN, TEST.x) - exact).max() for n in (20, 90))
    assert many < 5e-3 < few < 0.5


@pytest.mark.usefixtures("form")
def test_kelm_chooses_on_validation_and_refits_on_both():
    train, validation = blobs(400, noise=3), blobs(200, seed=1, noise=3)
    strengths, gammas = [0.01, 0.3, 10, 300], [0.002, 0.2]

    def rate(C, gamma):
        oracle = KernelRidge(alpha=1 / C, kernel="rbf", gamma=gamma).fit(train.x.astype(float), np.eye(3)[train.y])
        return np.mean(oracle.predict(validation.x).argmax(axis=1) == validation.y)

    stage = kelm(C=strengths, gamma=gammas)
    state, notes = recorded(stage, train, validation)
    best = max(rate(C, gamma) for C in strengths for gamma in gammas)
    assert notes["validation_accuracy"] == rate(notes["C"], notes["gamma"]) == best
    oracle = KernelRidge(alpha=1 / notes["C"], kernel="rbf", gamma=notes["gamma"])
    oracle.fit(np.r_[train.x, validation.x].astype(float), np.eye(3)[np.r_[train.y, validation.y]])
    assert_allclose(stage.apply(state, TEST.x), oracle.predict(TEST.x), atol=2e-3)


@pytest.mark.parametrize("make", OWN.values(), ids=OWN)
@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_defaults_do_not_depend_on_the_unit(make, unit):
    scaled = outputs(make(), TRAIN._replace(x=TRAIN.x * unit), TEST.x * unit)
    assert_array_equal(scaled.argmax(axis=1), outputs(make(), TRAIN, TEST.x).argmax(axis=1))


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize(
    ("activation", "function"),
    [("relu", lambda x: x.clip(0)), ("tanh", np.tanh), ("sigmoid", lambda x: 1 / (1 + np.exp(-x)))],
)
def test_elm_is_ridge_regression_on_its_hidden_layer(activation, function):
    stage = elm(hidden=40, activation=activation, C=2)
    state = fit(stage, TRAIN)
    layer = state["layer"]
    train, test = (
        function((x.astype(float) - layer["centre"]) @ layer["weights"] + layer["bias"]) for x in (TRAIN.x, TEST.x)
    )
    oracle = Ridge(alpha=1 / 2, fit_intercept=False).fit(train, np.eye(3)[TRAIN.y])
    assert_allclose(stage.apply(state, TEST.x), oracle.predict(test), atol=1e-3)
    assert not np.array_equal(layer["bias"], fit(stage, TRAIN, seed=1)["layer"]["bias"])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_knn_votes_as_scikit_learn_does(metric):
    train, test = blobs(noise=3), blobs(30, seed=2, noise=3)
    votes = 5 * KNeighborsClassifier(5, metric=metric).fit(train.x, train.y).predict_proba(test.x)
    assert_allclose(np.floor(outputs(knn(k=5, metric=metric), train, test.x)), votes)


def test_one_neighbour_scores_each_class_by_its_nearest_row():
    nearest = np.stack([cdist(TEST.x, TRAIN.x[TRAIN.y == label]).min(axis=1) for label in range(3)], axis=1)
    assert_allclose(outputs(knn(), TRAIN, TEST.x), -nearest, atol=1e-4)


def test_knn_takes_more_neighbours_when_labels_are_noisy():
    noisy = TRAIN._replace(y=np.where(np.arange(90) % 4, TRAIN.y, (TRAIN.y + 1) % 3))
    assert recorded(knn(), noisy, VALIDATION)[1]["k"] > 1


def test_the_adapter_gives_scikit_learns_scores_and_refits_only_for_a_new_state(monkeypatch):
    stage, two = scikit(name="svm", C=2.0), TRAIN.take(TRAIN.y < 2)
    first, second = fit(stage, TRAIN), fit(stage, two)
    assert_allclose(stage.apply(second, TEST.x)[:, 1], SVC(C=2).fit(two.x, two.y).decision_function(TEST.x), atol=1e-5)
    expected = SVC(C=2).fit(TRAIN.x, TRAIN.y).decision_function(TEST.x)
    assert_allclose(stage.apply(first, TEST.x), expected, atol=1e-5)
    monkeypatch.setattr(SVC, "fit", None)
    assert_allclose(stage.apply({name: part.copy() for name, part in first.items()}, TEST.x), expected, atol=1e-5)


@pytest.mark.filterwarnings("error::FutureWarning")
def test_logistic_regression_minimises_its_loss_at_the_given_c():
    """At the minimum the weights are C X' (y - p), whatever scikit-learn calls its penalty."""
    stage, two = scikit(name="logistic", C=0.05, tol=1e-8), TRAIN.take(TRAIN.y < 2)
    state = fit(stage, two)
    origin, *corners = stage.apply(state, np.eye(7, 6, -1))[:, 1]
    errors = two.y - expit(stage.apply(state, two.x)[:, 1])
    assert_allclose(np.array(corners) - origin, 0.05 * errors @ two.x, atol=2e-3)


@every_classifier
def test_learns_and_gives_the_same_scores_from_restored_state(make):
    stage = make()
    state, notes = recorded(stage, TRAIN, VALIDATION)
    scores = stage.apply(state, TEST.x)
    assert scores.shape == (30, 3) and scores.dtype == np.float32 and "tuned" in notes
    assert np.mean(scores.argmax(axis=1) == TEST.y) >= 0.8
    assert_array_equal(make().apply(state, TEST.x), scores)


@every_classifier
def test_a_class_without_rows_never_wins_and_strangers_tune_nothing(make):
    stage, train = make(), TRAIN._replace(y=2 * TRAIN.y, classes=6)
    state, notes = recorded(stage, train, VALIDATION._replace(y=2 * VALIDATION.y + 1, classes=6))
    far = np.r_[TEST.x[:15], -30 * TEST.x[15:]]
    scores = stage.apply(state, far)
    assert not notes["tuned"] and np.isfinite(scores).all()
    assert (scores[:, 1::2].max(axis=1) < scores[:, ::2].min(axis=1)).all()
    assert_array_equal(scores, outputs(make(), train, far))


@pytest.mark.parametrize("make", [kelm, OWN["elm"], partial(knn, k=3), partial(scikit, C=1)])
def test_a_class_seen_only_in_validation_is_learned_in_the_refit(make):
    scores = outputs(make(), TRAIN.take(TRAIN.y > 0), TEST.x, VALIDATION)
    assert np.mean(scores.argmax(axis=1) == TEST.y) >= 0.8


@pytest.mark.parametrize("make", OWN.values(), ids=OWN)
def test_images_of_bytes_score_alike_whole_in_blocks_and_exported(make, monkeypatch):
    train, test = ((128 + 10 * each.x).astype(np.uint8) for each in (TRAIN, TEST))
    stage, images = make(), test.reshape(-1, 3, 2)
    expected = outputs(stage, TRAIN._replace(x=train.astype(float)), test.astype(float))
    state = fit(stage, TRAIN._replace(x=train.reshape(-1, 3, 2)))
    monkeypatch.setattr(blocks, "block_rows", lambda width: 15)
    assert_allclose(stage.apply(state, images), expected, atol=1e-2)
    assert_allclose(exported(stage, state, images), expected, atol=1e-2)


@pytest.mark.parametrize("make", OWN.values(), ids=OWN)
def test_repeated_rows_and_columns_are_harmless(make):
    def repeated(examples, times):
        return examples._replace(x=np.c_[examples.x, examples.x, 0 * examples.x]).take(np.tile(np.arange(30), times))

    scores = outputs(make(), repeated(TRAIN, 20), repeated(TEST, 1).x, repeated(VALIDATION, 1))
    assert np.mean(scores.argmax(axis=1) == TEST.y) >= 0.8


@pytest.mark.parametrize("make", [*OWN.values(), scikit], ids=[*OWN, "scikit"])
def test_bad_input_never_yields_a_score(make):
    stage, holed = make(), np.where(np.arange(90)[:, None] == 7, np.nan, TRAIN.x)
    for train, validation, message in [
        (TRAIN._replace(x=holed), None, "NaN"),
        (TRAIN, TRAIN._replace(x=holed), "NaN"),
        (TRAIN.take(TRAIN.y == 1), None, "only one class"),
        (TRAIN.take(slice(0)), None, "nothing"),
        (TRAIN._replace(y=TRAIN.y[1:]), None, "90 rows of features, 89 labels"),
        (TRAIN._replace(y=TRAIN.y - 1), None, "from 0 to 2"),
        (TRAIN._replace(x={"a": TRAIN.x}), None, "fusion stage"),
        (TRAIN, VALIDATION._replace(x=VALIDATION.x[:, 1:]), "5 features a row"),
    ]:
        with pytest.raises(InputError, match=message):
            fit(stage, train, validation)
    state = fit(stage, TRAIN)
    for x, message in [
        (holed, "NaN"),
        (TEST.x + np.inf, "infinity"),
        (TEST.x[:, 1:], "fitted on 6"),
        (holed[:0], "no rows"),
    ]:
        with pytest.raises(InputError, match=message):
            stage.apply(state, x)


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("settings", [{"C": 1e12}, {"C": (1, 1e12)}, {"kernel": "polynomial", "gamma": 1e20}])
def test_a_failed_factorisation_raises(settings):
    with pytest.raises(InputError, match="factorisation failed"):
        fit(kelm(**settings), TRAIN.take(np.arange(90) % 3), VALIDATION)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (kelm, {"kernel": "gauss"}),
        (kelm, {"C": 0}),
        (kelm, {"C": ()}),
        (kelm, {"gamma": "scale"}),
        (kelm, {"degree": 1.5}),
        (kelm, {"offset": -1}),
        (kelm, {"class_weight": "even"}),
        (elm, {"hidden": 0}),
        (elm, {"hidden": None}),
        (elm, {"hidden": (8, 16)}),
        (knn, {"k": -1}),
        (knn, {"k": None}),
        (scikit, {"name": "svc"}),
        (scikit, {"depth": 3}),
    ],
)
def test_bad_settings_are_named(make, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        make(**settings)


def test_kelm_agrees_with_kernel_ridge_far_from_every_training_row():
    x, y = load_digits(return_X_y=True)
    train = Examples(x[:600].astype(np.float32), y[:600], np.arange(600), 10)
    stage = kelm(C=10, gamma=0.05)
    found = stage.apply(stage.fit(jax.random.key(0), train, train.take(slice(0))), x[600:900])
    expected = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.05).fit(x[:600], np.eye(10)[y[:600]]).predict(x[600:900])
    assert np.mean(found.argmax(axis=1) == expected.argmax(axis=1)) > 0.99

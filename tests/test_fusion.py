import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler
from stage_tools import blobs, exported, fit, form, outputs  # noqa: F401

from gaitjax.errors import InputError
from gaitjax.stage import chain, fixed, parallel
from gaitjax.stages import canonical
from gaitjax.stages.fusion import cca, concatenate, dcca, mcca
from gaitjax.stages.kelm import kelm
from gaitjax.stages.projection import lda, standardize


def views(*widths, rows=120):
    """Noisy mixtures of the same hidden features, away from the origin."""
    hidden, random = blobs(rows, 4), np.random.default_rng(1)
    x = [hidden.x @ random.normal(size=(4, width)) + 2 * random.normal(size=(rows, width)) + 10 for width in widths]
    return hidden._replace(x={name: view.astype(np.float32) for name, view in zip("abcd", x, strict=False)})


def shrunk(x, shrinkage):
    covariance = np.cov(x.T)
    return (1 - shrinkage) * covariance + shrinkage * covariance.trace() / x.shape[1] * np.eye(x.shape[1])


def scipy_solution(train, shrinkage, pairing=None):
    """Eigenvalues and weights of the generalised eigenproblem, written out in full and in float64."""
    centred = [view - view.mean(axis=0, dtype=float) for view in train.x.values()]
    pairing = np.eye(len(train.y)) if pairing is None else pairing
    between = np.block([[(a is not b) * a.T @ pairing @ b / (len(a) - 1) for b in centred] for a in centred])
    values, vectors = scipy.linalg.eigh(between, scipy.linalg.block_diag(*(shrunk(x, shrinkage) for x in centred)))
    return values[::-1], vectors[:, ::-1] * len(centred) ** 0.5


def assert_same_directions(found, expected):
    expected = expected[:, : found.shape[1]]
    assert_allclose(found, expected * np.sign(np.sum(found * expected, axis=0)), atol=3e-3 * abs(expected).max())


def weights(state):
    return np.concatenate([branch["weights"] for branch in state.values()])


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize(
    ("make", "widths", "shrinkage"),
    [(cca, (7, 5), 0), (cca, (5, 7), 0.3), (cca, (150, 5), 0.3), (mcca, (7, 5), 0.1), (mcca, (7, 5, 6, 3), 0.1)],
)
def test_cca_equals_scipy_and_keeps_eigenvalues_above_their_mean(make, widths, shrinkage, monkeypatch):
    monkeypatch.setattr(canonical, "SUMMED_ROWS", 60)
    train = views(*widths)
    values, expected = scipy_solution(train, shrinkage)
    found = weights(fit(make(shrinkage=shrinkage), train))
    assert found.shape[1] == np.sum(values > values.mean() + 1e-6)
    assert_same_directions(found, expected)


@pytest.mark.parametrize(("by", "rank"), [("class", 2), ("subject", 5), ("subject_class", 5)])
def test_discriminative_cca_solves_the_papers_eigenproblem(by, rank, monkeypatch):
    monkeypatch.setattr(canonical, "SUMMED_ROWS", 50)
    train = views(7, 5)
    subject, label = train.subjects[:, None] == train.subjects, train.y[:, None] == train.y
    pairing = {"subject": subject, "class": label, "subject_class": subject & label}[by]
    found = weights(fit(dcca(by=by), train))
    assert found.shape[1] == rank
    assert_same_directions(found, scipy_solution(train, 0.1, pairing.astype(float))[1])


def test_projections_are_white_and_summed_or_joined():
    train = views(7, 5)
    joined = outputs(cca(components=3, shrinkage=0, combine="concatenate"), train, train.x)
    assert_allclose(np.cov(joined[:, :3].T), np.eye(3), atol=1e-4)
    assert_allclose(joined.mean(axis=0), 0, atol=1e-4)
    assert_allclose(outputs(cca(components=3, shrinkage=0), train, train.x), joined[:, :3] + joined[:, 3:], atol=1e-5)


def test_signs_do_not_depend_on_the_order_of_rows():
    train = views(7, 5, 6)
    assert_allclose(weights(fit(mcca(), train)), weights(fit(mcca(), train.take(slice(None, None, -1)))), atol=1e-3)


@pytest.mark.parametrize("make", [concatenate, cca, mcca, dcca])
def test_the_order_of_branches_is_immaterial_even_when_exported(make):
    train = views(6, 6)
    turned = {"b": train.x["b"].reshape(-1, 2, 3), "a": train.x["a"]}
    state, expected = fit(make(), train._replace(x=turned)), outputs(make(), train, train.x)
    assert_array_equal(make().apply(state, turned), expected)
    assert_allclose(exported(make(), state, turned), expected, atol=1e-4)


@pytest.mark.parametrize("fusion", [cca(), mcca(), dcca(by="subject_class"), chain(join=concatenate(), lda=lda())])
@pytest.mark.parametrize("rows", [30, 300])
def test_wide_constant_and_duplicate_columns_are_harmless(fusion, rows):
    padded = fixed(lambda x: np.c_[np.tile(x, 10), np.full((len(x), 5), 3.3)])
    stage = chain(views=parallel(z=padded, a=fixed(lambda x: 1e4 * x)), fusion=fusion, head=kelm())
    test = blobs(60, seed=1)
    assert np.mean(outputs(stage, blobs(rows), test.x).argmax(axis=1) == test.y) >= 0.8


def test_standardize_equals_scikit_learn():
    train = blobs()
    train = train._replace(x=np.c_[train.x * 50 + 1000, np.full(90, 0.1)])
    assert_allclose(outputs(standardize(), train, train.x), StandardScaler().fit_transform(train.x), atol=1e-4)


def test_lda_equals_scikit_learn():
    train = blobs(classes=4)
    oracle = LinearDiscriminantAnalysis(solver="eigen").fit(train.x.astype(float), train.y)
    found = fit(lda(shrinkage=0), train)["weights"]
    assert found.shape == (6, 3)
    assert_same_directions(found, oracle.scalings_ * (89 / 90) ** 0.5)


def test_bad_input_is_explained():
    train = views(7, 5)
    a, b = train.x.values()
    for stage, examples, message in [
        (cca(), train._replace(x={"a": a, "b": b * np.nan}), "NaN"),
        (cca(), train._replace(x={"a": a, "b": b * 1e25}), "overflow"),
        (cca(), train._replace(x={"a": a, "b": b[1:]}), "different numbers of rows"),
        (cca(), train._replace(y=train.y[1:]), "119 labels"),
        (cca(), train._replace(x={"a": a, "b": 0 * b}), "branch 'b' is the same"),
        (cca(shrinkage=0), train._replace(x={"a": a, "b": np.c_[b, b]}), "factorisation failed"),
        (cca(shrinkage=0), views(150, 5), "factorisation failed"),
        (cca(), train._replace(x=a), "parallel"),
        (cca(), train.take(slice(1)), "at least 2"),
        (cca(), views(3, 3, 3), "mcca two or more"),
        (mcca(), views(3), "mcca two or more"),
        (dcca(by="class"), train.take(train.y == 0), "only one class"),
        (lda(), train._replace(x=a).take(slice(3)), "several different rows"),
        (standardize(), train._replace(x=a * np.inf), "infinity"),
    ]:
        with pytest.raises(InputError, match=message):
            fit(stage, examples)
    with pytest.raises(InputError, match="fitted on"):
        outputs(cca(), train, {"a": a, "c": b})
    for settings in ({"shrinkage": 2}, {"components": 0}, {"combine": "mean"}, {"by": "view"}):
        with pytest.raises(InputError, match=next(iter(settings))):
            dcca(**settings)

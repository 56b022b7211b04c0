import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.estimator_checks import check_estimator
from stage_tools import blobs

from gaitjax.sklearn import ELMClassifier, KELMClassifier


@pytest.mark.parametrize("estimator", [KELMClassifier(), KELMClassifier("polynomial"), ELMClassifier(64)], ids=str)
def test_passes_the_estimator_checks(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []
    assert sum(each["status"] == "passed" for each in results) > 40


def test_equals_kernel_ridge_with_named_and_weighted_classes():
    x, y = blobs()[:2]
    names = np.array(["bag", "coat", "normal"])
    model = KELMClassifier("rbf", 4, 0.1, class_weight={"coat": 3}).fit(x, names[y])
    expected = KernelRidge(alpha=1 / 4, kernel="rbf", gamma=0.1).fit(x, np.eye(3)[y], np.where(y == 1, 3, 1)).predict(x)
    assert_allclose(model.decision_function(x), expected, atol=1e-4)
    assert (model.predict(x) == names[expected.argmax(axis=1)]).all()

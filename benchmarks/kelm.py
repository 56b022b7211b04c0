"""KELM against scikit-learn's KernelRidge in float32, telling walking condition from CASIA-B's energy images.

python benchmarks/kelm.py PATH
"""

import sys

import jax
import numpy as np
from features import LAST_TRAINING_SUBJECT, Features, casia_b_features
from side_by_side import compare, print_header
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from gaitjax.stage import Examples
from gaitjax.stages.kelm import kelm
from gaitjax.stages.ridge import RELATIVE_C

SIZES = ((1000, 256), (4000, 726), (8000, 1792))


def benchmark(data: Features, rows: int) -> None:
    """Fit on `rows` walks of the training people, and score a quarter as many of the others."""
    random, examples = np.random.default_rng(0), Examples(data.x, data.condition, data.subject, 3)
    known = data.subject <= LAST_TRAINING_SUBJECT
    both = examples.take(np.sort(random.permutation(np.flatnonzero(known))[:rows]))
    test = examples.take(random.permutation(np.flatnonzero(~known))[: rows // 4])
    held_out = both.subjects > 60
    train, validation, targets = both.take(~held_out), both.take(held_out), np.eye(3, dtype=np.float32)[both.y]
    key, gamma, size = jax.random.key(0), float(0.5 / both.x.var(axis=0).sum()), f"{rows} x {data.x.shape[1]}"

    def ours(C: float | list[float], train: Examples, validation: Examples) -> np.ndarray:
        stage = kelm(C=C, gamma=gamma)
        return stage.apply(stage.fit(key, train, validation), test.x)

    def search() -> np.ndarray:
        return (
            GridSearchCV(
                KernelRidge(kernel="rbf", gamma=gamma),
                {"alpha": (1 / RELATIVE_C).tolist()},
                scoring=lambda model, x, y: np.mean(model.predict(x).argmax(axis=1) == y.argmax(axis=1)),
                cv=PredefinedSplit(np.where(held_out, 0, -1)),
            )
            .fit(both.x, targets)
            .predict(test.x)
        )

    def check(scores: np.ndarray, peer: np.ndarray) -> str:
        rates = [np.mean(each.argmax(axis=1) == test.y) for each in (scores, peer)]
        return f"accuracy {rates[0]:.3f} and {rates[1]:.3f}; scores within {abs(scores - peer).max():.0e}"

    compare(
        f"fit and predict, {size}",
        lambda: ours(10.0, both, both.take(slice(0))),
        lambda: KernelRidge(alpha=0.1, kernel="rbf", gamma=gamma).fit(both.x, targets).predict(test.x),
        check,
    )
    repeats = 1 if rows <= 4000 else 0
    compare(f"C from 10 values, {size}", lambda: ours(RELATIVE_C.tolist(), train, validation), search, check, repeats)


if __name__ == "__main__":
    print_header()
    for rows, columns in SIZES:
        benchmark(casia_b_features(sys.argv[1], columns), rows)

"""CCA and multi-set CCA against cca-zoo, on bands of CASIA-B's energy images: fit, then project the same rows.

python benchmarks/cca.py PATH
"""

import sys
from typing import Any

import jax
import numpy as np
from cca_zoo.linear import MCCA, RidgeCCA
from features import LAST_TRAINING_SUBJECT, casia_b_features
from side_by_side import compare, print_header

from gaitjax.stage import Examples, Stage
from gaitjax.stages.fusion import cca, mcca

SHRINKAGE = 0.1
SIZES = ((1000, (128, 128), (96, 96, 64), 32), (8000, (1280, 512), (768, 512, 512), 128))


def benchmark(name: str, stage: Stage, peer: Any, x: np.ndarray, widths: tuple[int, ...]) -> None:
    """With each view scaled to a mean variance of 1, both libraries solve the same problem."""
    views = [
        np.ascontiguousarray(v / np.sqrt(v.var(axis=0, ddof=1).mean())) for v in np.split(x, np.cumsum(widths)[:-1], 1)
    ]
    labels, key = np.zeros(len(x), int), jax.random.key(0)
    train = Examples({f"view{index}": view for index, view in enumerate(views)}, labels, labels, 1)

    def check(fused: np.ndarray, _: Any) -> str:
        # The peer is timed in float32, its faster form. There it drops weak directions, so float64 is the check.
        projections = peer.fit_transform([view.astype(float) for view in views])
        pairs = zip(fused.T, np.concatenate(projections, axis=1).T, strict=True)
        return f"outputs correlate by at least {min(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs):.4f}"

    compare(
        f"{name}, {len(x)} x ({' + '.join(map(str, widths))})",
        lambda: stage.apply(stage.fit(key, train, train.take(slice(0))), train.x),
        lambda: peer.fit(views).transform(views),
        check,
    )


if __name__ == "__main__":
    print_header()
    for rows, two, three, components in SIZES:
        data = casia_b_features(sys.argv[1], sum(two))
        x = np.random.default_rng(0).permutation(data.x[data.subject <= LAST_TRAINING_SUBJECT])[:rows]
        ours = {"components": components, "shrinkage": SHRINKAGE, "combine": "concatenate"}
        theirs = {"n_components": components, "shrinkage": SHRINKAGE}
        benchmark("CCA", cca(**ours), RidgeCCA(**theirs), x, two)
        # Without its default PCA step, the peer is faster on inputs that have more rows than features.
        benchmark("MCCA", mcca(**ours), MCCA(**theirs, pca=False), x, three)

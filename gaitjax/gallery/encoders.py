"""What turns walks into a gallery's embeddings: an identity run's encoder, or energy images as they are."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from gaitjax.data.energy import Recipe
from gaitjax.data.records import Record
from gaitjax.data.samples import rows_of
from gaitjax.errors import InputError
from gaitjax.evaluation.pooling import pooled

_WALKS_AT_ONCE = 256


class Encoder(NamedTuple):
    """`size` is that of the aligned silhouettes. `identity` is what a gallery keeps of it: a `digest` and a `name`."""

    recipe: Recipe
    size: int
    function: Callable[[np.ndarray], Any]
    metric: str
    identity: dict[str, str]
    simulated: bool = False

    def embed(self, walks: Sequence[Sequence[Record]]) -> Float[np.ndarray, "walks 2 ..."]:
        """Each walk is its record and that of its mirror image."""
        blocks = []
        for start in range(0, len(walks), _WALKS_AT_ONCE):
            x, owners = rows_of([side for walk in walks[start : start + _WALKS_AT_ONCE] for side in walk], self.recipe)
            if isinstance(features := self.function(x), dict):
                raise InputError("This run's encoder ends in branches. End it with a fusion, such as concatenate.")
            blocks.append(pooled(features, owners))
        embeddings = np.concatenate(blocks)
        if not np.isfinite(embeddings).all():
            raise InputError(f"The embeddings from {self.identity['name']} are not finite. Train it again.")
        return embeddings.reshape(len(walks), 2, *embeddings.shape[1:])


# Galleries hold these images. If they ever change, so must the digest, and the old ones must stay on offer.
TRAINING_FREE = Encoder(
    Recipe("energies", moments=False, whole_cycles=True, size=32, width=22),
    size=64,
    function=lambda x: x,
    metric="euclidean",
    identity={"digest": "energy-images-1", "name": "the training-free matcher"},
)


def open_encoder(run: str | Path | None, config_file: str | None = None) -> Encoder:
    """The encoder of a run, or without one the training-free matcher."""
    if run is None:
        return TRAINING_FREE
    from gaitjax.trained import open_run  # here, because the training-free matcher need not wait for Flax

    trained = open_run(run, config_file)
    if trained.classes:
        raise InputError(
            f"{run} predicts fixed classes, and cannot match new people. Give a run whose task is identity and "
            "whose split is by person, or use `gaitjax predict`."
        )
    [model], manifest, size = trained.manifest["models"], trained.manifest, trained.settings.data.size
    # Neither the folder nor the names of the files count, so that a run can be moved or copied.
    settings = [manifest["images"], size, manifest["config"]["encoder"], trained.metric]
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for array in jax.tree.leaves(state := trained.state(model)):
        digest.update(np.ascontiguousarray(array).data)
    identity = {"digest": digest.hexdigest(), "name": f"the run {trained.folder.absolute()}"}
    function = partial(trained.stage.apply, state)
    return Encoder(trained.recipe, size, function, trained.metric, identity, manifest["simulated"])

"""A finished run, opened to be used: by `predict`, by a gallery, or for export."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from gaitjax import config, parts, runs
from gaitjax.data.catalog import unpadded
from gaitjax.data.energy import Recipe
from gaitjax.errors import InputError
from gaitjax.stage import Inputs, Stage, State, chain

logger = logging.getLogger(__name__)


class Trained(NamedTuple):
    """`manifest` is run.json. A run with no `classes` matches walks with a gallery.

    `stage` is the encoder and, with classes, the first head. All the models share it, and so its compiled programs.
    """

    folder: Path
    manifest: dict[str, Any]
    settings: ConfigDict
    recipe: Recipe
    classes: list[str]
    stage: Stage

    @property
    def metric(self) -> str:
        """The distance of the first head that has one."""
        heads = self.settings.heads
        return next((heads[name].metric for name in heads.order if "metric" in heads[name]), "euclidean")

    def state(self, model: str) -> State:
        """What one model has learnt, for `stage`."""
        head = {"head": f"heads/{self.settings.heads.order[0]}"} if self.classes else {}
        return {key: runs.load_stage(self.folder, model, at) for key, at in {"encoder": "encoder", **head}.items()}

    def function(self, model: str) -> Callable[[Inputs], Any]:
        """From rows to one model's output."""
        return partial(self.stage.apply, self.state(model))

    def models_for(self, view: str) -> list[str]:
        """The models, one a fold, that judge a walk from this view. "" is a view that is not known."""
        models = self.manifest["models"]
        views = sorted({each for each in models.values() if each})
        if len(views) == 1 and not view:
            logger.warning(
                "This run knows one view, %s. Walks whose folders name none are taken to be from it.", *views
            )
        if not views or (len(views) == 1 and not view):
            return list(models)
        if chosen := [name for name, each in models.items() if unpadded(each or "") == unpadded(view)]:
            return chosen
        problem = f"none for the view {view}" if view else "nothing says which view is meant"
        raise InputError(f"This run has one model a view, and {problem}. Choose with --view from {', '.join(views)}.")


def open_run(run: str | Path, config_file: str | None = None) -> Trained:
    """Refuses a run whose outputs mean nothing. `config_file` is for a run whose config defined its own parts."""
    folder = Path(run).expanduser()
    manifest = runs.read_manifest(folder)
    task = manifest["config"]["task"]
    if not manifest["valid"]:
        raise InputError(
            f"{folder} is the invalid leak demonstration: its images hold the true class, which a new walk does "
            "not have. Train without :leak."
        )
    if task["shuffle"] or task["name"] == "random":
        raise InputError(f"{folder} was trained on random labels, so its answers mean nothing. Train on true ones.")
    if not (folder / runs.RESULTS).exists():
        raise InputError(f"{folder} has not finished. Run its training command again to finish it.")
    settings = parts.from_plain(manifest["config"], config.definitions(config_file) if config_file else {})
    head = {"head": parts.build(settings.heads[settings.heads.order[0]])} if manifest["classes"] else {}
    stage = chain(encoder=parts.build(settings.encoder), **head)
    return Trained(folder, manifest, settings, Recipe(**manifest["images"]), manifest["classes"], stage)

"""Applying a finished run to new walks."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gaitjax import config, parts, runs
from gaitjax.data.catalog import Reason, Skip, Walk, describe_skipped, unpadded
from gaitjax.data.energy import Recipe
from gaitjax.data.layouts import is_angle, survey
from gaitjax.data.samples import samples
from gaitjax.data.workers import prepare_all
from gaitjax.errors import InputError
from gaitjax.evaluation.pooling import pooled
from gaitjax.evaluation.tasks import group_age

logger = logging.getLogger(__name__)


def predict(
    run: str | Path, paths: Sequence[str | Path], *, view: str | None = None, config_file: str | None = None
) -> list[dict[str, Any]]:
    """One answer for each walk under `paths`: the first head's scores, averaged over the folds and frames.

    `label` is None for a walk that cannot be judged, and `skipped` says why. `view` is for a run with one model
    a view, when the folders do not give it. `config_file` is for a run whose config defined its own parts.
    """
    folder = Path(run).expanduser()
    manifest = _usable_manifest(folder)
    settings = parts.from_plain(manifest["config"], config.definitions(config_file) if config_file else {})
    recipe = Recipe(**manifest["images"])
    catalogs = [survey(path, colour=recipe.kind == "rgb") for path in paths]
    walks = [walk._replace(view=view or _view_of(walk)) for catalog in catalogs for walk in catalog.walks]
    for line in describe_skipped(skip for catalog in catalogs for skip in catalog.skipped):
        logger.warning(line)
    if any(walk.storage == "gei" for walk in walks) and recipe.needs_frames:
        raise InputError(f"This run takes the {recipe.name}, which needs frames. Give silhouettes, not GEIs.")
    models = {each: _models_for(manifest["models"], each) for each in {walk.view for walk in walks}}

    answers, images = [], {}
    for row, (walk, (record, skipped)) in enumerate(zip(walks, prepare_all(walks, settings.data.size), strict=True)):
        frames = record.frames if record else 0
        if record and frames < settings.data.min_frames and walk.storage != "gei":
            skipped.append(Skip(walk.path, Reason.too_short.name, 1, f"{frames} of {settings.data.min_frames}"))
        elif record:
            images[row] = samples([record], [frames], recipe)
        answers.append(_blank_answer(walk, frames, skipped, manifest))

    encoder, (head_name, head) = parts.build(settings.encoder), next(iter(parts.members(settings.heads).items()))
    scores = np.zeros((len(walks), len(manifest["classes"])))
    for name in manifest["models"]:
        if rows := [row for row in images if name in models[walks[row].view]]:
            x, owners = np.concatenate([images[row] for row in rows]), [row for row in rows for _ in images[row]]
            features = encoder.apply(runs.load_stage(folder, name, "encoder"), x)
            found = head.apply(runs.load_stage(folder, name, f"heads/{head_name}"), features)
            scores[rows] += pooled(found, np.array(owners))
    for row in images:
        mean, best = np.nan_to_num(scores[row] / len(models[walks[row].view])), int(scores[row].argmax())
        answers[row] |= {"label": manifest["classes"][best], "score": float(mean[best])}
        answers[row]["scores"] = dict(zip(manifest["classes"], mean.tolist(), strict=True))
        if settings.task.name == "age":
            answers[row]["age_years"] = float(group_age(best))
    return answers


def _usable_manifest(folder: Path) -> dict[str, Any]:
    manifest = runs.read_manifest(folder)
    task = manifest["config"]["task"]
    if not manifest["valid"]:
        raise InputError(
            f"{folder} is the invalid leak demonstration: its images hold the true class, which a new walk does "
            "not have. Train without :leak."
        )
    if task["shuffle"] or task["name"] == "random":
        raise InputError(f"{folder} was trained on random labels, so its answers mean nothing. Train on true ones.")
    if not manifest["classes"]:
        raise InputError(f"{folder} compares walks with a gallery and has no classes to predict. Give another run.")
    if not (folder / runs.RESULTS).exists():
        raise InputError(f"{folder} has not finished. Run its training command again to finish it.")
    return manifest


def _view_of(walk: Walk) -> str:
    """Given one person's folder or one walk's, the levels shift, and only the last name shows that it is a view."""
    name = Path(walk.path).stem
    return walk.view or (name if len(name) == 3 and is_angle(name) else "")


def _models_for(models: dict[str, str | None], view: str) -> list[str]:
    views = sorted({each for each in models.values() if each})
    if len(views) == 1 and not view:
        logger.warning("This run knows one view, %s. Walks whose folders name none are taken to be from it.", *views)
    if not views or (len(views) == 1 and not view):
        return list(models)
    if chosen := [name for name, each in models.items() if unpadded(each or "") == unpadded(view)]:
        return chosen
    problem = f"none for the view {view}" if view else "the folders do not say which view this is"
    raise InputError(f"This run has one model a view, and {problem}. Choose with --view from {', '.join(views)}.")


def _blank_answer(walk: Walk, frames: int, skipped: list[Skip], manifest: dict[str, Any]) -> dict[str, Any]:
    return {
        "path": walk.path,
        "task": manifest["config"]["task"]["name"],
        "label": None,
        "frames": frames,
        "skipped": describe_skipped(skipped),
        "trained_on_simulated": manifest["simulated"],
    }

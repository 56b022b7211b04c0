"""What a finished run leaves beside its models: results.json, the report and two tables."""

import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import joblib
from ml_collections import ConfigDict

import gaitjax
from gaitjax import files, runs
from gaitjax.data.spreadsheets import write_skipped, write_table
from gaitjax.evaluation import report, strip
from gaitjax.study import Study
from gaitjax.system import substitutes


def results_of(
    config: ConfigDict, manifest: dict[str, Any], study: Study, scores: dict[str, Any], folder: Path, seconds: float
) -> dict[str, Any]:
    """results.json: the `scores`, with what was measured and how to repeat it."""
    return {
        "format": runs.FORMAT,
        "name": config.name,
        "valid": manifest["valid"],
        "notices": manifest["notices"],
        "data": study.describe(),
        "task": config.task.name,
        "protocol": study.protocol,
        "unseen_people": config.protocol.split == "person",
        "substitutes": substitutes(config),
        **scores,
        "seconds": seconds,
        "seed": config.seed,
        "config": manifest["config"],
        "workdir": str(folder),
        **_environment(),
    }


def save(folder: Path, study: Study, results: dict[str, Any], predictions: dict[str, Any]) -> None:
    """Each file is whole or absent."""
    if results["notices"]:
        predictions = predictions | {"notice": [" ".join(results["notices"])] * len(predictions["subject"])}
    with files.replacing(folder / "predictions.csv") as draft:
        write_table(draft, list(predictions), zip(*predictions.values(), strict=True))
    with files.replacing(folder / "skipped.csv") as draft:
        write_skipped(draft, study.skipped)
    shown = strip.choose(study.walks, study.by_walk(study.splits[0]).train)
    factor = 1 if results["valid"] else study.task.y[shown] + 1
    pictures = strip.pictures(
        study.walks[shown], next(study.prepared.records([study.records[shown]])), study.recipe, factor
    )
    files.write_text(folder / "report.html", report.html(results, pictures))
    files.write_json(folder / runs.RESULTS, results)  # last, so that it marks the run as finished


def _environment() -> dict[str, Any]:
    libraries = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "tensorflow-datasets", "scikit-learn")
    versions = {"gaitjax": gaitjax.__version__, "python": platform.python_version()}
    device = {"kind": jax.devices()[0].device_kind, "count": jax.device_count(), "cpu_cores": joblib.cpu_count()}
    device["processes"] = jax.process_count()
    return {"versions": versions | {name: metadata.version(name) for name in libraries}, "device": device}

"""One experiment: load, split, fit, score, save."""

import logging
import time
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from gaitjax import hosts, outputs, runs, trials
from gaitjax.evaluation.tasks import tells_left_from_right
from gaitjax.manifest import check_processes_agree, default_workdir, manifest_of, stored_settings
from gaitjax.study import Study, load_study
from gaitjax.system import System, build_system, check_backbones, matches_a_gallery, refuse_mirrors, stated_coverage

logger = logging.getLogger(__name__)


def run(config: ConfigDict, workdir: str | Path | None = None) -> dict[str, Any]:
    """Run a config, or finish its interrupted run, and return what results.json holds.

    The default `workdir` is under `runs/` and is named after the config and the data.
    """
    start, settings = time.perf_counter(), stored_settings(config)
    system = build_system(config)
    if workdir is not None:
        hosts.from_first(lambda: runs.refuse_other(Path(workdir).expanduser(), settings))
    check_backbones(config)
    study = load_study(config)
    if tells_left_from_right(config.task.name, study.task.classes):
        refuse_mirrors(config)
    check_processes_agree(settings, study)
    manifest = manifest_of(config, study)
    folder = Path(workdir or default_workdir(manifest)).expanduser().absolute()

    with runs.claimed(folder, manifest):
        for line in (*manifest["notices"], f"Image: {study.describe()['image']}. Workdir: {folder}"):
            logger.info(line)
        scores, predictions = _fit_and_score(config, system, study, folder)
        results = outputs.results_of(config, manifest, study, scores, folder, time.perf_counter() - start)
        hosts.from_first(lambda: outputs.save(folder, study, results, predictions))
    return results


def _fit_and_score(config: ConfigDict, system: System, study: Study, folder: Path) -> trials.Outcome:
    if matches_a_gallery(config):
        return trials.identify(system, study, folder, config.seed, config.protocol.gallery)
    if config.task.name == "years":
        return trials.estimate_years(system, study, folder, config.seed, stated_coverage(config))
    if config.get("leak"):
        return trials.with_and_without_leak(system, study, folder, config.seed)
    return trials.classify(system, study, folder, config.seed)

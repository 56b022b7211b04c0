"""What identifies a run: its settings, its data, and the notices that all of its outputs carry."""

import hashlib
import json
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

import gaitjax
from gaitjax import hosts, parts, trials
from gaitjax.errors import InputError
from gaitjax.evaluation import protocols
from gaitjax.study import Study
from gaitjax.system import matches_a_gallery

SIMULATED = "SIMULATED walkers: these figures show that the code works, not how well it does on people."
LEAKED = "INVALID: each walk's true class was written into its image. These figures measure that leak alone."
SHUFFLED = "SHUFFLED labels: these figures should equal chance."
SEEN = "SPLIT BY {unit}: the test people's other {units} were trained on. These figures do not measure unseen people."


def stored_settings(config: ConfigDict) -> dict[str, Any]:
    """The config as JSON values, with a data path from which a run can be resumed in any directory."""
    settings = parts.to_plain(config)
    if config.data.path:
        settings["data"]["path"] = str(Path(config.data.path).expanduser().absolute())
    return settings


def manifest_of(config: ConfigDict, study: Study) -> dict[str, Any]:
    """run.json: what identifies the run, and what `predict` needs of it."""
    notices = {LEAKED: config.get("leak"), SIMULATED: study.catalog.simulated, SHUFFLED: config.task.shuffle}
    unit = config.protocol.split
    notices[SEEN.format(unit=unit.upper(), units=protocols.UNITS[unit])] = unit != "person"
    return {
        "config": stored_settings(config),
        "data": study.digest(),
        "valid": not config.get("leak"),
        "simulated": study.catalog.simulated,
        "notices": [notice for notice, applies in notices.items() if applies],
        "images": study.recipe._asdict(),
        "classes": [] if matches_a_gallery(config) else study.task.classes,
        "models": {trials.model_name(study, split): split.view for split in study.splits},
    }


def default_workdir(manifest: dict[str, Any]) -> Path:
    """Named after the config and the data, so that the same command finds its run again."""
    digest = hashlib.blake2b(json.dumps(manifest).encode(), digest_size=4).hexdigest()
    return Path("runs", f"{Path(manifest['config']['name']).name}_{digest}")


def check_processes_agree(settings: dict[str, Any], study: Study) -> None:
    """Each loads the data for itself, perhaps from a copy of its own at another path."""
    if not hosts.several():
        return
    anywhere = settings | {"data": settings["data"] | dict.fromkeys(("path", "labels", "partition"))}
    walks = [(walk.subject, walk.sequence, walk.view, walk.files) for walk in study.walks]
    digest = hashlib.sha256(json.dumps([gaitjax.__version__, jax.__version__, anywhere, walks]).encode())
    for array in study.task.y, study.task.ages, study.task.female, *(rows for s in study.splits for rows in s[2:]):
        digest.update(b"" if array is None else array.tobytes())
    if not hosts.agree(digest.digest()):
        raise InputError("The processes differ in their config, data or versions. Start each with the same ones.")

"""A run's folder: whose it is, and the models that it has finished.

Of several processes only the first opens it, and tells the others what it finds. So they need no disk in common.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import jax

from gaitjax import checkpoints, files, full_disk, hosts, journal, parts
from gaitjax.errors import InputError
from gaitjax.stage import State

FORMAT = 1
MANIFEST, RESULTS, CURVES = "run.json", "results.json", "tensorboard"
_OUTPUTS = (RESULTS, "predictions.csv", "skipped.csv", "report.html", "models", "checkpoints", CURVES)


def read_manifest(folder: Path) -> dict[str, Any]:
    """What a run was asked to do. Raises if `folder` is not a run that this release can open."""
    try:
        return files.read_stamped(folder / MANIFEST, FORMAT)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} is not a run: it has no {MANIFEST}. Give a training run's workdir.") from None


def refuse_other(folder: Path, config: dict[str, Any], data: str | None = None) -> None:
    """Raise unless `folder` is free, or holds this same config and, if its digest is given, this same data."""
    if not (folder / MANIFEST).exists():
        if folder.is_file() or any((folder / name).exists() for name in _OUTPUTS):
            raise InputError(f"{folder} holds files that a run would overwrite. Choose another --workdir.")
        return
    manifest = read_manifest(folder)
    if not _holds_work(folder):
        return
    stored = parts.with_later_settings(manifest["config"])
    if [each.get("data", {}).get("layout") for each in (stored, config)] == ["auto", "folders"]:
        stored["data"]["layout"] = "folders"  # it only confirms the reading, or else the data's digest differs
    if changes := list(_differences(stored, config)):
        listed = "; ".join(changes[:4])
        raise InputError(f"{folder} holds a run with a different config ({listed}). Choose another --workdir.")
    if data not in (None, manifest["data"]):
        raise InputError(f"The data or its labels have changed since {folder} was begun. Choose another --workdir.")


@contextmanager
def claimed(folder: Path, manifest: dict[str, Any]) -> Iterator[None]:
    """Have `folder` to oneself, for a new run or to go on with the same one."""
    full_disk.hush_orbax()
    with full_disk.named(folder), ExitStack() as held:
        hosts.from_first(lambda: held.enter_context(_locked(folder, manifest)))
        yield


@contextmanager
def _locked(folder: Path, manifest: dict[str, Any]) -> Iterator[None]:
    refuse_other(folder, manifest["config"], manifest["data"])
    busy = f"Another process is using {folder}. Wait for it, or choose another --workdir."
    with files.holding(folder, if_busy=busy):
        refuse_other(folder, manifest["config"], manifest["data"])  # another run may have come and gone meanwhile
        if not _holds_work(folder):  # as when the first fit refused a setting, which has now been corrected
            files.discard(folder / "models")
            files.write_json(folder / MANIFEST, {"format": FORMAT} | manifest)
        yield


def fitted(folder: Path, model: str, stage: str, fit: Callable[[], State]) -> tuple[State, dict[str, Any]]:
    """One stage of one model, and its journal: from the run if it is there, else by `fit`, and then saved."""
    notes, scratch = folder / "models" / model / stage / "journal.json", folder / "checkpoints"

    def save(state: State, entries: dict[str, Any]) -> None:
        checkpoints.save(notes.with_name("state"), state)
        files.write_json(notes, entries)  # last, so that it marks the stage as whole
        shutil.rmtree(scratch, ignore_errors=True)

    if not hosts.from_first(notes.exists):
        with journal.opened(scratch / model, folder / CURVES / model) as entries:
            hosts.from_first(partial(save, fit(), entries))
    state = hosts.from_first(lambda: load_stage(folder, model, stage))
    return state, json.loads(hosts.from_first(lambda: notes.read_text(encoding="utf-8")))


def load_stage(folder: Path, model: str, stage: str) -> State:
    """A fitted stage's state, such as that of "encoder" or "heads/cnn"."""
    path = folder / "models" / model / stage
    try:
        return checkpoints.load(path / "state")
    except (FileNotFoundError, ValueError, KeyError):
        raise InputError(f"{path} is missing or damaged. Delete it, and run the training command again.") from None


def _holds_work(folder: Path) -> bool:
    """Whether there is more to lose than an encoder that learnt nothing."""
    if any(any(folder.glob(kept)) for kept in (RESULTS, "checkpoints/**/epoch_*", "models/*/heads/*/journal.json")):
        return True
    encoders = [notes.parts[-3] for notes in folder.glob("models/*/encoder/journal.json")]
    return any(jax.tree.leaves(load_stage(folder, model, "encoder")) for model in encoders)


def _differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in sorted(old.keys() | new.keys()):
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}")
    elif old != new:
        yield f"{key[1:]} is {old!r} there and {new!r} here"

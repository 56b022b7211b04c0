"""Keeping a slow stage's state and output between runs, by everything that decides them."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

from gaitjax import checkpoints, files, full_disk, hosts, journal, runtime
from gaitjax.errors import InputError
from gaitjax.sources import source_digest
from gaitjax.stage import Examples, Inputs, Stage, State

logger = logging.getLogger(__name__)

_LIMIT, _USUAL_GB = "GAITJAX_FEATURES_GB", 20
_CODE = source_digest("checks", "images", "models", "numerics", "stages")


def cached(stage: Stage, settings: dict[str, Any]) -> Stage:
    """`stage`, whose output is one array, and which its plain `settings` describe in full.

    The arguments' own bytes are the key, so the data, the split, the seed and every earlier stage are part of it.
    An entry that cannot be read is made again.
    Several processes go without: one that waited for an entry's lock would leave the others waiting for it.
    """

    def fit(key: jax.Array, train: Examples, validation: Examples) -> State:
        if hosts.several():
            return stage.fit(key, train, validation)
        arguments = jax.random.key_data(key), train, validation
        with _entry("fit", [settings, _weights_stamp(settings)], arguments) as path:
            with suppress(*files.DAMAGE):
                notes, state = json.loads((path / "journal.json").read_bytes()), checkpoints.load(path / "state")
                logger.info("Reusing a network that was trained in the same way, from %s", path)
                journal.record(**notes, from_cache=True)
                return state
            state = stage.fit(key, train, validation)
            with full_disk.named(path):
                checkpoints.save(path / "state", state)
                files.write_json(path / "journal.json", journal.recorded())
            return checkpoints.load(path / "state")

    def apply(state: State, x: Inputs) -> Inputs:
        if hosts.several():
            return stage.apply(state, x)
        with _entry("apply", settings, (state, x)) as path:
            with suppress(*files.DAMAGE), np.load(path / "output.npz") as arrays:
                return arrays["output"]
            output = np.array(stage.apply(state, x))
            with files.replacing(path / "output.npz") as draft, draft.open("wb") as file:
                np.savez(file, output=output)  # np.save keeps no checksum, and does not say why a write fell short
            return output

    return Stage(fit, apply)


@contextmanager
def _entry(kind: str, settings: Any, arrays: Any) -> Iterator[Path]:
    """A folder for these settings and arrays alone. A second process that needs it waits for the first."""
    leaves = [np.ascontiguousarray(leaf) for leaf in jax.tree.leaves(arrays)]
    shapes = [(leaf.shape, leaf.dtype.str) for leaf in leaves]
    arithmetic = jax.__version__, jax.default_backend(), jax.config.values["jax_default_matmul_precision"]
    digest = hashlib.sha256(json.dumps([_CODE, arithmetic, settings, shapes]).encode())
    for leaf in leaves:
        digest.update(leaf.data)
    folder = runtime.cache_folder() / "features"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # features of walks are biometric data
    path = folder / f"{kind}_{digest.hexdigest()[:32]}"
    limit = _limit()
    with _lock(path):
        new = not path.exists()
        path.mkdir(exist_ok=True)
        yield path
        os.utime(path)
    if new:
        _prune(folder, limit)


def _lock(entry: Path) -> filelock.BaseFileLock:
    """It lies beside the entry, so that it outlasts the entry's removal."""
    return filelock.FileLock(entry.with_suffix(".lock"))


def _limit() -> float:
    """In bytes."""
    text = os.environ.get(_LIMIT) or _USUAL_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"{_LIMIT} is {text!r}. Set it to the gigabytes that the feature cache may take, or unset it.")


def _prune(folder: Path, limit: float) -> None:
    """Keep the most recently used entries that fit within `limit`, the very latest, and any that are in use."""
    with files.holding(folder):
        entries = sorted(filter(Path.is_dir, folder.iterdir()), key=lambda entry: -entry.stat().st_mtime_ns)
        total = 0
        for entry in entries:
            with suppress(filelock.Timeout), _lock(entry).acquire(timeout=0):
                total += sum(file.stat().st_size for file in entry.rglob("*"))
                if total > limit and entry != entries[0]:
                    files.discard(entry)


def _weights_stamp(settings: dict[str, Any]) -> list[int]:
    """A file of weights may be replaced under the same name."""
    file = Path(settings.get("model", {}).get("weights") or "").expanduser()
    return [file.stat().st_size, file.stat().st_mtime_ns] if file.is_file() else []

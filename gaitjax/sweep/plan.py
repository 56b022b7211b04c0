"""A sweep's folder: which runs it holds, and whether they can all be made."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from gaitjax import files, full_disk, parts, runs, study
from gaitjax.errors import InputError
from gaitjax.sweep.variants import BASE, Variant, blaming, in_words
from gaitjax.system import build_system, check_backbones

FORMAT = 1
MANIFEST = "sweep.json"
TABLE, PAIRS, RUNS, REPORT = "sweep.csv", "pairs.csv", "runs.csv", "report.html"
_VARIANTS = "variants"
_NOT_ABOUT_DATA = ("name", "encoder", "heads", "stepwise", "cache")


class Run(NamedTuple):
    """One variant with one seed. `folder` is an ordinary run's workdir, and `settings` is its config as JSON values."""

    label: str
    seed: int
    folder: Path
    settings: dict[str, Any]
    load: Callable[[int], ConfigDict]

    def config(self) -> ConfigDict:
        """Read from its file, which must still give the settings that were planned."""
        loaded = self.load(self.seed)
        if parts.to_plain(loaded) != self.settings:
            raise InputError("The config has changed since the sweep began. Run the sweep again.")
        return loaded

    @property
    def finished(self) -> bool:
        """Whether it has its results."""
        return (self.folder / runs.RESULTS).exists()

    @property
    def failure(self) -> str:
        """Why its last attempt failed, in one line, or nothing."""
        failed = not self.finished and self._error_file.exists()
        return self._error_file.read_text(encoding="utf-8").partition("\n")[0] if failed else ""

    def fail(self, reason: str, detail: str = "") -> None:
        """Record a failure beside the folder, which may not exist."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        files.write_text(self._error_file, f"{' '.join(reason.split())}\n\n{detail}")

    def forget_failure(self) -> None:
        """Before another attempt."""
        self._error_file.unlink(missing_ok=True)

    @property
    def _error_file(self) -> Path:
        return self.folder.with_suffix(".error.txt")


type Plan = list[list[Run]]
"""For each variant, a run for each seed."""


def lay_out(variants: Sequence[Variant], folder: Path, seeds: int) -> Plan:
    """Folders are named after what a variant changes, so equal variants share them and an edited one gets its own."""
    if not isinstance(seeds, int) or seeds < 1:
        raise InputError(f"seeds is {seeds!r}. Give how many seeds to run, a whole number from 1.")

    def seeded(variant: Variant) -> list[Run]:
        parent, settings = folder / _VARIANTS / _folder_name(variant.changes), parts.to_plain(variant.config)
        return [
            Run(variant.label, seed, parent / f"seed{seed}", settings | {"seed": seed}, variant.load)
            for seed in range(settings["seed"], settings["seed"] + seeds)
        ]

    return list(map(seeded, variants))


def distinct(plan: Plan) -> list[Run]:
    """Each run once, seed by seed, so that an unfinished sweep can be compared on its first seeds."""
    by_folder: dict[Path, Run] = {}
    for one_seed in zip(*plan, strict=True):
        for run in one_seed:
            by_folder.setdefault(run.folder, run)
    return list(by_folder.values())


def check(planned: Sequence[Run], folder: Path) -> None:
    """Refuse whatever a run would refuse before it fits anything, cheapest first. This prepares the data."""
    taken = any((folder / name).exists() for name in (MANIFEST, TABLE, PAIRS, RUNS, REPORT, runs.MANIFEST))
    if folder.is_file() or (taken and not (folder / _VARIANTS).is_dir()):
        raise InputError(
            f"{folder} holds a single run, or files that a sweep would overwrite. Choose another --workdir."
        )
    if (folder / MANIFEST).exists():  # a folder without one has format 1
        files.read_stamped(folder / MANIFEST, FORMAT)
    first_seed = [run for run in planned if run.seed == planned[0].seed]
    begun, configs = [run for run in planned if run.folder.exists()], [run.config() for run in first_seed]
    for run in begun:
        runs.refuse_other(run.folder, run.settings)
    for examine in (build_system, check_backbones):
        for run, config in zip(first_seed, configs, strict=True):
            with blaming(run.label):
                examine(config)
    digests: dict[str, str] = {}
    for run in (*first_seed, *begun):
        data = json.dumps({key: value for key, value in run.settings.items() if key not in _NOT_ABOUT_DATA})
        if data not in digests:
            with blaming(run.label), _skips_unlisted():
                digests[data] = study.load_study(run.config()).digest()
        runs.refuse_other(run.folder, run.settings, digests[data])


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Have the sweep's folder to oneself."""
    busy = f"Another sweep is using {folder}. Wait for it, or choose another --workdir."
    with files.holding(folder, if_busy=busy), full_disk.named(folder):
        (folder / _VARIANTS).mkdir(exist_ok=True)
        files.write_json(folder / MANIFEST, {"format": FORMAT})
        yield


def _folder_name(changes: dict[str, Any]) -> str:
    if not changes:
        return BASE
    words = in_words({key.rpartition(".")[2]: value for key, value in sorted(changes.items())})
    digest = hashlib.blake2b(json.dumps(changes, sort_keys=True).encode(), digest_size=4).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', words)[:48].strip('_')}_{digest}"


@contextmanager
def _skips_unlisted() -> Iterator[None]:
    """Each run lists the walks that it skips, so checking need not list them for every variant too."""
    level = study.logger.level
    study.logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        study.logger.setLevel(level)

"""The settings that every experiment has, and loading a config file."""

import inspect
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict, config_dict

from gaitjax.data.energy import Recipe
from gaitjax.errors import InputError
from gaitjax.overrides import flattened, override
from gaitjax.parts import in_turn, side_by_side

Ablations = dict[str, dict[str, dict[str, Any]]]
"""What a config file's `get_ablations(config)` returns: for each ablation, each variant's overrides by its name."""


def base(name: str, task: str) -> ConfigDict:
    """A config with no classifier yet. docs/configs.md explains each field."""
    path = config_dict.placeholder
    return ConfigDict(
        {
            "name": name,
            "seed": 0,
            "data": {
                "path": path(str),
                "labels": path(str),
                "partition": path(str),
                "layout": "auto",
                "size": 64,
                "views": (),
                "people": 0,
                "min_frames": 5,
            },
            "simulated": {"people": 200, "views": ("090",), "sequences": ("nm-01", "nm-02"), "frames": 48, "seed": 0},
            "images": Recipe()._asdict(),
            "task": {"name": task, "shuffle": False},
            "protocol": {
                "split": "person",
                "folds": 0,
                "test_share": 0.2,
                "validation_share": 0.1,
                "per_view": False,
                "gallery": (),
            },
            "encoder": in_turn(),
            "heads": side_by_side(),
            "stepwise": False,
            "cache": True,
            "demonstration": {},
        }
    )


def load(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """The config in a file or a shipped one, as "configs/ou_isir.py" or "ou_isir:quick".

    `overrides` maps keys such as "data.path" to values, or to text as typed on a command line. A part can
    replace a part. Without a `data.path`, the config's `demonstration` settings apply first.
    """
    file, size = _file_and_size(name)
    get_config = definitions(file).get("get_config")
    if not callable(get_config):
        raise InputError(f"{file} defines no get_config(). Copy a file from configs/ to start one.")
    if size and not inspect.signature(get_config).parameters:
        raise InputError(f"{file} has one size only. Leave out :{size}.")
    config, overrides = get_config(size) if size else get_config(), dict(overrides or {})
    demonstration = config.get("demonstration", {})
    if "demonstration" in config:
        del config.demonstration
    if overrides.get("data.path", config.data.path) is None:
        overrides = dict(flattened(demonstration)) | overrides
    override(config, overrides)
    return config.lock()


def ablations(name: str, config: ConfigDict) -> Ablations:
    """Those that a config's file declares for `config`, which was loaded from it."""
    declare = definitions(_file_and_size(name)[0]).get("get_ablations")
    if declare is None:
        return {}
    if not callable(declare) or len(inspect.signature(declare).parameters) != 1:
        raise InputError(f"get_ablations in {name} must be a function of one argument, the config.")
    return declare(config)


def check_size(size: str, *sizes: str) -> None:
    """For a config file: refuse a name after the colon that it does not know."""
    if size not in ("", *sizes):
        raise InputError(f"This config has no size {size!r}. Choose from {', '.join(sizes)}, or give none.")


def definitions(file: str) -> dict[str, Any]:
    """Run a config file, found by its path or by a shipped file's name."""
    package = Path(__file__).parent
    shipped = next(folder for folder in (package / "configs", package.parent / "configs") if folder.is_dir())
    name = Path(file).parent in (Path(), Path("configs")) and Path(file).stem
    for path in (Path(file).expanduser(), shipped / f"{name}.py"):
        if path.is_file():
            if path.suffix != ".py":
                raise InputError(f"{file} is not a Python file. A config is a .py file that defines get_config().")
            return runpy.run_path(str(path))
    names = ", ".join(sorted(path.stem for path in shipped.glob("[!_]*.py")))
    raise InputError(f"There is no config {file}. Give a file's path, or one of {names}.")


def _file_and_size(name: str) -> tuple[str, str]:
    file, colon, size = name.rpartition(":")
    return (file, size) if colon and size.isidentifier() else (name, "")

"""The settings that every experiment has, and loading a config file with overrides."""

import copy
import difflib
import inspect
import json
import math
import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict, config_dict

from gaitjax.data.energy import Recipe
from gaitjax.errors import InputError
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
        overrides = dict(_flattened(demonstration)) | overrides
    for key, value in overrides.items():
        _override(config, key, value)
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


def _flattened(section: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, ConfigDict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif key != "part":
            yield f"{prefix}{key}", value


def _override(config: ConfigDict, key: str, value: Any) -> None:
    keys = dict(_flattened(config))
    *sections, field = key.split(".")
    section = config
    for name in sections:
        section = section.get(name) if isinstance(section.get(name), ConfigDict) else ConfigDict()
    if isinstance(value, ConfigDict) and isinstance(section.get(field), ConfigDict):
        section[field] = copy.deepcopy(value).unlock()
        return
    parameters = inspect.signature(section.part).parameters if "part" in section else {}
    if "settings" in parameters and field not in section:  # a part that hands any setting on, as scikit does
        section[field] = keys[key] = None
    if key not in keys:
        ending = [known for known in keys if known.endswith("." + key.rpartition(".")[2])]
        near = difflib.get_close_matches(key, keys, 1, 0.8) or ending or difflib.get_close_matches(key, keys, 3, 0.5)
        remedy = f"Did you mean {' or '.join(near[:3])}?" if near else "--print-config lists the keys."
        raise InputError(f"The config has no key {key}. {remedy}")
    if isinstance(value, str):
        kind = section.get_type(field)
        if field in parameters and "|" in str(
            parameters[field].annotation
        ):  # such as a number, a list of them, or "mean"
            kind = type(None)
        try:
            value = _parsed(value, kind, keys[key])
        except ValueError:
            wanted = {bool: "true or false", int: "a whole number", float: "a number"}.get(kind, "a list of numbers")
            raise InputError(f"{key} must be {wanted}, not {value!r}.") from None
    try:
        section[field] = str(value) if isinstance(value, Path) else value
    except TypeError:
        raise InputError(f"{key} takes a {section.get_type(field).__name__}, not {value!r}.") from None


def _parsed(text: str, kind: type, current: Any) -> Any:
    if kind is str:
        return text
    if kind is bool:
        return ["false", "true", "0", "1"].index(text.lower()) % 2 == 1
    if kind in (int, float):
        number = float(text)
        if not math.isfinite(number) or kind(number) != number:
            raise ValueError(text)
        return kind(number)
    items = [item.strip(" '\"") for item in text.strip("()[] ").split(",") if item.strip()]
    if kind in (tuple, list):  # of names, unless it holds numbers now: the view 090 is not ninety
        return tuple(_parsed(item, type(current[0]) if current else str, None) for item in items)
    values = tuple(map(_literal, items))
    return values[0] if len(values) == 1 else values


def _literal(text: str) -> Any:
    try:
        return json.loads({"none": "null"}.get(text.lower(), text.lower()))
    except ValueError:
        return text

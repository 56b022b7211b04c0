"""Changing a config's settings by keys such as "data.path", to values or to text as typed on a command line."""

import copy
import difflib
import inspect
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from gaitjax.errors import InputError


def override(config: ConfigDict, overrides: Mapping[str, Any]) -> None:
    """Change `config` in place. A key that it lacks, or that would have no effect, is refused."""
    for key, value in overrides.items():
        _set(config, key, value)
    settings = dict(flattened(config))
    for key in overrides:
        network, within, _ = key.partition(".augmentation")
        if within and settings.get(switch := f"{network}.augment") is False and switch not in overrides:
            raise InputError(f"{key} has no effect while {switch} is false. Set that to true as well.")


def flattened(section: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every setting under its full key."""
    for key, value in section.items():
        if isinstance(value, ConfigDict):
            yield from flattened(value, f"{prefix}{key}.")
        elif key != "part":
            yield f"{prefix}{key}", value


def _set(config: ConfigDict, key: str, value: Any) -> None:
    keys = dict(flattened(config))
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
        # A setting may take several types, such as a number, a list of them, or "mean".
        several = field in parameters and "|" in str(parameters[field].annotation)
        kind = type(None) if several and not isinstance(keys[key], bool) else section.get_type(field)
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

"""Reading the ablations that a config file declares."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from gaitjax import config, parts
from gaitjax.errors import InputError

BASE = "base"
_CHOICE = "ablations"


class Variant(NamedTuple):
    """A config, and as JSON values the settings in which it differs from the base. The base has no `ablation`.

    `load(seed)` reads it from its file again. Unlike a config with parts of its own, that can go to another process.
    """

    ablation: str
    name: str
    changes: dict[str, Any]
    config: ConfigDict
    load: Callable[[int], ConfigDict]

    @property
    def label(self) -> str:
        """As the command line names it."""
        return label(self.ablation, self.name)


def label(ablation: str, name: str) -> str:
    """A variant's full name, such as "images/gei"."""
    return f"{ablation}/{name}" if ablation else name


def load_variants(config_name: str, overrides: Mapping[str, Any]) -> list[Variant]:
    """The base, and then the variants that `overrides["ablations"]` names, or all of them."""
    # Scoring each stage would repeat every search at random, and add nothing to the table.
    overrides = {"stepwise": False, **overrides}
    wanted = overrides.pop(_CHOICE, None)
    declared = _declared(config_name, overrides)
    base = _configured(config_name, overrides, {})
    variants = [Variant("", BASE, {}, base, partial(_reloaded, config_name, overrides, None))]
    for ablation, name in _chosen(declared, wanted):
        changes = declared[ablation, name]
        with blaming(label(ablation, name)):
            if "seed" in changes:
                raise InputError("A variant cannot set the seed, which pairs it with the base. Use --seeds.")
            varied = _configured(config_name, overrides, changes)
        values = {key: setting(varied, key) for key in changes}
        differing = {key: value for key, value in values.items() if value != setting(base, key)}
        load = partial(_reloaded, config_name, overrides, (ablation, name))
        variants.append(Variant(ablation, name, differing, varied, load))
    return variants


def setting(settings: ConfigDict, key: str) -> Any:
    """The JSON value under a key such as "images.kind", or None."""
    value = parts.to_plain(settings)
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def in_words(changes: Mapping[str, Any]) -> str:
    """Settings as they are typed, and parts by their names.

    >>> in_words({"data.views": ["000", "090"], "cache": False, "encoder.fuse": {"part": "cca", "shrinkage": 0.1}})
    'data.views=000,090 cache=false encoder.fuse=cca'
    """
    return " ".join(f"{key}={_typed(value)}" for key, value in changes.items())


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Say which variant a fault lies in."""
    try:
        yield
    except InputError as error:
        if name == BASE:
            raise
        raise InputError(
            f"In the variant {name}: {error} To leave it out, list others in --config.{_CHOICE}."
        ) from None


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        return _typed(value.get("order", value.get("part", "...")))
    if isinstance(value, list):
        return ",".join(map(_typed, value))
    return value if isinstance(value, str) else json.dumps(value)


def _configured(config_name: str, overrides: Mapping[str, Any], changes: Mapping[str, Any]) -> ConfigDict:
    settings = config.load(config_name, {**overrides, **changes})
    settings.heads.order = settings.heads.order[:1]  # only the first head is scored, so no other need be fitted
    if settings.data.path:  # as a run stores it
        settings.data.path = str(Path(settings.data.path).expanduser().absolute())
    return settings


def _reloaded(config_name: str, overrides: Mapping[str, Any], variant: tuple[str, str] | None, seed: int) -> ConfigDict:
    changes = _declared(config_name, overrides)[variant] if variant else {}
    return _configured(config_name, overrides, {**changes, "seed": seed})


def _declared(config_name: str, overrides: Mapping[str, Any]) -> dict[tuple[str, str], Mapping[str, Any]]:
    def named(level: Any) -> Any:
        if not isinstance(level, Mapping) or not all(isinstance(key, str) and key for key in level):
            raise InputError(
                f"get_ablations() in {config_name} gave {level!r:.60}. It must return names and settings in three "
                'levels, as {"images": {"gei": {"images.kind": "gei"}}}.'
            )
        return level.items()

    return {
        (ablation, name): dict(named(changes))
        for ablation, variants in named(config.ablations(config_name, config.load(config_name, overrides)))
        for name, changes in named(variants)
    }


def _chosen(declared: Mapping[tuple[str, str], Any], wanted: Any) -> list[tuple[str, str]]:
    if wanted is None:
        return list(declared)
    names = [name.strip() for name in wanted.split(",") if name.strip()] if isinstance(wanted, str) else list(wanted)
    for name in names:
        if not any(name in (key[0], label(*key)) for key in declared):
            within = [label(*key) for key in declared if name.startswith(f"{key[0]}/")]
            known = ", ".join(within or dict.fromkeys(ablation for ablation, _ in declared))
            remedy = (
                f"Choose from {known}, or give" if known else "It declares none: add get_ablations(config), or give"
            )
            raise InputError(f"The config has no ablation {name!r}. {remedy} an empty list to repeat the base alone.")
    return [key for key in declared if key[0] in names or label(*key) in names]

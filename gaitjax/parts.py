"""Parts as data: how a config lists stages, how they are built, and how a run remembers them."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict

from gaitjax import images, models, stages
from gaitjax.errors import InputError
from gaitjax.evaluation.matchers import by_distance
from gaitjax.stage import Stage, chain, each, parallel

_OWN = "own:"

Wrap = Callable[[Any, ConfigDict], Any]
"""Given what a part built and the part, returns what is to stand in its place."""


def part(factory: Callable[..., Any], **settings: Any) -> ConfigDict:
    """A call to `factory` that has not been made yet. Its defaults are spelt out, so any of them can be overridden.

    >>> part(models.age_cnn, hidden=64).widths
    (16, 32, 64, 256)
    """
    signature = inspect.signature(factory)
    try:
        signature.bind(**settings)
    except TypeError as error:
        raise InputError(f"{factory.__name__}: {error}. It takes {', '.join(signature.parameters)}.") from None
    if built := [name for name, value in settings.items() if callable(value) or isinstance(value, Stage)]:
        raise InputError(f"{factory.__name__}: a run could not store {built[0]}. List it with part(factory, ...).")
    if factory is stages.network:  # a switch that the command line can turn either way
        settings.setdefault("augment", bool(settings.get("augmentation")))
    return ConfigDict({"part": factory, **_defaults(factory), **settings}, type_safe=False)


def _defaults(factory: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(factory).parameters
    return {name: one.default for name, one in parameters.items() if one.default is not one.empty}


def in_turn(**parts: ConfigDict) -> ConfigDict:
    """`chain` of parts. A ConfigDict sorts its keys, so their order is kept in `order`, which can be overridden."""
    return ConfigDict({"part": chain, "order": tuple(parts), **parts})


def side_by_side(**parts: ConfigDict) -> ConfigDict:
    """`parallel` of parts."""
    return ConfigDict({"part": parallel, "order": tuple(parts), **parts})


def build(spec: Any, wrap: Wrap | None = None) -> Any:
    """Make the calls that a part stands for. Any other value is returned as it is."""
    if not _is_part(spec):
        return spec
    built = spec.part(**members(spec, wrap))
    return wrap(built, spec) if wrap else built


def members(spec: ConfigDict, wrap: Wrap | None = None) -> dict[str, Any]:
    """A part's arguments, built."""
    return {name: build(spec[name], wrap) for name in _arguments(spec)}


def in_use(spec: Any) -> Iterator[ConfigDict]:
    """A part and every part within it, except those that an order leaves out."""
    if _is_part(spec):
        yield spec
        for name in _arguments(spec):
            yield from in_use(spec[name])


def is_shipped(spec: ConfigDict) -> bool:
    """Whether a part, and every part within it, is gaitjax's own."""
    return all(inner.part in _shipped().values() for inner in in_use(spec))


def _is_part(spec: Any) -> bool:
    return isinstance(spec, ConfigDict) and "part" in spec


def _arguments(spec: ConfigDict) -> list[str]:
    names = [name for name in spec if name != "part"]
    if spec.part not in (chain, parallel):
        return names
    if unknown := [name for name in spec.order if name not in names or name == "order"]:
        raise InputError(f"An order names {unknown[0]!r}. Choose from {', '.join(sorted({*names} - {'order'}))}.")
    return list(spec.order)


def to_plain(value: Any) -> Any:
    """A config as JSON values. A factory becomes its name, with a digest of its source if it is the user's own."""
    if isinstance(value, ConfigDict | dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(to_plain, value))
    if not callable(value):
        return value
    if value in _shipped().values():
        return value.__name__
    try:
        source = inspect.getsource(value)
    except OSError:  # typed at a prompt
        source = ""
    return f"{_OWN}{value.__name__}:{hashlib.blake2b(source.encode(), digest_size=4).hexdigest()}"


def from_plain(value: Any, own: Mapping[str, Any]) -> Any:
    """The inverse of `to_plain`. Names are only looked up, never imported, so a run cannot bring code with it."""
    if isinstance(value, list):
        return tuple(value)
    if not isinstance(value, dict):
        return value
    fields = {key: from_plain(item, own) for key, item in value.items()}
    if stored := fields.get("part"):
        name, known = (stored.split(":")[1], own) if stored.startswith(_OWN) else (stored, _shipped())
        if name not in known:
            raise InputError(f"This run uses the part {name!r}. Pass the config file that defines it with --config.")
        if to_plain(known[name]) != stored:
            raise InputError(f"The part {name!r} has been edited since this run. Restore it, or train again.")
        fields["part"] = known[name]
    return ConfigDict(fields, type_safe=False)


def with_later_settings(value: Any) -> Any:
    """A stored config, with the defaults of any settings that its parts have gained since.

    This is why a new setting's default must be what the part did without it.
    """
    if not isinstance(value, dict):
        return value
    factory = _shipped().get(str(value.get("part")))
    defaults = to_plain(_defaults(factory)) if factory else {}
    return defaults | {key: with_later_settings(item) for key, item in value.items()}


def _shipped() -> dict[str, Any]:
    listed = [getattr(module, name) for module in (stages, models) for name in module.__all__ if name.islower()]
    others = chain, each, parallel, images.jitter, images.disturb, by_distance
    return {factory.__name__: factory for factory in (*listed, *others)}

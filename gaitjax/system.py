"""The stages that a config lists, built."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from flax import nnx
from ml_collections import ConfigDict

from gaitjax import models, parts, search, stages
from gaitjax.caching import cached
from gaitjax.errors import InputError
from gaitjax.stage import Inputs, Stage, State, chain

_WORTH_CACHING = (stages.network,)
_USUAL_COVERAGE = 0.9


class System(NamedTuple):
    """An encoder and the heads that are compared on its output. The first head gives the headline figures.

    If `steps` holds the encoder's stages, that head is also tried after each of them, and after any of
    `controls` in place of the step of the same name.
    """

    encoder: Stage
    heads: dict[str, Any]
    steps: dict[str, Stage]
    controls: dict[str, Stage]

    def contests(self, state: State, *inputs: Inputs) -> Iterator[tuple[str, str, Any, list[Inputs]]]:
        """Each head with the encoded inputs that it is to work on, under a section of the results and a name."""
        first, encoded = next(iter(self.heads.values())), list(inputs)
        for step, stage in self.steps.items():
            if step in self.controls:
                yield "steps", f"{step}_at_random", chain(select=self.controls[step], head=first), encoded
            encoded = [stage.apply(state.get(step, {}), x) for x in encoded]
            if isinstance(encoded[0], dict):
                for branch in encoded[0]:
                    yield "steps", f"{step}/{branch}", first, [x[branch] for x in encoded]
            elif step != list(self.steps)[-1]:
                yield "steps", step, first, encoded
        encoded = encoded if self.steps else [self.encoder.apply(state, x) for x in inputs]
        yield from (("heads", name, head, encoded) for name, head in self.heads.items())


def matches_a_gallery(config: ConfigDict) -> bool:
    """Whether new people are enrolled and matched. Under a split by walk or frame, people are ordinary classes."""
    return config.task.name == "identity" and config.protocol.split == "person"


def stated_coverage(config: ConfigDict) -> float:
    """The share of ages that the first head's interval is meant to hold."""
    within = parts.in_use(config.heads[config.heads.order[0]])
    return next((spec.coverage for spec in within if "coverage" in spec), _USUAL_COVERAGE)


def refuse_mirrors(config: ConfigDict) -> None:
    """For a task in which a walk and its mirror image have different labels."""
    for spec in (*parts.in_use(config.encoder), *parts.in_use(config.heads)):
        flips = spec.get("augment") in (None, True) and spec.get("augmentation") and spec.augmentation.get("flip")
        if flips or spec.get("mirror"):
            raise InputError(
                "Views past 180 are mirror images of the others, and this config treats the two alike. "
                "Set each network's mirror and augmentation.flip to false, or choose some data.views."
            )


def build_system(config: ConfigDict) -> System:
    """Whatever is wrong with the stages is said before any data is read."""

    def kept(built: Any, spec: ConfigDict) -> Any:
        # A user's own part may call code that has changed, which no key would show.
        keep = config.cache and spec.part in _WORTH_CACHING and parts.is_shipped(spec)
        return cached(built, parts.to_plain(spec)) if keep else built

    steps = parts.members(config.encoder, kept) if config.stepwise and config.encoder.part is chain else {}
    encoder = chain(**steps) if steps else parts.build(config.encoder, kept)
    searches = [name for name in steps if config.encoder[name].part is stages.swarm_selection]
    controls = {name: _at_random(config.encoder[name]) for name in searches if not matches_a_gallery(config)}
    system = System(encoder, parts.members(config.heads), steps, controls)
    if not system.heads:
        raise InputError("The config has no head. List a classifier in config.heads.")
    if matches_a_gallery(config):
        if config.protocol.folds or config.protocol.per_view:
            raise InputError("Identity is matched across views in one split. Turn protocol.folds and per_view off.")
    elif not all(isinstance(head, Stage) for head in system.heads.values()):
        raise InputError("A distance can only match new people's identity. Use a classifier, such as stages.knn.")
    for name in system.heads:
        gives_years = any(spec.part is stages.age_and_sex for spec in parts.in_use(config.heads[name]))
        if gives_years != (config.task.name == "years") and parts.is_shipped(config.heads[name]):
            raise InputError("The task years and the head stages.age_and_sex need each other. See ou_isir_years.")
    return system


def check_backbones(config: ConfigDict) -> None:
    """Fetch and read every backbone's weights, so that the second cannot fail after the first has trained."""
    for spec in _backbones(config):
        nnx.eval_shape(lambda spec=spec: parts.build(spec)((1, 1), 2, nnx.Rngs(0))).published()


def substitutes(config: ConfigDict) -> dict[str, str]:
    """The backbone that stands in for each one that is not used."""
    return {spec.name: spec.substitute for spec in _backbones(config) if spec.substitute not in ("", spec.name)}


def _at_random(spec: ConfigDict) -> Stage:
    """Random search, given as many evaluations as the swarm of `spec`."""
    size = {name: spec[name] for name in ("population", "iterations", "evaluations")}
    settings: dict[str, Any] = {"algorithm": "random", "evaluations": search.budget(spec.algorithm, **size)}
    return stages.swarm_selection(**parts.members(spec) | settings)


def _backbones(config: ConfigDict) -> list[ConfigDict]:
    listed = [*parts.in_use(config.encoder), *parts.in_use(config.heads)]
    return [spec for spec in listed if spec.part is models.pretrained]

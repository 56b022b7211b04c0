"""The pictures that follow one walk from its silhouettes to the image that the model sees."""

from collections.abc import Sequence

import numpy as np

from gaitjax.data.catalog import Walk
from gaitjax.data.energy import KIND_NAMES, Recipe, energy_images
from gaitjax.data.records import Record
from gaitjax.data.samples import samples
from gaitjax.images import unpack

_FRAMES_SHOWN = 8


def choose(walks: Sequence[Walk], rows: np.ndarray) -> int:
    """Among `rows`, a walk of usual length seen from the side, if there is one."""
    candidates = [row for row in rows.tolist() if walks[row].view == "090"] or rows.tolist()
    usual = np.median([walks[row].files for row in candidates])
    return min(candidates, key=lambda row: abs(walks[row].files - usual))


def pictures(walk: Walk, record: Record, recipe: Recipe, factor: float = 1) -> dict[str, np.ndarray]:
    """8-bit pictures by caption."""
    rows = samples([record], [record.frames], recipe, np.array([factor]))
    if recipe.kind == "clips":
        rows = np.asarray(unpack(rows[0]))[:: recipe.frames // _FRAMES_SHOWN] * np.uint8(255)
    found, last = {}, {f"the model's input: {recipe.name}": np.hstack(list(rows[:_FRAMES_SHOWN]))}
    if recipe.kind == "rgb":
        return last
    kinds = ["gei", "gei_max", "edge", "gei_edge"]
    if walk.storage != "gei":
        frames = np.asarray(unpack(record.pixels))[np.asarray(unpack(record.valid))]
        first = max(0, len(frames) // 2 - _FRAMES_SHOWN)
        found["aligned silhouettes"] = np.hstack(list(frames[first::2][:_FRAMES_SHOWN])) * np.uint8(255)
        kinds = ["gei", "gei_max", "edge", "afdei", "cei"]
    for kind in kinds:
        plain = Recipe(kind, moments=False, whole_cycles=recipe.whole_cycles)
        found[KIND_NAMES[kind]] = energy_images([record], 1, plain).images[0]
    return found | last

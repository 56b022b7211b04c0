"""Simulated walkers as a dataset that is rendered as it is read."""

import json
from collections.abc import Sequence

import numpy as np

from gaitjax.data import simulator
from gaitjax.data.catalog import Catalog, Storage, Walk
from gaitjax.data.labels import Label, person_key
from gaitjax.errors import InputError


def simulate(
    *, people: int, views: Sequence[str], sequences: Sequence[str], frames: int, seed: int = 0, colour: bool = False
) -> tuple[Catalog, dict[str, Label]]:
    """A catalog and its labels. Sequences are named as CASIA-B's: "nm-01", "bg-02", "cl-01"."""
    try:
        takes = {name: (name.partition("-")[0], int(name.partition("-")[2])) for name in sequences}
        angles = {name: float(name) for name in views}
    except ValueError:
        raise InputError("Simulated views are angles such as 090, and sequences are named like nm-01.") from None
    if people < 1 or not takes or not angles:
        raise InputError("There is nothing to simulate. Ask for at least one person, view and sequence.")
    storage: Storage = "simulated_colour" if colour else "simulated"
    walks, labels = [], {}
    for number in range(people):
        subject, person = f"{number + 1:05d}", simulator.person(seed, number)
        labels[person_key(subject)] = Label(person.age, person.sex)
        for sequence, (condition, take) in takes.items():
            for view, angle in angles.items():
                settings = {"view": angle, "condition": condition, "take": take, "frames": frames}
                recipe = json.dumps([simulator.VERSION, seed, number, settings])
                walks.append(Walk(subject, sequence, view, f"{subject}/{sequence}/{view}", storage, frames, recipe))
    return Catalog("simulated", "simulated", "simulated walkers", True, sorted(walks), []), labels


def render(walk: Walk) -> np.ndarray:
    """The raw frames of a walk from `simulate`, whose stamp is its recipe."""
    _, seed, number, settings = json.loads(walk.stamp)
    draw = simulator.film if walk.storage == "simulated_colour" else simulator.walk
    return draw(seed, number, **settings)

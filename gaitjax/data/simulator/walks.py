"""One walk of one person before one camera."""

import math

import numpy as np
from jaxtyping import Bool

from gaitjax.data.simulator import noise
from gaitjax.data.simulator.body import dress
from gaitjax.data.simulator.people import Person, person
from gaitjax.data.simulator.render import Camera, render
from gaitjax.data.simulator.skeleton import on_one_walk, pose, wander
from gaitjax.errors import InputError

CONDITIONS = ("nm", "bg", "cl")
_SMALLEST_FRAME = 16


def walk(
    seed: int,
    number: int,
    *,
    view: float = 90,
    condition: str = "nm",
    take: int = 0,
    frames: int = 48,
    height: int = 128,
    width: int = 96,
) -> Bool[np.ndarray, "frames height width"]:
    """Unaligned silhouettes of `person(seed, number)`, at 25 frames a second.

    `view` is in degrees: at 0 the walker faces the camera, at 90 walks to the left, and at 180 walks away.
    `condition` is "nm" (normal), "bg" (with a bag) or "cl" (in a coat). `take` tells repeated walks apart; one take
    is the same motion from every view. About one frame in 250 is lost, and blank.

    >>> walk(0, 7, view=36, condition="bg", frames=10).shape
    (10, 128, 96)
    """
    _check(view, condition, take, frames, height, width)
    view %= 360
    walker = person(seed, number)
    occasion = [seed, number, 1 + CONDITIONS.index(condition), take]

    motion = np.random.default_rng(occasion)
    carries = condition == "bg" and walker.bag != "backpack"
    joints = pose(on_one_walk(walker, motion), motion, frames, loaded_side=walker.bag_side if carries else 0)

    filming = np.random.default_rng([*occasion, 1 + round(1000 * view)])
    aim, shadows, specks, holes, edges, losses = filming.spawn(6)
    silhouettes = render(
        [*dress(walker, joints, condition), *noise.shadows(joints, shadows), *noise.specks(frames, specks)],
        noise.holes(joints, holes),
        _follow(walker, view, aim, frames, height, width),
        noise.ragged_edges(frames, height, edges),
        width=width,
    )
    silhouettes[noise.lost_frames(frames, losses)] = False
    return silhouettes


def _follow(walker: Person, view: float, random: np.random.Generator, frames: int, height: int, width: int) -> Camera:
    """A camera that keeps loosely to the walker, and comes nearer to a child so that size says little about age."""
    room = min(height, width * 4 / 3)  # a full stride must fit in a narrow frame too
    fill = 0.79 * min(walker.stature / 1.6, 1) ** 0.3 * random.uniform(0.96, 1.03)
    across, down, zoom = wander(random, frames, 3, 90)
    return Camera(
        view=view,
        elevation=random.uniform(6, 10),
        distance=random.uniform(3.5, 4.5),
        scale=room * fill * (1 + 0.03 * zoom),
        centre=np.stack([width / 2 + 0.045 * room * across, height / 2 + 0.02 * room * down], axis=-1),
    )


def _check(view: float, condition: str, take: int, frames: int, height: int, width: int) -> None:
    if condition not in CONDITIONS:
        raise InputError(f"Simulated walkers have no condition {condition!r}. Use one of {', '.join(CONDITIONS)}.")
    if not math.isfinite(view):
        raise InputError(f"The view of a simulated walk is {view}. Give an angle from 0 to 360 degrees.")
    limits = ("take", take, 0), ("frames", frames, 1), ("height", height, _SMALLEST_FRAME)
    for name, value, least in (*limits, ("width", width, _SMALLEST_FRAME)):
        if value < least:
            raise InputError(f"A simulated walk cannot have {name}={value}. Use {least} or more.")

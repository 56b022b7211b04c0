"""What background subtraction gets wrong. Each function draws frame by frame, so a longer walk starts the same."""

import numpy as np
from jaxtyping import Float

from gaitjax.data.simulator.body import Solid, ellipsoid
from gaitjax.data.simulator.skeleton import Skeleton, vector

HOLES = 2
_SPECKS = 2
_LOST_SHARE = 0.004


def shadows(joints: Skeleton, random: np.random.Generator) -> list[Solid]:
    """A dark patch on the floor under each foot, which fades as the foot rises."""
    strength = random.uniform(0.2, 1.0)
    cast = random.uniform(-0.02, 0.02, 3) * vector(1, 1, 0)
    flicker = random.uniform(0.6, 1.2, (len(joints.pelvis), 2)).T
    nearness = np.clip(2 - 40 * np.minimum(joints.heel[..., 2], joints.ball[..., 2]), 0, 1)
    radii = (strength * flicker * nearness)[..., None] * vector(0.07, 0.045, 0.006)
    centres = (joints.heel + joints.ball) * vector(0.5, 0.5, 0) + cast
    return [ellipsoid(centres[side], radii[side]) for side in range(2)]


def specks(frames: int, random: np.random.Generator) -> list[Solid]:
    """Small blots that come and go around the walker."""
    rate = random.uniform(0.0, 0.15)
    draws = random.random((frames, _SPECKS, 7)).swapaxes(0, 1)
    centres = vector(-0.22, -0.22, 0.03) + draws[..., :3] * vector(0.44, 0.44, 0.97)
    radii = (0.004 + 0.008 * draws[..., 3:6]) * (draws[..., 6:] < rate)
    return [ellipsoid(*speck) for speck in zip(centres, radii, strict=True)]


def holes(joints: Skeleton, random: np.random.Generator) -> list[Solid]:
    """Patches that match the background: each flickers around one place on the body."""
    places = joints.head, joints.chest, joints.waist, joints.pelvis, *joints.knee, *joints.wrist
    centres = np.stack([places[index] for index in random.integers(len(places), size=HOLES)])
    centres += random.uniform(-0.04, 0.04, (HOLES, 1, 3))
    rate = 0.5 * random.random((HOLES, 1, 1)) ** 2
    draws = random.random((len(joints.pelvis), HOLES, 7)).swapaxes(0, 1)
    radii = (0.005 + 0.016 * draws[..., 3:6]) * (draws[..., 6:] < rate)
    return [ellipsoid(*hole) for hole in zip(centres + 0.03 * (draws[..., :3] - 0.5), radii, strict=True)]


def ragged_edges(frames: int, height: int, random: np.random.Generator) -> Float[np.ndarray, "time 2 height"]:
    """How far the left and the right edges stray outward on each row, in statures."""
    roughness, swelling = random.uniform(0.001, 0.003), random.uniform(0.001, 0.005)
    white = random.standard_normal((frames, 2, height + 2), dtype=np.float32)
    return swelling + roughness * (white[..., :-2] + white[..., 1:-1] + white[..., 2:]) / 3**0.5


def lost_frames(frames: int, random: np.random.Generator) -> np.ndarray:
    """True for each frame in which nobody is found."""
    return random.random(frames) < _LOST_SHARE

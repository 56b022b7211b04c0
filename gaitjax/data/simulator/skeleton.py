"""Where the joints are in each frame.

The walker stays in place, as on a treadmill. Axes are (forward, left, up), the floor is at 0 and the stature is 1.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.interpolate import CubicSpline

from gaitjax.data.simulator.people import Person

type Points = Float[np.ndarray, "time 3"]
type Pairs = Float[np.ndarray, "2 time 3"]

ANKLE_HEIGHT = 0.045
HEEL_RADIUS, BALL_RADIUS, TOE_RADIUS = 0.022, 0.018, 0.012
_SIDES = np.array([[1.0], [-1.0]])  # left, right

# Degrees at each twentieth of a cycle that starts and ends as the heel strikes.
_LEG_ANGLES = CubicSpline(
    np.linspace(0, 1, 21),
    [
        (23, 22, 20, 16.5, 12, 6.5, 1, -4, -9, -13, -16, -16, -11, -2, 8, 16, 22, 25, 25, 24, 23),  # thigh forward
        (3, 10, 16, 18, 16, 13, 10, 7.5, 6, 7, 11, 20, 34, 49, 58, 59, 51, 36, 17, 4, 3),  # knee bent
        (20, 9, 1, 0, 0, 0, 0, -1, -4, -10, -21, -37, -55, -63, -56, -42, -26, -9, 9, 20, 20),  # toes raised
    ],
    axis=1,
    bc_type="periodic",
)


class Skeleton(NamedTuple):
    """Joints through time; pairs are (left, right)."""

    pelvis: Points
    waist: Points
    chest: Points
    neck: Points
    head: Points
    shoulder: Pairs
    elbow: Pairs
    wrist: Pairs
    fingers: Pairs
    hip: Pairs
    knee: Pairs
    ankle: Pairs
    heel: Pairs
    ball: Pairs
    toe: Pairs


def vector(forward: np.ndarray | float, left: np.ndarray | float, up: np.ndarray | float) -> np.ndarray:
    """Three components, broadcast together and joined on a last axis."""
    joined = np.empty((*np.broadcast(forward, left, up).shape, 3))
    joined[..., 0], joined[..., 1], joined[..., 2] = forward, left, up
    return joined


def wander(random: np.random.Generator, frames: int, count: int, period: float) -> Float[np.ndarray, "count time"]:
    """Smooth noise within [-1, 1] that turns in about `period` frames. More frames leave the first ones as they are."""
    periods = period * random.uniform(0.6, 1.6, (2, count, 1))
    return np.sin(2 * np.pi * (np.arange(frames) / periods + random.random((2, count, 1)))).mean(axis=0)


def on_one_walk(walker: Person, random: np.random.Generator) -> Person:
    """The same person on one occasion: a little faster or slower, straighter or more bent."""
    haste, stride, swing, lean, stoop, elbow = np.clip(random.standard_normal(6), -2, 2)
    return replace(
        walker,
        cadence=walker.cadence * (1 + 0.018 * haste),
        stride=walker.stride * (1 + 0.015 * haste + 0.012 * stride),
        arm_swing=walker.arm_swing * (1 + 0.05 * haste + 0.08 * swing),
        lean=walker.lean + 0.5 * lean,
        stoop=walker.stoop + 0.9 * stoop,
        elbow=walker.elbow + 1.5 * elbow,
    )


def pose(walker: Person, random: np.random.Generator, frames: int, *, loaded_side: int = 0) -> Skeleton:
    """The joints of a walk that starts anywhere in its cycle. The arm on `loaded_side` (1 or -1) hardly swings."""
    timing, reach, swing, nod = walker.unsteadiness * wander(random, frames, 4, 2.5 * walker.period)
    phase = random.random() + np.arange(frames) / walker.period + 0.008 * timing + np.array([[0.0], [0.5]])
    turn = 2 * np.pi * phase
    twist = np.radians(walker.twist) * np.cos(turn)  # positive where that side's hip is ahead

    pelvis = vector(0.003 * np.sin(2 * turn[0]), walker.sway * np.sin(turn[0] - 0.3), 0)
    hip = pelvis + 0.52 * walker.hips * vector(twist, _SIDES, 0.05 * np.sin(turn + 0.5))
    knee, ankle, heel, ball, toe = _legs(walker, hip, phase, walker.stride * (1 + 0.025 * reach))

    trunk = 1 - walker.leg - 1.2 * walker.head
    lean = walker.lean + 0.7 * np.cos(2 * turn[0] - 1) + 0.4 * nod
    waist = pelvis + 0.36 * trunk * _rising(lean)
    chest = waist + 0.36 * trunk * _rising(lean - 5 + 0.5 * walker.stoop)
    neck = chest + 0.28 * trunk * _rising(lean + 1.4 * walker.stoop)
    head = neck + 0.74 * walker.head * _rising(lean + 10 + 1.1 * walker.stoop + 2 * nod)
    shoulder = neck + walker.shoulders * vector(-0.8 * twist - 0.04, _SIDES, -0.55)
    freedom = np.where(loaded_side == _SIDES, 0.25, 1.0) * (1 + walker.arm_bias * _SIDES) * (1 + 0.1 * swing)
    elbow, wrist, fingers = _arms(walker, shoulder, turn, walker.arm_swing * freedom)

    # Keeping the lowest point of the soles on the floor is what makes the body bob.
    soles = np.concatenate([heel[..., 2] - HEEL_RADIUS, ball[..., 2] - BALL_RADIUS, toe[..., 2] - TOE_RADIUS])
    lift = vector(0, 0, -soles.min(axis=0))
    joints = pelvis, waist, chest, neck, head, shoulder, elbow, wrist, fingers, hip, knee, ankle, heel, ball, toe
    return Skeleton(*(joint + lift for joint in joints))


def _legs(walker: Person, hip: Pairs, phase: np.ndarray, stride: np.ndarray) -> tuple[Pairs, ...]:
    """Knees, ankles, heels, balls of the feet and toes."""
    thigh, bend, pitch = _LEG_ANGLES(phase)
    thigh = stride * thigh + 0.5 * walker.crouch
    bend = walker.knee_lift * bend + walker.crouch
    pitch = stride * pitch
    length = walker.leg - ANKLE_HEIGHT
    inward = (walker.step_width * _SIDES - hip[..., 1]) / length
    knee = hip + 0.5 * length * _hanging(thigh, inward)
    ankle = knee + 0.5 * length * _hanging(thigh - bend, inward)

    outward = np.radians(walker.toe_out) * _SIDES
    along, down = _hanging(90 + pitch, outward), _hanging(pitch, 0)
    heel = ankle - 0.018 * along + (ANKLE_HEIGHT - HEEL_RADIUS) * down
    ball = ankle + 0.068 * along + (ANKLE_HEIGHT - BALL_RADIUS) * down
    # The toes stay flat on the floor while the heel rises, and straighten once the foot has left it.
    flat = np.interp(phase % 1, (0.25, 0.35, 0.53, 0.66), (0, 1, 1, 0))
    toe = ball + 0.034 * _hanging(84 + (1 - flat) * pitch, outward)
    return knee, ankle, heel, ball, toe


def _arms(walker: Person, shoulder: Pairs, turn: np.ndarray, swing: np.ndarray) -> tuple[Pairs, ...]:
    """Elbows, wrists and fingers. Each arm swings against the leg on its side, and bends as it comes forward."""
    upper = -5 - 0.9 * swing * np.cos(turn)
    lower = upper + walker.elbow + 0.6 * swing * (0.5 - np.cos(turn - 0.35))
    outward = np.radians(walker.arm_spread) * _SIDES
    elbow = shoulder + 0.55 * walker.arm * _hanging(upper, 1.3 * outward)
    wrist = elbow + 0.45 * walker.arm * _hanging(lower, _SIDES * (0.07 - 0.003 * lower))
    return elbow, wrist, wrist + 0.06 * _hanging(lower + 5, -0.05 * _SIDES)


def _hanging(degrees_forward: np.ndarray, left: np.ndarray | float) -> np.ndarray:
    """The direction of a limb swung forward from straight down, and slightly to the left."""
    angle = np.radians(degrees_forward)
    return vector(np.sin(angle), left, -np.cos(angle))


def _rising(degrees_forward: np.ndarray) -> np.ndarray:
    return _hanging(180 - degrees_forward, 0)

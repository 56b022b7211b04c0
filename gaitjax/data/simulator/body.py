"""Flesh, clothes and luggage on the skeleton."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gaitjax.data.simulator.people import Person
from gaitjax.data.simulator.skeleton import BALL_RADIUS, HEEL_RADIUS, TOE_RADIUS, Points, Skeleton, vector


class Solid(NamedTuple):
    """A tapered capsule: the convex hull of two ellipsoids, whose radii are (forward, left, up) or one for all."""

    start: Points
    start_radii: ArrayLike
    end: Points
    end_radii: ArrayLike


def ellipsoid(centre: Points, radii: ArrayLike) -> Solid:
    """A solid whose two ends coincide."""
    return Solid(centre, radii, centre, radii)


def dress(walker: Person, joints: Skeleton, condition: str) -> list[Solid]:
    """The solids that make up a walker in the condition "nm", "bg" (a bag) or "cl" (a coat)."""
    cloth = walker.looseness + (walker.coat_bulk if condition == "cl" else 0)
    solids = [*_head(walker, joints), *_trunk(walker, joints, cloth)]
    for side in range(2):
        solids += [*_arm(walker, joints, side, cloth), *_leg(walker, joints, side)]
    if condition == "bg":
        solids += _bag(walker, joints)
    if condition == "cl":
        solids += _coat(walker, joints, cloth)
    return solids


def _head(walker: Person, joints: Skeleton) -> list[Solid]:
    """Skull and jaw, nose, hair, neck."""
    size, centre = walker.head, joints.head
    skull = size * vector(0.42, 0.35, 0.42)
    hair_tips = centre + size * vector(-0.2 - 0.25 * walker.hair_length, 0, -walker.hair_length)
    return [
        Solid(centre, skull, centre + size * vector(0.17, 0, -0.35), size * vector(0.22, 0.22, 0.19)),
        ellipsoid(centre + size * vector(0.38, 0, -0.16), 0.09 * size),
        Solid(centre + size * vector(-0.02, 0, 0.02), walker.hair_volume * skull, hair_tips, 0.6 * skull),
        Solid(joints.neck, 0.034 * walker.girth, centre + size * vector(-0.06, 0, -0.2), 0.031 * walker.girth),
    ]


def _trunk(walker: Person, joints: Skeleton, cloth: float) -> list[Solid]:
    """Pelvis to waist, waist to chest, chest to neck, bust."""
    girth, width = walker.girth, walker.girth**0.6
    seat = vector(0.069 * girth, walker.hips * width, 0.06) + cloth
    waist = vector(0.067 * girth * walker.belly, 0.081 * width * walker.belly, 0.065) + cloth
    chest = vector(0.067 * girth, 0.92 * walker.shoulders, 0.07) + cloth
    belly = joints.waist + vector(0.005 + 0.04 * (walker.belly - 1), 0, 0)
    bust = joints.chest + vector(0.024 * girth + walker.bust, 0, -0.02)
    return [
        Solid(joints.pelvis + vector(-0.008, 0, 0.005), seat, belly, waist),
        Solid(belly, waist, joints.chest, chest),
        Solid(joints.chest, chest, joints.neck + vector(-0.008, 0, -0.024), vector(0.043, 0.052, 0.028) + cloth),
        ellipsoid(bust, vector(0.037, 0.072, 0.04) + cloth),
    ]


def _arm(walker: Person, joints: Skeleton, side: int, cloth: float) -> list[Solid]:
    """Slope of the shoulder, upper arm, forearm, hand."""
    shoulder, elbow, wrist = joints.shoulder[side], joints.elbow[side], joints.wrist[side]
    upper, middle, cuff = walker.girth * np.array([0.028, 0.024, 0.016]) + 0.7 * cloth
    return [
        Solid(joints.neck, 0.017 + 0.7 * cloth, shoulder, upper),
        Solid(shoulder, upper, elbow, middle),
        Solid(elbow, middle, wrist, cuff),
        Solid(wrist, 0.016, joints.fingers[side], (0.021, 0.014, 0.022)),
    ]


def _leg(walker: Person, joints: Skeleton, side: int) -> list[Solid]:
    """Thigh, upper and lower calf, instep, sole, toes."""
    knee, ankle, heel, ball = joints.knee[side], joints.ankle[side], joints.heel[side], joints.ball[side]
    # Trousers hang straight, so their looseness shows most at the ankle.
    trousers = walker.looseness * np.array([0.7, 0.9, 0.9, 1.3])
    thigh, kneecap, muscle, hem = walker.girth * np.array([0.054, 0.035, 0.034, 0.021]) + trousers
    calf = 0.68 * knee + 0.32 * ankle + vector(-0.005, 0, 0)
    forefoot = (0.024, 0.028, BALL_RADIUS)
    return [
        Solid(joints.hip[side], (thigh, 0.92 * thigh, thigh), knee, kneecap),
        Solid(knee, kneecap, calf, muscle),
        Solid(calf, muscle, ankle + vector(0, 0, 0.008), hem),
        Solid(ankle, 0.024, ball, forefoot),
        Solid(heel, HEEL_RADIUS, ball, forefoot),
        Solid(ball, forefoot, joints.toe[side], (0.014, 0.02, TOE_RADIUS)),
    ]


def _bag(walker: Person, joints: Skeleton) -> list[Solid]:
    size, side = walker.bag_size, walker.bag_side
    hand = 0 if side == 1 else 1
    if walker.bag == "backpack":
        behind = vector(-0.06 * walker.girth - 0.035 * size, 0, 0)
        top, bottom = size * vector(0.042, 0.07, 0.055), size * vector(0.06, 0.088, 0.05)
        return [Solid(joints.chest + behind, top, joints.waist + 1.15 * behind, bottom)]
    if walker.bag == "shoulder bag":
        strap = joints.shoulder[hand]
        centre = joints.pelvis + vector(-0.075, side * (walker.hips * walker.girth + 0.025), -0.005)
    else:
        strap = joints.fingers[hand]
        centre = strap + vector(0, 0.018 * side, -0.095 * size)
    # Four rolls and the strap's wide end make a box with rounded corners.
    along, up, radii = size * vector(0.07, 0, 0), size * vector(0, 0, 0.04), size * vector(0.035, 0.034, 0.04)
    corners = [centre + along + up, centre + along - up, centre - along - up, centre - along + up]
    sides = [Solid(corners[index - 1], radii, corners[index], radii) for index in range(4)]
    return [*sides, Solid(strap, 0.007, centre, (0.05, 0.01, 0.03))]


def _coat(walker: Person, joints: Skeleton, cloth: float) -> list[Solid]:
    """A collar, and skirts that fall from the chest and are pushed out by each thigh."""
    chest = vector(0.068 * walker.girth, 0.92 * walker.shoulders, 0.06) + cloth
    hems = joints.hip + walker.coat_length * (joints.knee - joints.hip)
    hem = vector(0.066 * walker.girth + cloth, 0.056 * walker.girth + cloth, 0.018)
    return [
        ellipsoid(joints.neck + vector(-0.012, 0, 0.005), vector(0.042, 0.045, 0.022) + cloth),
        Solid(joints.chest, chest, hems[0], hem),
        Solid(joints.chest, chest, hems[1], hem),
        Solid(hems[0], hem, hems[1], hem),
    ]

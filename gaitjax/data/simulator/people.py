"""Who walks: a build and a way of walking, drawn around what is usual for an age and a sex."""

from dataclasses import dataclass

import numpy as np

from gaitjax.errors import InputError

FRAME_RATE = 25
YOUNGEST, OLDEST = 2, 87
# People in each five-year group of OU-MVLP, youngest first.
GROUP_COUNTS = (76, 1153, 1405, 649, 1076, 1110, 823, 774, 951, 560, 498, 319, 222, 237, 148, 57, 28, 5)

# What is usual at each age; values between two ages are interpolated.
# fmt: off
_AGES =                 (2,     4,     7,     10,    13,    16,    20,    35,    50,    65,    75,    87)
_USUAL = {
    "stature":          (0.87,  1.02,  1.21,  1.38,  1.55,  1.63,  1.65,  1.65,  1.63,  1.60,  1.57,  1.53),
    "head":             (0.205, 0.183, 0.161, 0.148, 0.139, 0.134, 0.132, 0.132, 0.134, 0.136, 0.138, 0.141),
    "leg":              (0.420, 0.455, 0.488, 0.508, 0.520, 0.519, 0.516, 0.515, 0.515, 0.518, 0.522, 0.527),
    "girth":            (1.22,  1.10,  0.99,  0.95,  0.94,  0.97,  1.00,  1.04,  1.07,  1.08,  1.07,  1.03),
    "belly":            (1.14,  1.09,  1.03,  0.99,  0.97,  0.96,  0.97,  1.02,  1.08,  1.13,  1.14,  1.13),
    "stoop":            (0.0,   0.0,   0.5,   1.5,   2.5,   3.0,   3.0,   3.5,   5.0,   8.0,   12.5,  19.0),
    "cadence":          (156,   150,   139,   128,   120,   114,   112,   112,   113,   112,   110,   105),
    "stride":           (0.90,  0.98,  1.04,  1.05,  1.04,  1.03,  1.02,  1.01,  0.98,  0.93,  0.85,  0.72),
    "knee_lift":        (1.04,  1.04,  1.03,  1.02,  1.00,  1.00,  1.00,  0.99,  0.98,  0.95,  0.91,  0.85),
    "crouch":           (5.0,   2.5,   1.0,   0.5,   0.0,   0.0,   0.0,   0.0,   0.5,   2.5,   5.0,   9.0),
    "step_width":       (0.075, 0.055, 0.043, 0.038, 0.036, 0.035, 0.035, 0.036, 0.037, 0.040, 0.044, 0.050),
    "arm_swing":        (13,    17,    19,    18,    16,    15,    15,    15,    15,    14,    12,    9),
    "elbow":            (38,    26,    20,    17,    16,    16,    16,    16,    17,    20,    23,    28),
    "unsteadiness":     (2.4,   1.9,   1.5,   1.3,   1.1,   1.0,   1.0,   1.0,   1.0,   1.2,   1.5,   2.0),
}
# fmt: on


@dataclass(frozen=True)
class Person:
    """One walker. Lengths are shares of the stature, angles are degrees, and a factor is 1 for a young adult."""

    age: int
    sex: str
    stature: float  # metres
    head: float  # chin to crown
    leg: float  # floor to hip joint
    arm: float  # shoulder to wrist
    shoulders: float  # middle to shoulder joint
    hips: float  # half the width of the pelvis
    girth: float  # factor on the trunk and limbs
    belly: float  # further factor on the waist
    bust: float
    hair_length: float  # in heads, below the middle of the skull
    hair_volume: float  # factor on the skull
    looseness: float  # what everyday clothes add to a radius
    lean: float  # of the whole trunk, forward
    stoop: float  # of the upper back and neck, forward
    cadence: float  # steps a minute
    stride: float  # factor on the swing of the thigh
    knee_lift: float  # factor on the bend of the knee
    crouch: float  # bend that the knee never loses
    step_width: float  # middle to ankle
    toe_out: float
    arm_swing: float
    arm_bias: float  # how much more the left arm swings than the right, as a share
    arm_spread: float
    elbow: float
    sway: float  # of the pelvis, to each side
    twist: float  # of the pelvis, about the vertical
    unsteadiness: float  # factor on the differences between one step and the next
    bag: str  # what is carried in the condition "bg"
    bag_size: float  # factor
    bag_side: int  # 1 left, -1 right
    coat_length: float  # share of the thigh that the coat of the condition "cl" covers
    coat_bulk: float  # what that coat adds to a radius

    @property
    def period(self) -> float:
        """Frames in one gait cycle of two steps. A single walk differs from this by about 2%."""
        return 2 * 60 * FRAME_RATE / self.cadence


def person(seed: int, number: int) -> Person:
    """Person `number` of the population `seed`, whose ages follow OU-MVLP's.

    >>> person(0, 7) == person(0, 7)
    True
    """
    if seed < 0 or number < 0:
        raise InputError(f"A simulated person needs a seed and a number of 0 or more, not {seed} and {number}.")
    random = np.random.default_rng([seed, number])
    group = random.choice(len(GROUP_COUNTS), p=np.divide(GROUP_COUNTS, sum(GROUP_COUNTS)))
    age = int(random.integers(max(5 * group, YOUNGEST), min(5 * group + 4, OLDEST) + 1))
    female = bool(random.random() < 0.5)

    def around(middle: float, deviation: float) -> float:
        return float(middle + deviation * min(max(random.standard_normal(), -2.5), 2.5))

    # Children grow, and adults age, at their own pace: no body gives its exact age away.
    body_age = age * around(1, 0.09)
    usual = {trait: float(np.interp(body_age, _AGES, values)) for trait, values in _USUAL.items()}
    maturity = float(np.interp(body_age, (10, 17), (0, 1)))
    manly = -maturity if female else maturity
    tall = around(0, 0.035)
    weight = float(np.exp(around(0, 0.09)))
    long_hair = random.random() < (np.interp(age, (35, 65), (0.7, 0.2)) if female else 0.04)
    return Person(
        age=age,
        sex="F" if female else "M",
        stature=usual["stature"] * (1 + 0.04 * manly + tall),
        head=usual["head"] * around(1 - 0.01 * manly - 0.6 * tall, 0.03),
        leg=usual["leg"] * around(1 + 0.004 * manly + 0.15 * tall, 0.02),
        arm=around(0.16 + 0.3 * usual["leg"] + 0.003 * manly, 0.008),
        shoulders=around(0.093 + 0.005 * manly, 0.004) * weight**0.4,
        hips=around(0.095 - 0.005 * manly, 0.004),
        girth=usual["girth"] * weight * (1 + 0.015 * manly),
        belly=usual["belly"] * around(1 + 0.035 * manly, 0.04) * weight**0.5,
        bust=around(0.016, 0.005) * maturity * female,
        hair_length=random.uniform(0.35, 1.0) if long_hair else random.uniform(0.0, 0.25 if female else 0.1),
        hair_volume=around(1.08 if female else 1.04, 0.03),
        looseness=random.uniform(0.001, 0.014),
        lean=around(-0.7 + 0.3 * usual["stoop"], 1.8),
        stoop=around(usual["stoop"], 2.5 + 0.25 * usual["stoop"]),
        cadence=usual["cadence"] * around(1 - 0.022 * manly - 0.5 * tall, 0.05),
        stride=usual["stride"] * around(1, 0.07),
        knee_lift=usual["knee_lift"] * around(1, 0.05),
        crouch=around(usual["crouch"], 2.0),
        step_width=around(usual["step_width"] + 0.004 * manly, 0.005),
        toe_out=around(7 + 2 * manly, 4),
        arm_swing=usual["arm_swing"] * float(np.exp(around(-0.08, 0.25))),
        arm_bias=around(0.04, 0.13),
        arm_spread=around(6.5 + manly + 14 * (usual["girth"] - 1), 1.6),
        elbow=around(usual["elbow"], 5),
        sway=around(0.3 * usual["step_width"], 0.003),
        twist=around(5 - 0.8 * manly, 1.3),
        unsteadiness=usual["unsteadiness"] * around(1, 0.2),
        bag=("backpack", "shoulder bag", "hand bag")[random.integers(3)],
        bag_size=around(1, 0.12),
        bag_side=1 if random.random() < 0.5 else -1,
        coat_length=random.uniform(0.15, 0.85),
        coat_bulk=random.uniform(0.007, 0.017),
    )

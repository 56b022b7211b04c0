"""False accepts and hits on CASIA-B, when half of the test people, or more, are not enrolled.

    python benchmarks/open_set.py CASIA-B [--run DIR]

Each row is the mean over galleries of randomly drawn people, and each gallery sets its own threshold as `identify`
does. The probes are nm-05/06, bg-01/02 and cl-01/02 of all 50 test people. The exit status is 1 if a false-accept
rate is over twice the stated one.
"""

import argparse
import sys
from itertools import permutations
from typing import NamedTuple

import numpy as np

from gaitjax import quality, runtime
from gaitjax.data import records
from gaitjax.data.builder import GaitWalks
from gaitjax.data.layouts import survey
from gaitjax.gallery.encoders import Encoder, open_encoder
from gaitjax.gallery.matching import Search

PROBES = {"nm": ("nm-05", "nm-06"), "bg": ("bg-01", "bg-02"), "cl": ("cl-01", "cl-02")}
GALLERY = ("nm-01", "nm-02", "nm-03", "nm-04")
PEOPLE_AND_RATES = (25, 0.05), (10, 0.1)


class Scene(NamedTuple):
    """`views` are "one" for all, probes included; "own", a random one for each person; "all"; or "two".

    With "two", everyone is enrolled at one camera and two people at a second too, where the probes are. Only those
    two can be hits. The views are `cameras`, or else each pair in turn.
    """

    name: str
    views: str
    sequences: int
    galleries: int
    cameras: tuple[str, str] | None = None


SCENES = (
    Scene("one view, 1 walk each", "one", 1, 110),
    Scene("one view, 4 walks each", "one", 4, 55),
    Scene("a view of their own, 2 walks each", "own", 2, 22),
    Scene("11 views, 44 walks each", "all", 4, 4),
    Scene("090, and 054 for two people, 4 walks a view", "two", 4, 55, ("090", "054")),
    Scene("one view, and another for two people, 4 walks a view", "two", 4, 110),
)


def embedded(path: str, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """The subject, sequence and view of the test people's usable walks, and their embeddings."""
    prepared = GaitWalks(survey(path, "casia_b"), size=encoder.size).prepare()
    walks = prepared.walks
    tested = [row for row, walk in enumerate(walks) if int(walk.subject) >= 75]
    names, usable = [], []
    for row, record in zip(tested, prepared.records(tested), strict=True):
        both = record, records.mirrored(record)
        if quality.assess(both, quality.ONE_CYCLE).quality != "unusable":
            names.append(walks[row][:3])
            usable.append(both)
    print(f"{len(usable):,} of {len(tested):,} walks are usable; matched with {encoder.identity['name']}\n")
    return np.array(names), encoder.embed(usable)


def trial(
    names: np.ndarray, embeddings: np.ndarray, metric: str, scene: Scene, people: int, rate: float, seed: int
) -> list[float]:
    """One gallery's false-accept rate for each probe set, then its hit rate for each, then the one that it states."""
    subjects, sequences, views = names.T
    random, angles = np.random.default_rng(seed), np.unique(views)
    everyone, owners = np.unique(subjects, return_inverse=True)
    seen_from = random.choice(angles, len(everyone))[owners] if scene.views == "own" else angles[seed % len(angles)]
    if scene.views == "two":
        pairs = list(permutations(angles, 2))
        seen_from, second = scene.cameras or pairs[seed % len(pairs)]
    in_view = (views == seen_from) | (scene.views == "all")
    early = np.isin(sequences, GALLERY[: scene.sequences])
    chosen = random.choice(np.unique(subjects[in_view & early]), people, replace=False)
    known = expected = np.isin(subjects, chosen)
    enrolled = known & in_view & early
    if scene.views == "two":
        in_view, expected = views == second, np.isin(subjects, chosen[:2])
        enrolled |= expected & in_view & early
    search = Search(embeddings[enrolled], subjects[enrolled], metric)
    threshold = search.threshold(rate)
    false_accepts, hits = [], []
    for wanted in PROBES.values():
        probes = np.isin(sequences, wanted) & (in_view | (scene.views == "own"))
        distances = search.distances(embeddings[probes])
        accepted, nearest = threshold.accepts(distances), np.array(search.people)[distances.argmin(axis=1)]
        false_accepts.append(accepted[~known[probes]].mean())
        hits.append((accepted & (nearest == subjects[probes]))[expected[probes]].mean())
    return [*false_accepts, *hits, np.nan if threshold.hit_rate is None else threshold.hit_rate]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", metavar="CASIA-B")
    parser.add_argument("--run", metavar="DIR", help="an identity run that was trained on people 001 to 074")
    flags = parser.parse_args()
    runtime.configure()
    encoder = open_encoder(flags.run)
    names, embeddings = embedded(flags.path, encoder)

    print("| gallery | people | stated | false accepts: nm / bg / cl | galleries over twice it, nm | hits | own hits |")
    print("|---" * 7 + "|")
    held = True
    for people, rate in PEOPLE_AND_RATES:
        for scene in SCENES:
            seeds = range(scene.galleries)
            found = np.array([trial(names, embeddings, encoder.metric, scene, people, rate, seed) for seed in seeds])
            means = 100 * found.mean(axis=0)
            false_accepts, hits = (" / ".join(f"{share:.1f}" for share in part) for part in (means[:3], means[3:6]))
            over = f"{(found[:, 0] > 2 * rate).sum()} of {len(found)}"
            own = "" if np.isnan(means[6]) else f"{means[6]:.1f}"
            print(f"| {scene.name} | {people} | {100 * rate:g} | {false_accepts} | {over} | {hits} | {own} |")
            held &= means[:3].max() <= 200 * rate
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
